//! Lists a directory for discovery.

use std::fs::{DirEntry, FileType};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::names::EntryKind;
use crate::is_executable;

/// One entry of a directory.
#[derive(Debug)]
pub(super) struct Entry {
    pub(super) path: PathBuf,
    /// Its name, for comparing with lists. It may have lost bytes that are not UTF-8.
    pub(super) name: String,
    file_type: FileType,
}

impl Entry {
    fn new(entry: &DirEntry) -> io::Result<Self> {
        let file_type = entry.file_type()?;
        let name = entry.file_name().to_string_lossy().into_owned();
        Ok(Self { path: entry.path(), name, file_type })
    }

    /// What it is, with links followed. For a file this costs a system call.
    pub(super) fn kind(&self) -> EntryKind {
        if self.is_directory() {
            EntryKind::Directory
        } else if is_executable(&self.path) {
            EntryKind::Executable
        } else {
            EntryKind::File
        }
    }

    pub(super) fn is_link(&self) -> bool {
        self.file_type.is_symlink()
    }

    /// Whether it is a directory, or a link to one.
    pub(super) fn is_directory(&self) -> bool {
        self.file_type.is_dir() || (self.is_link() && self.path.is_dir())
    }
}

/// The entries of `directory`. One that cannot be listed has none.
pub(super) fn entries(directory: &Path) -> Vec<Entry> {
    let listing = match directory.read_dir() {
        Ok(listing) => listing,
        Err(error) => {
            // Discovery tries many paths that do not exist.
            if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) {
                tracing::debug!(%error, ?directory, "could not list a directory");
            }
            return Vec::new();
        }
    };

    let mut entries = Vec::new();
    for entry in listing {
        match entry.and_then(|entry| Entry::new(&entry)) {
            Ok(entry) => entries.push(entry),
            Err(error) => tracing::debug!(%error, ?directory, "could not read a directory's entry"),
        }
    }
    entries
}

/// The paths beneath `top` that `pattern` matches. A name in it may be `*`, for any that does not
/// start with a dot. Other names are not checked to exist.
pub(super) fn expand(top: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut paths = vec![top.to_owned()];
    for name in pattern.split('/') {
        let mut next = Vec::new();
        for path in paths {
            if name != "*" {
                next.push(path.join(name));
                continue;
            }
            for entry in entries(&path) {
                if !entry.name.starts_with('.') {
                    next.push(entry.path);
                }
            }
        }
        paths = next;
    }
    paths
}
