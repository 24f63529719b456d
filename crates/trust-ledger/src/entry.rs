//! The approved versions of one config file: a directory with their list, and a copy of each file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use records::{Digest, Refusal};
use serde::{Deserialize, Serialize};
use store::{Loaded, PrivateDir, RESET_SUFFIX, StoredPath, Versioned};

use crate::bundle::{Contents, MAX_PROGRAMS_SIZE};

/// The most versions of one config file that stay approved.
const MAX_VERSIONS: usize = 16;

/// The name of an entry's list of versions. Each copy beside it is named by its digest.
const LIST_FILE: &str = "entry.json";

/// The path of a file of the ledger that is damaged, or is from a later release.
#[derive(Debug)]
pub(crate) struct Unreadable(pub(crate) PathBuf);

impl From<Unreadable> for Refusal {
    fn from(file: Unreadable) -> Self {
        store::unreadable_record(&file.0)
    }
}

/// One state of a config file and its programs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Version {
    /// Where the project was when this version was last used.
    pub(crate) root: StoredPath,
    /// The config file's digest. It is `None` if the file's absence is what was approved.
    pub(crate) config: Option<Digest>,
    /// Each program's digest, by its path in the project.
    programs: BTreeMap<String, Digest>,
    /// Whether the bytes were approved for this worktree's main checkout. Such a version approves
    /// nothing by itself; it is there so that deleting the file is seen as a change.
    pub(crate) inherited: bool,
}

impl Version {
    /// The version that has `contents`, in the project at `root`.
    pub(crate) fn of(contents: &Contents, root: &Path) -> Self {
        let programs = contents.programs.iter();
        Self {
            root: StoredPath(root.to_owned()),
            config: contents.config.as_deref().map(Digest::of),
            programs: programs.map(|(name, bytes)| (name.clone(), Digest::of(bytes))).collect(),
            inherited: false,
        }
    }

    pub(crate) fn has_same_bytes(&self, other: &Self) -> bool {
        self.config == other.config && self.programs == other.programs
    }

    fn digests(&self) -> impl Iterator<Item = &Digest> {
        self.config.iter().chain(self.programs.values())
    }
}

/// The stored form of an entry's versions.
#[derive(Serialize, Deserialize)]
struct VersionList {
    versions: Vec<Version>,
}

impl Versioned for VersionList {
    const VERSION: u32 = 2;
}

/// What release 0.1 wrote: one version, in a directory that is named after the config's path.
#[derive(Serialize, Deserialize)]
struct VersionListV1 {
    path: String,
    config: Digest,
    programs: BTreeMap<String, Digest>,
    inherited: bool,
}

impl Versioned for VersionListV1 {
    const VERSION: u32 = 1;
}

/// The approved versions of one config file. There is at least one.
#[derive(Debug)]
pub(crate) struct Entry {
    directory: PrivateDir,
    /// The one that was used last comes first.
    pub(crate) versions: Vec<Version>,
}

impl Entry {
    /// Reads the entry called `key`. One that release 0.1 wrote was approved at `first_root`.
    pub(crate) fn read(
        entries: &PrivateDir,
        key: Digest,
        first_root: &Path,
    ) -> Result<Option<Self>, Unreadable> {
        let name = key.to_string();
        let directory = match entries.child(&name) {
            Ok(Some(directory)) => directory,
            Ok(None) => return Ok(None),
            Err(refusal) => {
                tracing::debug!(cause = %refusal.cause(), "could not open an entry of the ledger");
                return Err(Unreadable(entries.path().join(name)));
            }
        };
        let versions = match directory.load::<VersionList>(LIST_FILE) {
            Loaded::Missing => return Ok(None),
            Loaded::Found(list) if !list.versions.is_empty() => list.versions,
            Loaded::Found(_) | Loaded::Unreadable => vec![migrate_v1(&directory, first_root)?],
        };
        Ok(Some(Self { directory, versions }))
    }

    /// The version that was used last.
    pub(crate) fn last_used(&self) -> Option<&Version> {
        self.versions.first()
    }

    /// The version that the user approved with the bytes of `current`, if there is one.
    pub(crate) fn approval_of(&self, current: &Version) -> Option<&Version> {
        self.versions.iter().find(|version| !version.inherited && version.has_same_bytes(current))
    }

    /// Whether the bytes of `current` are approved, and their copies are whole.
    pub(crate) fn approves(&self, current: &Version) -> bool {
        self.approval_of(current).is_some_and(|version| self.contents(version).is_ok())
    }

    /// Whether the file may be missing, because the user approved that too.
    pub(crate) fn allows_absence(&self) -> bool {
        self.versions.iter().any(|version| version.config.is_none())
    }

    /// The bytes of `version`, each checked against its digest.
    pub(crate) fn contents(&self, version: &Version) -> Result<Contents, Unreadable> {
        let mut contents = Contents::default();
        if let Some(digest) = version.config {
            contents.config = Some(self.read_copy(digest)?);
        }
        for (name, digest) in &version.programs {
            contents.programs.insert(name.clone(), self.read_copy(*digest)?);
        }
        Ok(contents)
    }

