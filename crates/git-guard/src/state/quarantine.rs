//! The changes that were kept out of a tree until the user has reviewed them, and what the user
//! said of earlier ones.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use records::{Digest, Refusal};
use serde::{Deserialize, Serialize};
use store::{Contents, PrivateDir, StoredPath, Versioned};

use crate::paths::rebase;

const DIRECTORY: &str = "set-aside";
/// How long a file that was discarded can still be fetched back.
pub(crate) const DISCARDED_DAYS: u64 = 30;
/// Past this many records, one wait for the whole disk is quicker than a wait for each.
pub(crate) const MAX_SYNCED_SINGLY: usize = 32;

/// One change to one file.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SetAside {
    /// The file's real path.
    pub(crate) path: StoredPath,
    /// What it was changed to. It has none if it was deleted.
    pub(crate) contents: Option<Contents>,
    /// The digest of what was left in its place, if anything was.
    pub(crate) left: Option<Digest>,
    /// Why such a file matters.
    pub(crate) reason: String,
    pub(crate) time: SystemTime,
    /// What it was changed from. Release 0.1 did not record it.
    #[serde(default)]
    pub(crate) earlier: Option<Contents>,
    #[serde(default)]
    pub(crate) kind: ChangeKind,
    #[serde(default)]
    pub(crate) author: Author,
}

impl Versioned for SetAside {
    const VERSION: u32 = 1;
}

/// What a change is to. Every kind but `File` goes on working inside later sessions.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ChangeKind {
    #[default]
    File,
    Hook,
    /// Keys of a git config. They are merged one by one.
    GitSettings,
    /// What an agent may do without asking. It is merged entry by entry.
    Permissions,
}

/// Who made a change.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Author {
    /// It was found on the host, so it may be the user's own.
    #[default]
    Unknown,
    /// It was found in a private copy.
    Agent,
}

/// What the user said of some contents at some path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Decision {
    Kept,
    Discarded,
}

#[derive(Serialize, Deserialize)]
struct Verdict {
    verdict: Decision,
}

impl Versioned for Verdict {
    const VERSION: u32 = 1;
}

impl SetAside {
    pub(crate) fn new(
        path: &Path,
        contents: Option<Contents>,
        earlier: Option<Contents>,
        reason: &str,
    ) -> Self {
        Self {
            path: StoredPath(path.to_owned()),
            contents,
            left: earlier.as_ref().map(Contents::digest),
            reason: reason.to_owned(),
            time: SystemTime::now(),
            earlier,
            kind: ChangeKind::File,
            author: Author::Unknown,
        }
    }

    pub(crate) fn digest(&self) -> Option<Digest> {
        self.contents.as_ref().map(Contents::digest)
    }

    /// Whether the user is reminded of it at each start. What an agent changes as routine works
    /// inside as it is, and need never reach the host.
    pub(crate) fn needs_attention(&self) -> bool {
        match self.kind {
            ChangeKind::File => true,
            ChangeKind::Hook | ChangeKind::GitSettings => self.author == Author::Unknown,
            ChangeKind::Permissions => false,
        }
    }
}

/// The directory of one tree's set-aside changes and verdicts.
#[derive(Debug)]
pub(crate) struct Quarantine {
    directory: PrivateDir,
    /// Paths are stored as they would be here, so that a record keeps its name when the tree moves.
    first_root: PathBuf,
    root: PathBuf,
}

impl Quarantine {
    pub(crate) fn open(
        records: &PrivateDir,
        first_root: &Path,
        root: &Path,
    ) -> Result<Self, Refusal> {
        Ok(Self {
            directory: records.create_child(DIRECTORY)?,
            first_root: first_root.to_owned(),
            root: root.to_owned(),
        })
    }

    pub(crate) fn path(&self) -> &Path {
        self.directory.path()
    }

    pub(crate) fn exists_in(records: &PrivateDir) -> bool {
        records.path().join(DIRECTORY).exists()
    }

    /// Returns once all of `changes` are safely on the disk. The same one is stored only once.
    pub(crate) fn put(&self, changes: &[&SetAside]) -> Result<(), Refusal> {
        let mut records = Vec::new();
        for &change in changes {
            let stored_path = StoredPath(rebase(&change.path.0, &self.root, &self.first_root));
            let name = self.name(&change.path.0, change.digest(), "json");
            records.push((name, SetAside { path: stored_path, ..change.clone() }));
        }
        self.save_all(&records)
    }

    /// Whether these contents were set aside from `path`, and are still waiting.
    pub(crate) fn holds(&self, path: &Path, digest: Option<Digest>) -> bool {
        self.directory.path().join(self.name(path, digest, "json")).exists()
    }

    /// Whether the user has kept these contents. A verdict that cannot be read keeps nothing, and
    /// is named when the file is set aside.
    pub(crate) fn is_kept(&self, path: &Path, digest: Option<Digest>) -> bool {
        matches!(self.verdict(path, digest), Ok(Some(Decision::Kept)))
    }

