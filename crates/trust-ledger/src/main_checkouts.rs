//! Remembers which main checkout a worktree belongs to.
//!
//! Git's own pointers say so too, but without mounts an agent can remove or rewrite those.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use records::Refusal;
use serde::{Deserialize, Serialize};
use store::{AppDirs, PrivateDir, ProjectState, StoredPath, Versioned};

/// The name, in the state directory, of the directory of these records.
const DIRECTORY: &str = "trust-worktrees";

/// The stored record of one worktree's project.
#[derive(Default, Serialize, Deserialize)]
struct MainRoots {
    /// The project's counterpart in each main checkout that its pointers have led to.
    main_roots: BTreeSet<StoredPath>,
}

impl Versioned for MainRoots {
    const VERSION: u32 = 1;
}

/// Each root in a main checkout that has been remembered for the project at `root`.
pub(crate) fn read(app_dirs: &AppDirs, root: &Path) -> Result<Vec<PathBuf>, Refusal> {
    let Some(directory) = PrivateDir::open(&app_dirs.state.join(DIRECTORY))? else {
        return Ok(Vec::new());
    };
    let name = record_name(&ProjectState::peek(app_dirs, root)?);
    let record: MainRoots = directory.read_record(&name)?.unwrap_or_default();
    Ok(record.main_roots.into_iter().map(|path| path.0).collect())
}

/// Remembers that the project at `root` is a worktree's copy of the one at `main_root`.
pub(crate) fn add(app_dirs: &AppDirs, root: &Path, main_root: &Path) -> Result<(), Refusal> {
    let name = record_name(&ProjectState::locate(app_dirs, root)?);
    let directory = PrivateDir::create(&app_dirs.state)?.create_child(DIRECTORY)?;

    let _lock = directory.lock()?;
    let mut record: MainRoots = directory.read_record(&name)?.unwrap_or_default();
    if record.main_roots.insert(StoredPath(main_root.to_owned())) {
        directory.save(&name, &record)?;
    }
    Ok(())
}

/// A refusal for each of these records that cannot be read.
pub(crate) fn unreadable_records(app_dirs: &AppDirs) -> Result<Vec<Refusal>, Refusal> {
    match PrivateDir::open(&app_dirs.state.join(DIRECTORY))? {
        Some(directory) => directory.unreadable_records::<MainRoots>(),
        None => Ok(Vec::new()),
    }
}

fn record_name(project: &ProjectState) -> String {
    format!("{}.json", project.name())
}
