//! Which entry of the ledger belongs to a config file.
//!
//! An entry is named after the project, and not after where the project is now. So nothing has to
//! be moved when a project is renamed, and another project at its old path has an entry of its own.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use records::{Digest, Refusal};
use serde::{Deserialize, Serialize};
use store::{AppDirs, Arrival, OnceWritable, PrivateDir, ProjectState, StoredPath, Versioned};

const LAST_ENTRIES: &str = "trust-paths";
/// Holds an empty file for each entry that has ever been revoked, with that entry's name.
const REVOKED: &str = "trust-revoked";

/// One config file of one project.
#[derive(Debug)]
pub(super) struct Slot<'a> {
    places: &'a AppDirs,
    pub(super) path: &'a Path,
    pub(super) project: ProjectState,
    /// The name of the file's entry.
    pub(super) key: Digest,
}

/// Names the entry that was last used for a path. Without this record, it is the entry that is
/// named after the path.
#[derive(Serialize, Deserialize)]
struct LastEntry {
    /// For people: the record's name is a digest of this.
    path: StoredPath,
    entry: Digest,
}

impl Versioned for LastEntry {
    const VERSION: u32 = 1;
}

impl<'a> Slot<'a> {
    /// The slot of the config file at `path`, for reading.
    pub(super) fn peek(places: &'a AppDirs, path: &'a Path) -> Result<Self, Refusal> {
        Ok(Self::new(places, path, ProjectState::peek(places, root_of(path))?))
    }

    /// The same, for writing. It puts the project on record, so that the entry stays with it.
    pub(super) fn locate(places: &'a AppDirs, path: &'a Path) -> Result<Self, Refusal> {
        Ok(Self::new(places, path, ProjectState::locate(places, root_of(path))?))
    }

    fn new(places: &'a AppDirs, path: &'a Path, project: ProjectState) -> Self {
        // The first project at a path has the entry that release 0.1 named after that path.
        let owner = if project.name() == store::name_for(project.first_root()) {
            project.first_root().to_owned()
        } else {
            PathBuf::from(project.name())
        };
        let key = digest_of(&owner.join(path.file_name().unwrap_or_default()));
        Self { places, path, project, key }
    }

    pub(super) fn root(&self) -> &'a Path {
        root_of(self.path)
    }

    /// Whether a sandbox could have put this directory at its path, or taken another away.
    pub(super) fn could_be_swapped(&self) -> Result<bool, Refusal> {
        let Some(parent) = self.root().parent() else { return Ok(false) };
        if OnceWritable::read(self.places)?.covers(parent) {
            return Ok(true);
        }
        // A project around this one is on that record under its old path until its move is noticed.
        for ancestor in parent.ancestors() {
            let around = ProjectState::peek(self.places, ancestor)?;
            if matches!(around.arrival(), Arrival::MovedFrom(_)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The name of the entry that was last used for this path, by whichever project.
    pub(super) fn last_key(&self) -> Result<Digest, Refusal> {
        let mut record = None;
        if let Some(directory) = PrivateDir::open(&self.places.state.join(LAST_ENTRIES))? {
            record = directory.read_record::<LastEntry>(&self.last_entry_name())?;
        }
        Ok(record.map_or_else(|| digest_of(self.path), |record| record.entry))
    }

    /// Makes this project's entry the last that was used for the path.
    pub(super) fn claim_path(&self) -> Result<(), Refusal> {
        if self.last_key()? == self.key {
            return Ok(());
        }
        if self.was_revoked()? {
            self.mark_as_revoked()?;
        }
        let record = LastEntry { path: StoredPath(self.path.to_owned()), entry: self.key };
        let directory = PrivateDir::create(&self.places.state)?.create_child(LAST_ENTRIES)?;
        directory.save(&self.last_entry_name(), &record)
    }

    /// Whether the user has ever revoked this file's approvals. A sandbox cannot undo that by
    /// putting another directory at the project's path.
    pub(super) fn was_revoked(&self) -> Result<bool, Refusal> {
        let Some(directory) = PrivateDir::open(&self.places.state.join(REVOKED))? else {
            return Ok(false);
        };
        let is_marked = |key: Digest| {
            let mark = directory.path().join(key.to_string());
            mark.try_exists().map_err(Refusal::io(format!("look for {mark:?}")))
        };
        Ok(is_marked(self.key)? || (is_marked(self.last_key()?)? && self.could_be_swapped()?))
    }

    pub(super) fn mark_as_revoked(&self) -> Result<(), Refusal> {
        let directory = PrivateDir::create(&self.places.state)?.create_child(REVOKED)?;
        directory.write(&self.key.to_string(), b"")
    }

    fn last_entry_name(&self) -> String {
        format!("{}.json", digest_of(self.path))
    }
}

/// A refusal for each record of a path's last entry that cannot be read.
pub(super) fn unreadable_records(places: &AppDirs) -> Result<Vec<Refusal>, Refusal> {
    match PrivateDir::open(&places.state.join(LAST_ENTRIES))? {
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
