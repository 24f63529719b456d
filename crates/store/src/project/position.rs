//! Where a sub-project lies in the repository around it.
//!
//! Git removes a directory and makes it again when the user switches branches, so a sub-project's
//! directory does not keep its identity. Its position in the repository stays the same.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{FileId, StoredPath};

/// A place below the top of a repository's work tree.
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
    pub(super) fn of(root: &Path, home: &Path) -> Option<Self> {
        let top = root.ancestors().find(|top| top.join(".git").symlink_metadata().is_ok())?;
        let path = root.strip_prefix(top).ok()?;
        if top == root || path.starts_with(".git") || crate::real_path(home).starts_with(top) {
            return None;
        }
        let repository = super::registry::repository_in(top).or_else(|| FileId::at(top))?;
        Some(Self { repository, path: StoredPath(path.to_owned()) })
    }
}
