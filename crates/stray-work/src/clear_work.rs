//! Looks for what is clearly work under a name that a program made up, such as `mktemp -d` gives.
//!
//! Most such files are a tool's own, so only a document, a source file or a git repository with
//! something stored in it counts. What this misses is still kept, and only goes unnamed.

use std::ffi::OsStr;
use std::path::Path;

use crate::rules;
use crate::tree::{Directory, Entry, EntryKind, MAX_DEPTH};

/// Whether `entry`, which has the name of `path` in `parent`, is clearly work or holds some. It
/// reads no more than `entries_left` entries, and counts them off.
pub(crate) fn is_in(
    parent: &Directory,
    path: &Path,
    entry: &Entry,
    entries_left: &mut usize,
) -> bool {
    let name = path.file_name().unwrap_or_default();
    if entry.kind != EntryKind::Directory {
        return rules::is_document_or_source(name, entry);
    }
    if rules::is_cache(path) || path.components().count() > MAX_DEPTH {
        return false;
    }
    let Ok(directory) = parent.child(name) else { return false };
    if is_repository_with_objects(&directory) {
        return true;
    }
    let role = DirectoryRole::of(&directory);
    if role == DirectoryRole::Cache {
        return false;
    }
    let Ok(names) = directory.names(*entries_left) else { return false };
    *entries_left -= names.len();
    for name in names {
        if role == DirectoryRole::Environment && rules::is_part_of_an_environment(&name) {
            continue;
        }
        if let Ok(Some(entry)) = directory.entry(&name)
            && is_in(&directory, &path.join(name), &entry, entries_left)
        {
            return true;
        }
    }
    false
}

/// What a directory is for, by the marker files in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum DirectoryRole {
    /// All of it can be rebuilt.
    Cache,
    /// An environment of Python's or conda's. After `python -m venv .`, work lies beside its parts.
    Environment,
    Other,
}

impl DirectoryRole {
    pub(crate) fn of(directory: &Directory) -> Self {
        if rules::ENVIRONMENT_MARKERS.iter().any(|marker| has(directory, marker)) {
            Self::Environment
        } else if has(directory, rules::CACHE_TAG) && !has(directory, ".git") {
            Self::Cache
        } else {
            Self::Other
        }
    }
}

/// Whether a part of an environment, such as `bin` or `lib`, has something directly in it that may
/// be someone's own. Packages install scripts too, so that is a reason to keep it and not to name it.
pub(crate) fn may_be_in_part(environment: &Directory, part: &OsStr) -> bool {
    const MAX_NAMES: usize = 5_000;
    let Ok(directory) = environment.child(part) else { return false };
    let Ok(names) = directory.names(MAX_NAMES) else { return true };
    // A virtual environment has nothing in `lib` but its interpreter's directory, `python3.13` say.
    if part == "lib" && has(environment, "pyvenv.cfg") {
        return names.iter().any(|name| !name.as_encoded_bytes().starts_with(b"py"));
    }
    for name in names {
        let is_activation_script = name.as_encoded_bytes().starts_with(b"activate");
        if !is_activation_script
            && let Ok(Some(entry)) = directory.entry(&name)
            && rules::is_document_or_source(&name, &entry)
        {
            return true;
        }
    }
    false
}

/// Whether `directory` is a git directory in which something was committed or staged.
fn is_repository_with_objects(directory: &Directory) -> bool {
    if !has(directory, "HEAD") {
        return false;
    }
    let Ok(objects) = directory.child(OsStr::new("objects")) else { return false };
    // A new repository has only `info` and `pack` here, and both are empty.
    let has_loose_objects = objects.names(3).is_ok_and(|names| names.len() > 2);
    let is_filled = |name: &str| {
        let names = objects.child(OsStr::new(name)).and_then(|child| child.names(1));
        names.is_ok_and(|names| !names.is_empty())
    };
    has_loose_objects || is_filled("pack") || is_filled("info")
}

/// Whether `directory` has an entry of this name.
fn has(directory: &Directory, name: &str) -> bool {
    matches!(directory.entry(OsStr::new(name)), Ok(Some(_)))
}
