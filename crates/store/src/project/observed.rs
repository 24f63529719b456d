//! What the file system says about the directory that is at a project's root now.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{AppDirs, FileId, StoredPath, real_path};

/// The facts that identify a project's directory.
pub(super) struct Observed {
    pub(super) directory: FileId,
    /// The identity of its own `.git` directory.
    pub(super) repository: Option<FileId>,
    /// Where it lies in a repository around it.
    pub(super) position: Option<Position>,
}

impl Observed {
    /// Examines the real path `root`, whose identity is `directory`.
    pub(super) fn at(root: &Path, directory: FileId, app_dirs: &AppDirs) -> Self {
        let position = Position::of(root, &app_dirs.home);
        Self { directory, repository: repository_in(root), position }
    }
}

/// Where a sub-project lies below the top of a repository's work tree.
///
/// Git removes a directory and makes it again when the user switches branches, so a sub-project's
/// directory does not keep its identity. Its position in the repository stays the same.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Position {
    /// The identity of the `.git` directory. Where `.git` is a pointer file, which git rewrites,
    /// it is that of the work tree's top directory.
    pub(super) repository: FileId,
    /// The path from the top of the work tree.
    pub(super) path: StoredPath,
}

impl Position {
    /// The position of the real path `root`. The top of a repository has none, and neither has a
    /// git directory. A repository at or above `home` holds dotfiles, and does not count.
    fn of(root: &Path, home: &Path) -> Option<Self> {
        let top = root.ancestors().find(|top| top.join(".git").symlink_metadata().is_ok())?;
        let path = root.strip_prefix(top).ok()?;
        if top == root || path.starts_with(".git") || real_path(home).starts_with(top) {
            return None;
        }
        let repository = repository_in(top).or_else(|| FileId::at(top))?;
        Some(Self { repository, path: StoredPath(path.to_owned()) })
    }
}

/// The identity of the `.git` directory in `root`. A pointer file or a link has none, because git
/// rewrites those.
pub(super) fn repository_in(root: &Path) -> Option<FileId> {
    match root.join(".git").symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => Some(FileId::of(&metadata)),
        _ => None,
    }
}

/// Whether the directory at `root` will keep its identity, and no other will ever have it.
pub(super) fn has_stable_identity(directory: FileId, root: &Path) -> bool {
    // Tools that build disk images leave the birth time at zero.
    let has_birth_time = directory.birth_time().is_some_and(|time| time != (0, 0));
    has_birth_time && platform::keeps_file_identities(root)
}

/// Whether `directory` is at `path`, with no link on the way.
pub(super) fn is_at(directory: FileId, path: &Path) -> bool {
    FileId::at(path) == Some(directory) && path.canonicalize().is_ok_and(|real| real == path)
}
