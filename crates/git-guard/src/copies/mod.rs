//! Private copies of tools' directories, such as `.vscode` and `.git/hooks`.
//!
//! A sandbox has the copy mounted in the directory's place. So each write to the host's directory
//! is the user's, and flows into the copy. Each write to the copy is the agent's, and reaches the
//! host only after it has been judged. A copy is kept between sessions, so that a launch has only
//! to compare it with the host's.

mod index;
pub(crate) mod listing;
mod sync;
mod version;

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use records::Refusal;
use rustix::fs::{CWD, Stat};
use store::{
    Contents, FileId, FileStamp, HostileDir, Loaded, NoFollowPath, PrivateDir, StoredPath, Time,
};

use self::index::{Differences, Entry, Index};
pub(crate) use self::version::Version;
use crate::state::tree::Tree;
use crate::survey::walk::open_directory;
use crate::tools::{checkouts_in, is_permission_list};

const COPIES: &str = "copies";
const INDEX: &str = "index.json";

/// One directory's copy. Use it under its tree's lock.
#[derive(Debug)]
pub(crate) struct PrivateCopy {
    /// Where the host's directory was at launch.
    pub(crate) path: PathBuf,
    /// The host's directory, if there still is one. It is held open, so that it cannot be swapped.
    host: Option<File>,
    /// The directory in Airlock's state that has the copy and its index.
    holder: PrivateDir,
    copy: HostileDir,
    staging: PrivateDir,
    /// Paths, relative to the directory, of which the copy has only empty placeholders.
    hidden: Vec<PathBuf>,
    index: Index,
    index_has_changed: bool,
    /// What the last search for the agent's changes saw, so that a reset need not list the copy
    /// again.
    last_scan: Option<Differences>,
}

/// A file that the agent has added to a copy, or changed or deleted there.
#[derive(Debug)]
pub(crate) struct AgentChange {
    /// Relative to the directory.
    pub(crate) name: PathBuf,
    pub(crate) now: Version,
    /// What the host has, except for a list of permissions: that is what the agent started from.
    pub(crate) earlier: Version,
    /// Whether the host has changed the file too.
    pub(crate) is_conflict: bool,
}

/// What was seen while the host's changes were brought in.
#[derive(Debug, Default)]
pub(crate) struct PullOutcome {
    /// The host's directories, and those of its links that may lead to code, by full path.
    pub(crate) directories: Vec<PathBuf>,
    pub(crate) links: Vec<PathBuf>,
    /// The files that both sides have changed. The copy still has the agent's version.
    pub(crate) conflicts: Vec<AgentChange>,
}

/// Where the copy of the directory at `path` is kept, if it has one.
pub(crate) fn location(data: &Path, root: &Path, path: &Path) -> PathBuf {
    data.join(COPIES).join(holder_name(root, path)).join("files")
}

/// Deletes the copies of directories that are not among `wanted`.
pub(crate) fn remove_others<'a>(
    tree: &Tree,
    wanted: impl Iterator<Item = &'a Path>,
) -> Result<(), Refusal> {
    let Some(all) = tree.data.child(COPIES)? else { return Ok(()) };
    let root = tree.root()?;
    let wanted: BTreeSet<String> = wanted.map(|path| holder_name(&root, path)).collect();
    for name in all.names()? {
        if !name.to_str().is_some_and(|name| wanted.contains(name)) {
            all.remove(name)?;
        }
    }
    Ok(())
}

fn holder_name(root: &Path, path: &Path) -> String {
    store::file_name_for_path(path.strip_prefix(root).unwrap_or(path))
}

impl PrivateCopy {
    /// Opens the copy of the directory at `path`, and creates an empty one if there is none.
    pub(crate) fn open(
        tree: &Tree,
        path: &Path,
        hidden: &BTreeSet<StoredPath>,
    ) -> Result<Self, Refusal> {
        let holder =
            tree.data.create_child(COPIES)?.create_child(holder_name(&tree.root()?, path))?;
        let hidden = hidden.iter().filter_map(|hidden| hidden.0.strip_prefix(path).ok());
        // It is only a cache: without it, every file is compared with the host's.
        let index = match holder.load(INDEX) {
            Loaded::Found(index) => index,
            Loaded::Missing | Loaded::Unreadable => Index::default(),
        };
        let mut copy = Self {
            path: path.to_owned(),
            host: None,
            copy: holder.hostile_child("files")?,
            index,
            index_has_changed: false,
            last_scan: None,
            staging: tree.staging()?,
            hidden: hidden.map(Path::to_owned).collect(),
            holder,
        };
        copy.open_host(path)?;
        Ok(copy)
    }

    /// Takes the directory at `path` for the host's side.
    pub(crate) fn open_host(&mut self, path: &Path) -> Result<(), Refusal> {
        let directory = open_directory(CWD, path).map_err(Refusal::io(format!("open {path:?}")))?;
        self.host = directory.map(File::from);
        Ok(())
    }