    /// Whether these contents are waiting, or may have been discarded.
    pub(crate) fn disputes(&self, path: &Path, digest: Option<Digest>) -> bool {
        self.holds(path, digest)
            || matches!(self.verdict(path, digest), Ok(Some(Decision::Discarded)) | Err(_))
    }

    /// A refusal for each record that cannot be read.
    pub(crate) fn unreadable_records(&self) -> Result<Vec<Refusal>, Refusal> {
        let mut refusals = self.directory.unreadable_records::<SetAside>()?;
        for name in self.directory.names()? {
            if let Some(name) = name.to_str().filter(|name| name.ends_with(".verdict")) {
                refusals.extend(self.directory.read_record::<Verdict>(name).err());
            }
        }
        Ok(refusals)
    }

    /// Every change, by path, and the oldest first.
    pub(crate) fn list(&self) -> Result<Vec<SetAside>, Refusal> {
        let mut changes = Vec::new();
        for name in self.directory.names()? {
            let Some(name) = name.to_str().filter(|name| name.ends_with(".json")) else { continue };
            if let Some(mut change) = self.directory.read_record::<SetAside>(name)? {
                change.path.0 = rebase(&change.path.0, &self.first_root, &self.root);
                changes.push(change);
            }
        }
        changes.sort_by(|a, b| a.path.cmp(&b.path).then(a.time.cmp(&b.time)));
        Ok(changes)
    }

    pub(crate) fn remove(&self, change: &SetAside) -> Result<(), Refusal> {
        self.directory.remove(self.name(&change.path.0, change.digest(), "json"))
    }

    /// Records the same verdict on some versions of some files.
    pub(crate) fn remember(
        &self,
        versions: &[(&Path, Option<Digest>)],
        verdict: Decision,
    ) -> Result<(), Refusal> {
        let mut records = Vec::new();
        for &(path, digest) in versions {
            if self.verdict(path, digest)? != Some(verdict) {
                records.push((self.name(path, digest, "verdict"), Verdict { verdict }));
            }
        }
        self.save_all(&records)
    }

    /// What was last said of these contents at `path`, if anything was.
    pub(crate) fn verdict(
        &self,
        path: &Path,
        digest: Option<Digest>,
    ) -> Result<Option<Decision>, Refusal> {
        let record = self.directory.read_record::<Verdict>(&self.name(path, digest, "verdict"))?;
        Ok(record.map(|record| record.verdict))
    }

    /// Keeps the bytes of a change that is being discarded, as a plain file. Returns its path.
    pub(crate) fn keep_discarded(
        &self,
        path: &Path,
        contents: &Contents,
    ) -> Result<PathBuf, Refusal> {
        let directory = self.directory.create_child("discarded")?;
        let name = format!("{:.8}-{}", contents.digest(), store::file_name_for_path(path));
        directory.write(&name, &contents.bytes)?;
        Ok(directory.path().join(name))
    }

    /// Deletes the discarded files that are older than [`DISCARDED_DAYS`].
    pub(crate) fn expire_discarded(&self) -> Result<(), Refusal> {
        let Some(directory) = self.directory.child("discarded")? else { return Ok(()) };
        let max_age = Duration::from_secs(DISCARDED_DAYS * 24 * 60 * 60);
        for name in directory.names()? {
            let written = directory.path().join(&name).metadata().and_then(|meta| meta.modified());
            if written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > max_age)) {
                directory.remove(name)?;
            }
        }
        Ok(())
    }

    fn save_all<T: Versioned>(&self, records: &[(String, T)]) -> Result<(), Refusal> {
        if records.len() <= MAX_SYNCED_SINGLY {
            for (name, record) in records {
                self.directory.save(name, record)?;
            }
            return Ok(());
        }
        for (name, record) in records {
            self.directory.save_without_sync(name, record)?;
        }
        sync_file_system(self.directory.path())
    }

    /// The name of the record for one version of one file.
    fn name(&self, path: &Path, digest: Option<Digest>, extension: &str) -> String {
        let stored_path = rebase(path, &self.root, &self.first_root);
        let mut key = stored_path.into_os_string().into_encoded_bytes();
        key.extend(digest.map_or("\0deleted".into(), |digest| digest.to_string()).as_bytes());
        format!("{}.{extension}", Digest::of(&key))
    }
}

/// Waits until all that was written to the file system of `path` is on the disk.
pub(crate) fn sync_file_system(path: &Path) -> Result<(), Refusal> {
    let synced = std::fs::File::open(path).and_then(|file| Ok(platform::sync_file_system(file)?));
    synced.map_err(Refusal::io(format!("sync {path:?}")))
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<SetAside>("*/set-aside/*.json");
    test_fixtures::assert_opens_whole::<Verdict>("*.verdict");
}
