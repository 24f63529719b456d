//! Which entry of the ledger belongs to a config file.
//!
//! An entry is named after the project, and not after where the project is now. So nothing has to
//! be moved when a project is renamed, and another project at its old path has an entry of its own.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use records::{Digest, Refusal};
use serde::{Deserialize, Serialize};
use store::{
    AppDirs, LocationChange, PrivateDir, ProjectState, StoredPath, Versioned, WritableHistory,
};

/// The directory, in the state directory, that has a [`LastEntry`] for each path.
const LAST_ENTRIES: &str = "trust-paths";

/// The directory that has an empty file for each entry that has ever been revoked, under its name.
const REVOKED: &str = "trust-revoked";

/// One config file of one project.
#[derive(Debug)]
pub(crate) struct ProjectFile<'a> {
    app_dirs: &'a AppDirs,
    pub(crate) path: &'a Path,
    pub(crate) project: ProjectState,
    /// The name of the file's entry.
    pub(crate) key: Digest,
}

/// Names the entry that was last used for a path. Without this record, it is the entry that is
/// named after the path.
#[derive(Serialize, Deserialize)]
struct LastEntry {
    /// The path. It is stored for people to read, since the record's name has only its digest.
    path: StoredPath,
    entry: Digest,
}

impl Versioned for LastEntry {
    const VERSION: u32 = 1;
}

impl<'a> ProjectFile<'a> {
    /// Identifies the config file at `path`, and writes nothing.
    pub(crate) fn peek(app_dirs: &'a AppDirs, path: &'a Path) -> Result<Self, Refusal> {
        let project = ProjectState::peek(app_dirs, root_of(path))?;
        Ok(Self::new(app_dirs, path, project))
    }

    /// Like [`peek`](Self::peek), and registers the project, so that an entry stays with it when it
    /// moves. Use it before writing an entry.
    pub(crate) fn locate(app_dirs: &'a AppDirs, path: &'a Path) -> Result<Self, Refusal> {
        let project = ProjectState::locate(app_dirs, root_of(path))?;
        Ok(Self::new(app_dirs, path, project))
    }

    fn new(app_dirs: &'a AppDirs, path: &'a Path, project: ProjectState) -> Self {
        // The first project at a path has the entry that release 0.1 named after that path.
        let owner = if project.name() == store::file_name_for_path(project.first_root()) {
            project.first_root().to_owned()
        } else {
            PathBuf::from(project.name())
        };
        let key = digest_of(&owner.join(path.file_name().unwrap_or_default()));
        Self { app_dirs, path, project, key }
    }

    /// The project's root, which is the directory that holds the file.
    pub(crate) fn root(&self) -> &'a Path {
        root_of(self.path)
    }

    /// Whether a sandbox could have put this directory at its path, or taken another away.
    pub(crate) fn could_be_swapped(&self) -> Result<bool, Refusal> {
        let Some(parent) = self.root().parent() else { return Ok(false) };
        if WritableHistory::read(self.app_dirs)?.contains(parent) {
            return Ok(true);
        }
        // An enclosing project that has moved is in that history only under its old path, until it
        // is next located.
        for ancestor in parent.ancestors() {
            let enclosing = ProjectState::peek(self.app_dirs, ancestor)?;
            if matches!(enclosing.location_change(), LocationChange::MovedFrom(_)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The name of the entry that was last used for this path, by whichever project.
    pub(crate) fn last_key(&self) -> Result<Digest, Refusal> {
        let record = match PrivateDir::open(&self.app_dirs.state.join(LAST_ENTRIES))? {
            Some(directory) => directory.read_record::<LastEntry>(&self.last_entry_name())?,
            None => None,
        };
        match record {
            Some(record) => Ok(record.entry),
            None => Ok(digest_of(self.path)),
        }
    }

    /// Makes this project's entry the last that was used for the path.
    pub(crate) fn set_last_key(&self) -> Result<(), Refusal> {
        if self.last_key()? == self.key {
            return Ok(());
        }
        // A revocation that applies through the previous entry must outlast the switch.
        if self.was_revoked()? {
            self.mark_as_revoked()?;
        }

        let record = LastEntry { path: StoredPath(self.path.to_owned()), entry: self.key };
        let directory = PrivateDir::create(&self.app_dirs.state)?.create_child(LAST_ENTRIES)?;
        directory.save(&self.last_entry_name(), &record)
    }

    /// Whether the user has ever revoked this file's approvals. A sandbox cannot undo that by
    /// putting another directory at the project's path.
    pub(crate) fn was_revoked(&self) -> Result<bool, Refusal> {
        let Some(directory) = PrivateDir::open(&self.app_dirs.state.join(REVOKED))? else {
            return Ok(false);
        };
        let is_marked = |key: Digest| {
            let mark = directory.path().join(key.to_string());
            mark.try_exists().map_err(Refusal::io(format!("look for {mark:?}")))
        };
        if is_marked(self.key)? {
            return Ok(true);
        }
        Ok(is_marked(self.last_key()?)? && self.could_be_swapped()?)
    }

    /// Records the revocation for good, so that a worktree inherits no approval from now on.
    pub(crate) fn mark_as_revoked(&self) -> Result<(), Refusal> {
        let directory = PrivateDir::create(&self.app_dirs.state)?.create_child(REVOKED)?;
        directory.write(&self.key.to_string(), b"")
    }

    fn last_entry_name(&self) -> String {
        format!("{}.json", digest_of(self.path))
    }
}

/// A refusal for each record of a path's last entry that cannot be read.
pub(crate) fn unreadable_records(app_dirs: &AppDirs) -> Result<Vec<Refusal>, Refusal> {
    match PrivateDir::open(&app_dirs.state.join(LAST_ENTRIES))? {
        Some(directory) => directory.unreadable_records::<LastEntry>(),
        None => Ok(Vec::new()),
    }
}

fn root_of(config: &Path) -> &Path {
    config.parent().unwrap_or(config)
}

fn digest_of(path: &Path) -> Digest {
    Digest::of(path.as_os_str().as_bytes())
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<LastEntry>("*/trust-paths/*.json");
}
