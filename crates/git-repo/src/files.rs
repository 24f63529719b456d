//! Reads the small files of a git directory.

use std::path::{Path, PathBuf};

use store::{Links, ReadOnce};

/// Enough for the `packed-refs` of a repository with two million refs.
const MAX_SIZE: usize = 256 << 20;

/// The bytes of the regular file at the real path `path`, if there is one that can be read.
pub fn read_file(path: &Path) -> Option<Vec<u8>> {
    read_at_most(path, MAX_SIZE)
}

/// Like [`read_file`], for a file of at most `limit` bytes.
pub(crate) fn read_at_most(path: &Path, limit: usize) -> Option<Vec<u8>> {
    match ReadOnce::open(path, Links::Refuse, limit) {
        Ok(file) => file.map(ReadOnce::into_bytes),
        Err(error) => {
            tracing::trace!(?path, %error, "treating an unreadable git file as absent");
            None
        }
    }
}

/// The full path of each entry in a directory, in order. One that cannot be listed has none.
pub fn children(directory: &Path) -> Vec<PathBuf> {
    let entries = match directory.read_dir() {
        Ok(entries) => entries,
        Err(error) => {
            if error.kind() == std::io::ErrorKind::PermissionDenied {
                tracing::debug!(?directory, %error, "treating an unreadable directory as empty");
            }
            return Vec::new();
        }
    };
    let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
