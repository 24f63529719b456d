//! Follows a path when a directory above it is renamed.

use std::path::{Path, PathBuf};

/// Where `path` is now that the directory `from` has become `to`.
pub(crate) fn rebase(path: &Path, from: &Path, to: &Path) -> PathBuf {
    match path.strip_prefix(from) {
        Ok(rest) => to.components().chain(rest.components()).collect(),
        Err(_) => path.to_owned(),
    }
}
