//! Remembers which main checkout a worktree belongs to.
//!
//! Git's own pointers say so too, but without mounts an agent can remove or rewrite those.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use records::Refusal;
use serde::{Deserialize, Serialize};
use store::{AppDirs, PrivateDir, ProjectState, StoredPath, Versioned};

use super::Ledger;

const DIRECTORY: &str = "trust-worktrees";

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// The project's counterpart in each main checkout that its pointers have led to.
    main_roots: BTreeSet<StoredPath>,
}

impl Versioned for Record {
    const VERSION: u32 = 1;
}

impl Ledger {
    /// Each root in a main checkout that has been remembered for the project at `root`.
    pub fn main_roots(&self, root: &Path) -> Result<Vec<PathBuf>, Refusal> {
        let Some(directory) = PrivateDir::open(&self.places.state.join(DIRECTORY))? else {
            return Ok(Vec::new());
        };
        let name = name_of(&ProjectState::peek(&self.places, root)?);
        let record: Record = directory.read_record(&name)?.unwrap_or_default();
        Ok(record.main_roots.into_iter().map(|path| path.0).collect())
    }

    /// Remembers that the project at `root` is a worktree's copy of the one at `main_root`.
    pub fn remember_main_root(&self, root: &Path, main_root: &Path) -> Result<(), Refusal> {
        let name = name_of(&ProjectState::locate(&self.places, root)?);
        let directory = PrivateDir::create(&self.places.state)?.create_child(DIRECTORY)?;
        let _lock = directory.lock()?;
        let mut record: Record = directory.read_record(&name)?.unwrap_or_default();
        if record.main_roots.insert(StoredPath(main_root.to_owned())) {
            directory.save(&name, &record)?;
        }
        Ok(())
    }
}

/// A refusal for each of these records that cannot be read.
pub(super) fn unreadable_records(places: &AppDirs) -> Result<Vec<Refusal>, Refusal> {
    match PrivateDir::open(&places.state.join(DIRECTORY))? {
        Some(directory) => directory.unreadable_records::<Record>(),
        None => Ok(Vec::new()),
    }
}

fn name_of(project: &ProjectState) -> String {
    format!("{}.json", project.name())
}
