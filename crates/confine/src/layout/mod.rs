//! What will be at each path inside the sandbox, whichever backend enforces it.
//!
//! This file has the result, and `build` works it out from a policy. Neither does any I/O.

mod build;
mod checks;
mod rules;
#[cfg(test)]
mod tests;
#[cfg(target_os = "linux")]
mod widening;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

#[cfg(target_os = "linux")]
pub(crate) use self::widening::{Widening, kind_of};
use crate::policy::Access;
use crate::resolve::Found;

/// Every sandbox builds these for itself, with all that is beneath them.
const RESERVED_TREES: &[&str] = &["/proc", "/dev/pts", "/dev/fd", "/dev/ptmx", "/dev/tty"];
/// Every sandbox builds these for itself too, but a rule may name what is beneath them.
const RESERVED_PATHS: &[&str] = &["/dev", "/dev/shm", "/dev/stdin", "/dev/stdout", "/dev/stderr"];

/// The sandbox's view of the file system. No path in it passes through a link, and a parent sorts
/// before its children.
#[derive(Debug, Clone, Default)]
pub(crate) struct Layout {
    /// An entry decides for all that is beneath it, down to the next entry.
    pub(crate) entries: BTreeMap<PathBuf, Entry>,
    /// Writable directories and links that must stay where they are, because moving one would
    /// carry a hidden or protected path out from under its rule.
    pub(crate) pinned: BTreeMap<PathBuf, FileKind>,
    /// Every path to hide, even if it does not exist or no grant shows it.
    pub(crate) hidden: BTreeSet<PathBuf>,
    /// Every path to keep read-only, even if it does not exist or no grant shows it.
    pub(crate) protected: BTreeSet<PathBuf>,
    /// Every directory and link that leads to a hidden or protected path, even if it does not exist.
    pub(crate) denial_ancestors: BTreeSet<PathBuf>,
    /// Granted directories that are replaced by a private copy, with the host's path of each copy.
    /// A directory that a copy shares with the host maps to itself.
    pub(crate) private_copies: BTreeMap<PathBuf, PathBuf>,
    /// Those of the `private_copies` that a backend without mounts may leave at their own paths.
    pub(crate) redirected: BTreeSet<PathBuf>,
    /// The entries that were moved on top of a later grant. Beneath each, the host's files are hidden.
    #[cfg(target_os = "linux")]
    pub(crate) moved: BTreeSet<PathBuf>,
}

/// What the sandbox finds at one path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Entry {
    /// The host's own file or directory: a grant.
    Host { access: Access, kind: FileKind },
    /// Another directory of the host.
    Substitute { source: PathBuf, access: Access },
    /// Another file of the host, read-only.
    Alias { source: PathBuf, is_socket: bool },
    /// An empty directory that vanishes with the sandbox.
    Temporary,
    /// A read-only file that the policy generates.
    File { contents: Vec<u8>, is_executable: bool },
    /// A symbolic link with this target.
    Link(PathBuf),
    /// Something unreadable, in place of the host's file or directory.
    Hidden(FileKind),
}

/// The kernel mounts a directory only on a directory, and anything else only on something else.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileKind {
    Directory,
    /// Anything but a directory, including a link or a socket.
    File,
}

impl From<Found> for FileKind {
    /// A path that is [`Found::Closed`] ends at a directory. A missing one counts as a directory.
    fn from(found: Found) -> Self {
        if found == Found::File { Self::File } else { Self::Directory }
    }
}

impl Layout {
    /// The entry that decides for `path`, which is its own or the nearest above it, with its path.
    pub(crate) fn deciding_entry<'a>(&self, path: &'a Path) -> Option<(&'a Path, &Entry)> {
        path.ancestors().find_map(|ancestor| Some((ancestor, self.entries.get(ancestor)?)))
    }

    /// The nearest entry strictly above `path`, with its path.
    pub(crate) fn entry_above<'a>(&self, path: &'a Path) -> Option<(&'a Path, &Entry)> {
        self.deciding_entry(path.parent()?)
    }

    /// The entries at `top` and beneath it.
    pub(crate) fn entries_under(&self, top: &Path) -> impl Iterator<Item = (&PathBuf, &Entry)> {
        self.entries.range(top.to_owned()..).take_while(move |(path, _)| path.starts_with(top))
    }

    /// Whether the directory that holds `path` is one of the host's own, shown by a grant.
    pub(crate) fn is_inside_grant(&self, path: &Path) -> bool {
        matches!(self.entry_above(path), Some((_, Entry::Host { .. })))
    }

    /// The host's path of what a grant shows at `path`. It is `path` itself, except in a private copy.
    pub(crate) fn source_of(&self, path: &Path) -> PathBuf {
        for ancestor in path.ancestors() {
            if let Some(source) = self.private_copies.get(ancestor)
                && let Ok(rest) = path.strip_prefix(ancestor)
            {
                return source.components().chain(rest.components()).collect();
            }
        }
        path.to_owned()
    }

    /// The access that the sandbox has to the host's own `path`, if it sees it at all.
    pub(crate) fn access(&self, path: &Path) -> Option<Access> {
        match self.deciding_entry(path) {
            Some((_, Entry::Host { access, .. })) => Some(*access),
            _ => None,
        }
    }
}

/// Whether every sandbox builds `real_path` for itself. Other devices under `/dev` can be granted.
pub(crate) fn is_reserved(real_path: &Path) -> bool {
    RESERVED_TREES.iter().any(|tree| real_path.starts_with(tree))
        || RESERVED_PATHS.iter().any(|path| real_path == Path::new(path))
}
