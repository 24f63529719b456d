//! What was at one path, and how that differs between two moments. It does no I/O.
//!
//! These types are stored with `postcard`, so the order of their fields and variants is part of the
//! format.

use std::collections::BTreeMap;

use records::Digest;
use serde::{Deserialize, Serialize};
use store::{FileStamp, Time};

use crate::path::TreePath;

pub(crate) const OWNER_READ: u32 = 0o400;
pub(crate) const OWNER_ALL: u32 = 0o700;
/// The modes of what Airlock makes with no earlier version to take one from.
pub(crate) const NEW_FILE_MODE: u32 = 0o644;
pub(crate) const NEW_DIRECTORY_MODE: u32 = 0o755;

/// All that a tree, or a part of one, held at one moment.
pub(crate) type Files = BTreeMap<TreePath, Entry>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Node {
    Directory {
        mode: u32,
    },
    /// A directory of which nothing is known but that it was there.
    LeftOut(LeftOut),
    /// `contents` names its bytes in the store. It is `None` if they were not saved.
    File {
        mode: u32,
        contents: Option<Digest>,
    },
    Link {
        target: Vec<u8>,
    },
    Fifo {
        mode: u32,
    },
    /// A socket or a device. It can be removed, and not made again.
    Special,
}

/// Why a directory is not in a checkpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum LeftOut {
    /// It holds installed packages.
    Packages,
    /// It has a `CACHEDIR.TAG`.
    Cache,
    /// It is closed, and belongs to another user.
    Unreadable,
    /// It is too deep, or the tree has too many files.
    PastLimit,
    /// It is a worktree that lies inside the project's repository, outside the project.
    OtherCheckout,
    /// It holds git's objects, which a draft borrows from the project.
    GitObjects,
}

/// A node, and what shows without reading it whether it has changed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) node: Node,
    pub(crate) stamp: FileStamp,
    pub(crate) modified: Time,
    /// Whether it was old enough that any later write must change its stamp.
    pub(crate) is_stable: bool,
    /// It is put back with the rest, and a change to it alone is no change.
    pub(crate) owner: Option<Owner>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Owner {
    pub(crate) user: u32,
    pub(crate) group: u32,
}

impl Owner {
    pub(crate) fn of(stat: &rustix::fs::Stat) -> Self {
        Self { user: stat.st_uid, group: stat.st_gid }
    }
}

impl Entry {
    /// An entry that was not read from a disk. No file has its stamp.
    pub(crate) fn new(node: Node) -> Self {
        Self {
            node,
            stamp: FileStamp::default(),
            modified: Time::default(),
            is_stable: false,
            owner: None,
        }
    }

    pub(crate) fn file(mode: u32, bytes: &[u8]) -> Self {
        Self::new(Node::File { mode, contents: Some(Digest::of(bytes)) })
    }

    pub(crate) fn contents(&self) -> Option<Digest> {
        match self.node {
            Node::File { contents, .. } => contents,
            _ => None,
        }
    }

    pub(crate) fn mode(&self) -> Option<u32> {
        match self.node {
            Node::Directory { mode } | Node::File { mode, .. } | Node::Fifo { mode } => Some(mode),
            _ => None,
        }
    }

    /// Whether it is a directory whose contents are known.
    pub(crate) fn is_directory(&self) -> bool {
        matches!(self.node, Node::Directory { .. })
    }

    pub(crate) fn is_left_out(&self) -> bool {
        matches!(self.node, Node::LeftOut(_))
    }

    /// Whether the store lacks its contents, so that removing it would lose them.
    pub(crate) fn is_unsaved(&self) -> bool {
        matches!(self.node, Node::LeftOut(_) | Node::File { contents: None, .. })
    }

