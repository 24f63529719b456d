//! The approved versions of one config file: a directory with their list, and a copy of each file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use records::{Digest, Refusal};
use serde::{Deserialize, Serialize};
use store::{Loaded, PrivateDir, RESET_SUFFIX, StoredPath, Versioned};

use super::MAX_PROGRAMS_SIZE;
use super::bundle::Contents;

/// The most versions of one config file that stay approved.
const MAX_VERSIONS: usize = 16;

const LIST: &str = "entry.json";

/// The path of a file of the ledger that is damaged, or is from a later release.
#[derive(Debug)]
pub(super) struct Unreadable(pub(super) PathBuf);

impl From<Unreadable> for Refusal {
    fn from(file: Unreadable) -> Self {
        store::unreadable(&file.0)
    }
}

/// One state of a config file and its programs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Version {
    /// Where the project was when this version was last used.
    pub(super) root: StoredPath,
    /// Nothing, if it is the file's absence that was approved.
    pub(super) config: Option<Digest>,
    programs: BTreeMap<String, Digest>,
    /// The bytes were approved for this worktree's main checkout. Such a version approves nothing
    /// by itself; it is there so that deleting the file is seen as a change.
    pub(super) inherited: bool,
}

impl Version {
    pub(super) fn of(contents: &Contents, root: &Path) -> Self {
        let programs = contents.programs.iter();
        Self {
            root: StoredPath(root.to_owned()),
            config: contents.config.as_deref().map(Digest::of),
            programs: programs.map(|(name, bytes)| (name.clone(), Digest::of(bytes))).collect(),
            inherited: false,
        }
    }

    pub(super) fn has_same_bytes(&self, other: &Self) -> bool {
        self.config == other.config && self.programs == other.programs
    }

    fn digests(&self) -> impl Iterator<Item = &Digest> {
        self.config.iter().chain(self.programs.values())
    }
}

#[derive(Serialize, Deserialize)]
struct List {
    versions: Vec<Version>,
}

impl Versioned for List {
    const VERSION: u32 = 2;
}

/// What release 0.1 wrote: one version, in a directory that is named after the config's path.
#[derive(Serialize, Deserialize)]
struct ListV1 {
    path: String,
    config: Digest,
    programs: BTreeMap<String, Digest>,
    inherited: bool,
}

impl Versioned for ListV1 {
    const VERSION: u32 = 1;
}

/// The approved versions of one config file. There is at least one.
#[derive(Debug)]
pub(super) struct Entry {
    directory: PrivateDir,
    /// The one that was used last comes first.
    pub(super) versions: Vec<Version>,
}

impl Entry {
    /// Reads the entry called `key`. One that release 0.1 wrote was approved at `first_root`.
    pub(super) fn read(
        entries: &PrivateDir,
        key: Digest,
        first_root: &Path,
    ) -> Result<Option<Self>, Unreadable> {
        let name = key.to_string();
        let directory = match entries.child(&name) {
            Ok(Some(directory)) => directory,
            Ok(None) => return Ok(None),
            Err(_) => return Err(Unreadable(entries.path().join(name))),
        };
        let versions = match directory.load::<List>(LIST) {
            Loaded::Missing => return Ok(None),
            Loaded::Found(list) if !list.versions.is_empty() => list.versions,
            Loaded::Found(_) | Loaded::Unreadable => {
                let Loaded::Found(old) = directory.load::<ListV1>(LIST) else {
                    return Err(Unreadable(directory.path().join(LIST)));
                };
                vec![Version {
                    root: StoredPath(first_root.to_owned()),
                    config: Some(old.config),
                    programs: old.programs,
                    inherited: old.inherited,
                }]
            }
        };
        Ok(Some(Self { directory, versions }))
    }

    /// The version that the user approved with the bytes of `wanted`, if there is one.
    pub(super) fn approval_of(&self, wanted: &Version) -> Option<&Version> {
        self.versions.iter().find(|version| !version.inherited && version.has_same_bytes(wanted))
    }

    /// Whether the bytes of `wanted` are approved, and their copies are whole.
    pub(super) fn approves(&self, wanted: &Version) -> bool {
        self.approval_of(wanted).is_some_and(|version| self.contents(version).is_ok())
    }

    /// Whether the file may be missing, because the user approved that too.
    pub(super) fn allows_absence(&self) -> bool {
        self.versions.iter().any(|version| version.config.is_none())
    }

    /// The bytes of `version`, each checked against its digest.
    pub(super) fn contents(&self, version: &Version) -> Result<Contents, Unreadable> {
        let mut contents = Contents::default();
        if let Some(digest) = version.config {
            contents.config = Some(self.copy(digest)?);
        }
        for (name, digest) in &version.programs {
            contents.programs.insert(name.clone(), self.copy(*digest)?);
        }
        Ok(contents)
    }

    fn copy(&self, digest: Digest) -> Result<Vec<u8>, Unreadable> {
        match self.directory.read(&digest.to_string(), MAX_PROGRAMS_SIZE) {
            Ok(Some(file)) if file.digest() == digest => Ok(file.into_bytes()),
            // A copy may be missing altogether, so it is the list that is named and reset.
            _ => Err(Unreadable(self.directory.path().join(LIST))),
        }
    }
}

/// Makes `newest`, whose bytes are `contents`, the version last used of the entry called `key`.
/// As many of `earlier` as fit stay approved. The caller holds the ledger's lock.
///
/// Copies come first and the list last, so a crash leaves the old approvals or the new.
pub(super) fn write(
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
    if versions.iter().all(|version| version.config.is_none()) {
        return remove(entries, key);
    }

    let directory = entries.create_child(key.to_string())?;
    for bytes in contents.config.iter().chain(contents.programs.values()) {
        write_copy(&directory, bytes)?;
    }
    let list = List { versions };
    directory.save(LIST, &list)?;
    entries.sync()?;

    if holds_reset_record(&directory)? {
        return Ok(());
    }
    let digests = list.versions.iter().flat_map(Version::digests);
    let in_use: BTreeSet<String> = digests.map(Digest::to_string).collect();
    for name in directory.names()? {
        if name != LIST && !name.to_str().is_some_and(|name| in_use.contains(name)) {
            directory.remove(name)?;
        }
    }
    Ok(())
}

/// Removes the entry called `key`, which is readable or absent. The caller holds the ledger's lock.
pub(super) fn remove(entries: &PrivateDir, key: Digest) -> Result<(), Refusal> {
    let Some(directory) = entries.child(key.to_string())? else { return Ok(()) };
    // The list goes first, so that a crash cannot leave it without its copies.
    directory.remove(LIST)?;
    directory.sync()?;
    if holds_reset_record(&directory)? {
        return Ok(());
    }
    entries.remove(key.to_string())
}

/// Moves the entry called `key` out of the way, because it cannot be read, and keeps its bytes.
pub(super) fn reset(entries: &PrivateDir, key: Digest) -> Result<(), Refusal> {
    let name = key.to_string();
    match entries.child(&name) {
        Ok(Some(directory)) => directory.reset_record(LIST).map(drop),
        Ok(None) => Ok(()),
        Err(_) => entries.reset_record(&name).map(drop),
    }
}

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

/// Nothing is deleted from such a directory, because any copy may belong to the reset record.
fn holds_reset_record(directory: &PrivateDir) -> Result<bool, Refusal> {
    Ok(directory.names()?.iter().any(|name| name.to_string_lossy().contains(RESET_SUFFIX)))
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<ListV1>("*/fixtures/0.1/*/entry.json");
    test_fixtures::assert_opens_whole::<List>("*/fixtures/0.2/*/entry.json");
}