    fn read_copy(&self, digest: Digest) -> Result<Vec<u8>, Unreadable> {
        match self.directory.read(&digest.to_string(), MAX_PROGRAMS_SIZE) {
            Ok(Some(file)) if file.digest() == digest => Ok(file.into_bytes()),
            // A copy may be missing altogether, so it is the list that is named and reset.
            _ => Err(Unreadable(self.directory.path().join(LIST_FILE))),
        }
    }
}

/// Reads an entry's list in the format of release 0.1, which did not record the project's root.
fn migrate_v1(directory: &PrivateDir, first_root: &Path) -> Result<Version, Unreadable> {
    let path = directory.path().join(LIST_FILE);
    let Loaded::Found(old) = directory.load::<VersionListV1>(LIST_FILE) else {
        return Err(Unreadable(path));
    };
    tracing::debug!(?path, "migrated an approval from format version 1 while reading it");
    Ok(Version {
        root: StoredPath(first_root.to_owned()),
        config: Some(old.config),
        programs: old.programs,
        inherited: old.inherited,
    })
}

/// Checks that the entry called `key`, if there is one, and all its copies can be read.
pub(crate) fn verify(entries: &PrivateDir, key: Digest) -> Result<(), Unreadable> {
    // The root at which a version was approved does not matter here.
    let Some(entry) = Entry::read(entries, key, Path::new("/"))? else { return Ok(()) };
    for version in &entry.versions {
        entry.contents(version)?;
    }
    Ok(())
}

/// Makes `newest`, whose bytes are `contents`, the version last used of the entry called `key`.
/// As many of `earlier` as fit stay approved. The caller holds the ledger's lock.
///
/// Copies come first and the list last, so a crash leaves the old approvals or the new.
pub(crate) fn write(
    entries: &PrivateDir,
    key: Digest,
    newest: Version,
    contents: &Contents,
    mut earlier: Vec<Version>,
) -> Result<(), Refusal> {
    earlier.retain(|version| !version.inherited && !version.has_same_bytes(&newest));
    let mut versions = vec![newest];
    versions.extend(earlier);
    versions.truncate(MAX_VERSIONS);
    // The absence of a file needs no approval once no version of it is approved.
    if versions.iter().all(|version| version.config.is_none()) {
        return remove(entries, key);
    }

    let directory = entries.create_child(key.to_string())?;
    for bytes in contents.config.iter().chain(contents.programs.values()) {
        write_copy(&directory, bytes)?;
    }
    let list = VersionList { versions };
    directory.save(LIST_FILE, &list)?;
    entries.sync()?;
    remove_unused_copies(&directory, &list)
}

/// Removes each file in an entry's `directory` that `list` does not refer to.
fn remove_unused_copies(directory: &PrivateDir, list: &VersionList) -> Result<(), Refusal> {
    if holds_reset_record(directory)? {
        return Ok(());
    }
    let digests = list.versions.iter().flat_map(Version::digests);
    let in_use: BTreeSet<String> = digests.map(Digest::to_string).collect();
    for name in directory.names()? {
        let is_in_use = name.to_str().is_some_and(|name| in_use.contains(name));
        if name != LIST_FILE && !is_in_use {
            directory.remove(name)?;
        }
    }
    Ok(())
}

/// Removes the entry called `key`, which is readable or absent. The caller holds the ledger's lock.
pub(crate) fn remove(entries: &PrivateDir, key: Digest) -> Result<(), Refusal> {
    let Some(directory) = entries.child(key.to_string())? else { return Ok(()) };
    // The list goes first, so that a crash cannot leave it without its copies.
    directory.remove(LIST_FILE)?;
    directory.sync()?;
    if holds_reset_record(&directory)? {
        return Ok(());
    }
    entries.remove(key.to_string())
}

/// Moves the entry called `key` out of the way, because it cannot be read, and keeps its bytes.
pub(crate) fn reset(entries: &PrivateDir, key: Digest) -> Result<(), Refusal> {
    let name = key.to_string();
    match entries.child(&name) {
        Ok(Some(directory)) => directory.reset_record(LIST_FILE)?,
        Ok(None) => return Ok(()),
        // The entry's directory is itself what is damaged.
        Err(_) => entries.reset_record(&name)?,
    };
    Ok(())
}

/// Stores a copy of `bytes`, unless there is one. A damaged copy is renamed, and not overwritten.
fn write_copy(directory: &PrivateDir, bytes: &[u8]) -> Result<(), Refusal> {
    let name = Digest::of(bytes).to_string();
    match directory.read(&name, MAX_PROGRAMS_SIZE) {
        Ok(Some(file)) if file.bytes() == bytes => return Ok(()),
        Ok(None) => {}
        Ok(Some(_)) | Err(_) => {
            directory.reset_record(&name)?;
        }
    }
    directory.write(&name, bytes)
}

/// Whether an entry's directory has a record that was reset. Nothing is deleted from such a
/// directory, because any copy may belong to that record.
fn holds_reset_record(directory: &PrivateDir) -> Result<bool, Refusal> {
    Ok(directory.names()?.iter().any(|name| name.to_string_lossy().contains(RESET_SUFFIX)))
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<VersionListV1>("*/fixtures/0.1/*/entry.json");
    test_fixtures::assert_opens_whole::<VersionList>("*/fixtures/0.2/*/entry.json");
}