    /// Whether the two have the same type and contents, whatever their modes.
    pub(crate) fn has_same_contents(&self, other: &Self) -> bool {
        match (&self.node, &other.node) {
            (
                Node::File { contents: Some(ours), .. },
                Node::File { contents: Some(theirs), .. },
            ) => ours == theirs,
            (Node::File { .. }, Node::File { .. }) => self.stamp == other.stamp,
            (Node::Link { target: ours }, Node::Link { target: theirs }) => ours == theirs,
            (ours, theirs) => std::mem::discriminant(ours) == std::mem::discriminant(theirs),
        }
    }
}

/// Whether two versions of a path, either of which may be absent, have the same contents and mode.
pub(crate) fn is_same(one: Option<&Entry>, other: Option<&Entry>) -> bool {
    match (one, other) {
        (Some(one), Some(other)) => one.has_same_contents(other) && one.mode() == other.mode(),
        (None, None) => true,
        _ => false,
    }
}

/// Like [`is_same`], and `now` may have been opened to its owner since. The guard does that to what
/// an agent has closed, and so does a user who wants to see the damage.
pub(crate) fn is_same_or_reopened(now: Option<&Entry>, earlier: Option<&Entry>) -> bool {
    let Some(earlier) = earlier else { return now.is_none() };
    let Some(now) = now else { return false };
    let rights = if now.is_directory() { OWNER_ALL } else { OWNER_READ };
    let now_mode = now.mode().unwrap_or_default();
    let earlier_mode = earlier.mode().unwrap_or_default();
    now.has_same_contents(earlier)
        && now_mode & earlier_mode == earlier_mode
        && now_mode | rights == earlier_mode | rights
}

/// How one path has changed, or is to be changed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Change {
    pub(crate) before: Option<Entry>,
    pub(crate) after: Option<Entry>,
}

pub(crate) type Changes = BTreeMap<TreePath, Change>;

impl Change {
    pub(crate) fn new(before: Option<&Entry>, after: Option<&Entry>) -> Self {
        Self { before: before.cloned(), after: after.cloned() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        is_same(self.before.as_ref(), self.after.as_ref())
    }

    pub(crate) fn was_directory(&self) -> bool {
        self.before.as_ref().is_some_and(Entry::is_directory)
    }

    pub(crate) fn becomes_directory(&self) -> bool {
        self.after.as_ref().is_some_and(Entry::is_directory)
    }

    /// Whether a directory takes the place of something else, or the other way round.
    pub(crate) fn swaps_type(&self) -> bool {
        self.before.is_some()
            && self.after.is_some()
            && self.was_directory() != self.becomes_directory()
    }

    /// Each version that it has.
    pub(crate) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.before.iter().chain(&self.after)
    }
}

/// Each path at which the two differ.
pub(crate) fn compare(before: &Files, after: &Files) -> Changes {
    let mut changes = Changes::new();
    for (path, old) in before {
        let new = after.get(path);
        if !is_same(Some(old), new) {
            changes.insert(path.clone(), Change::new(Some(old), new));
        }
    }
    for (path, new) in after {
        if !before.contains_key(path) {
            changes.insert(path.clone(), Change::new(None, Some(new)));
        }
    }
    changes
}

/// Puts `entry` at `path`, or removes what is there.
pub(crate) fn set(files: &mut Files, path: &TreePath, entry: Option<&Entry>) {
    match entry {
        Some(entry) => files.insert(path.clone(), entry.clone()),
        None => files.remove(path),
    };
}

/// Where `changes` have moved what was at `path`, whose contents are not in the store. A file is
/// known by its size and time, and a directory by its name.
pub(crate) fn new_place_of_unsaved<'a>(
    changes: &'a Changes,
    path: &TreePath,
) -> Option<&'a TreePath> {
    let old = changes.get(path)?.before.as_ref()?;
    for (new_path, change) in changes {
        let Change { before: None, after: Some(new) } = change else { continue };
        let is_like_old = if old.is_left_out() {
            new.is_left_out() && new_path.name() == path.name()
        } else {
            new.is_unsaved() && new.stamp.size() == old.stamp.size() && new.modified == old.modified
        };
        if is_like_old {
            return Some(new_path);
        }
    }
    None
}