    pub(crate) fn host_identity(&self) -> Option<FileId> {
        let metadata = self.host.as_ref()?.metadata().ok()?;
        Some(FileId::of(&metadata))
    }

    /// Where the copy is.
    pub(crate) fn location(&self) -> &Path {
        self.copy.path()
    }

    /// Whether the machine may have lost power since the copy was written, which is done unsynced.
    pub(crate) fn is_from_another_boot(&self) -> bool {
        self.index.boot != platform::boot_id()
    }

    /// Records that the host has been given the agent's version of a file, so that this is not
    /// taken for a change of the user's.
    pub(crate) fn record_delivery(&mut self, name: &Path, contents: Option<&Contents>) {
        self.index_has_changed = true;
        let Some(contents) = contents else {
            self.index.files.remove(name);
            return;
        };
        let base =
            if is_permission_list(&self.path.join(name)) { Some(contents.clone()) } else { None };
        let entry = Entry { host: None, copy: None, digest: Some(contents.digest()), base };
        self.index.files.insert(StoredPath(name.to_owned()), entry);
    }

    pub(crate) fn read_host(&self, name: &Path) -> Result<Version, Refusal> {
        self.host_version(name).map_err(self.failed())
    }

    /// The host's files as they were when they were last brought in, if the copy still has them.
    pub(crate) fn last_host_files(&self) -> Result<Vec<(PathBuf, Contents)>, Refusal> {
        let mut files = Vec::new();
        for (StoredPath(name), entry) in &self.index.files {
            let copied = self.copy_version(name).map_err(self.failed())?;
            let known = match copied {
                Version::Present(contents) if entry.digest == Some(contents.digest()) => {
                    Some(contents)
                }
                _ => entry.base.clone(),
            };
            files.extend(known.map(|contents| (self.path.join(name), contents)));
        }
        Ok(files)
    }

    /// Moves the checkouts that the agent has made in the copy to the same place on the host.
    /// Returns a message for the user about each that stays. Call it when no sandbox has the copy.
    pub(crate) fn move_out_checkouts(&self) -> Vec<String> {
        let Some(name) = checkouts_in(&self.path) else { return Vec::new() };
        let holder = self.location().join(name);
        if holder.is_symlink() {
            return Vec::new();
        }
        let mut messages = Vec::new();
        for checkout in git_repo::children(&holder) {
            let destination = self.path.join(name).join(checkout.file_name().unwrap_or_default());
            let move_out = || {
                let place = NoFollowPath::create_parents(&destination)?;
                if place.stat()?.is_some() {
                    return Err(io::ErrorKind::AlreadyExists.into());
                }
                NoFollowPath::open(&checkout)?.rename_to(&place)
            };
            if let Err(error) = move_out() {
                messages.push(format!(
                    "{destination:?} could not be moved into the project ({error}). It is at \
                     {checkout:?}."
                ));
            }
        }
        messages
    }

    /// Saves the index. Until it is saved, the next comparison reads the changed files again.
    pub(crate) fn save(&mut self) -> Result<(), Refusal> {
        if self.index_has_changed || self.is_from_another_boot() {
            self.index.boot = platform::boot_id();
            self.holder.save_without_sync(INDEX, &self.index)?;
            self.index_has_changed = false;
        }
        Ok(())
    }

    fn failed(&self) -> impl FnOnce(io::Error) -> Refusal + use<> {
        Refusal::io(format!("keep the private copy of {:?}", self.path))
    }

    fn on_host(&self, name: &Path) -> io::Result<NoFollowPath> {
        NoFollowPath::open_in(self.host.as_ref().ok_or(io::ErrorKind::NotFound)?, name)
    }

    fn host_version(&self, name: &Path) -> io::Result<Version> {
        let version = Version::read(self.on_host(name))?;
        if self.is_hidden(name) && version != Version::Absent {
            return Ok(Version::Present(Contents::plain("")));
        }
        Ok(version)
    }

    fn copy_version(&self, name: &Path) -> io::Result<Version> {
        Version::read(NoFollowPath::open(&self.location().join(name)))
    }

    /// The stamp to record for the host's file. A hidden file has none, so that the real file is
    /// copied once it is no longer hidden.
    fn host_stamp(&self, name: &Path, stat: Option<&Stat>) -> Option<FileStamp> {
        if self.is_hidden(name) {
            return None;
        }
        FileStamp::if_stable(stat?, Time::now())
    }

    /// For a list of permissions, the version that the agent started from.
    fn base_of(&self, name: &Path) -> Option<Version> {
        if !is_permission_list(&self.path.join(name)) {
            return None;
        }
        match self.index.files.get(name) {
            Some(entry) => entry.base.clone().map(Version::Present),
            None => Some(Version::Absent),
        }
    }

    fn is_hidden(&self, name: &Path) -> bool {
        self.hidden.iter().any(|hidden| name.starts_with(hidden))
    }
}
