//! Decides which of the changes to a tree were a session's.
//!
//! The user and the agent write under one uid, so most changes could be either's. Those count as
//! the session's, and `undo` shows them and asks. These are known to be the user's: what changed where
//! no sandbox could write, what changed after the last sandbox had died, what the user has claimed in
//! a review, and what their `draft apply` wrote.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use records::{Digest, Refusal};
use store::{Contents, StoredPath, Time};

use crate::entry::{Change, Changes, Entry, Node, is_same};
use crate::objects::Objects;
use crate::path::{Subtrees, TreePath};

/// Where a session's sandboxes could not write the host's files. The paths are real ones.
#[derive(Debug, Default, Clone)]
pub struct Isolation {
    /// Files and directories that were read-only, hidden, or replaced by a private copy.
    pub out_of_reach: Vec<PathBuf>,
    /// The paths beneath those that the session has changed all the same: what a private copy
    /// shares with the host, and what Airlock has taken from one to the host.
    pub exceptions: Vec<PathBuf>,
    /// The watched files that the user has kept in a review, each with its [`Contents::digest`].
    pub kept_files: Vec<(PathBuf, Digest)>,
}

/// An [`Isolation`] that is ready to be asked.
#[derive(Debug, Default)]
pub(crate) struct OutOfReach {
    tops: Subtrees,
    exceptions: Subtrees,
}

impl OutOfReach {
    pub(crate) fn new(root: &Path, isolation: &Isolation, read_only: &[StoredPath]) -> Self {
        let name = |path: &PathBuf| TreePath::in_project(root, path);
        let read_only = read_only.iter().map(|path| TreePath::new(&path.0));
        Self {
            tops: isolation.out_of_reach.iter().map(name).chain(read_only).collect(),
            exceptions: isolation.exceptions.iter().map(name).collect(),
        }
    }

    pub(crate) fn covers(&self, path: &TreePath) -> bool {
        self.tops.covers(path) && !self.exceptions.covers(path) && !self.exceptions.has_any_in(path)
    }
}

/// Takes out of `changes` what was written after `ended`, as far as that shows.
pub(crate) fn forget_later_writes(changes: &mut Changes, ended: Time) {
    let is_later = |entry: &Entry| entry.stamp.changed() > ended;
    let mut added_later = Vec::new();
    for (path, change) in changes.iter_mut() {
        if !change.after.as_ref().is_some_and(is_later) {
            continue;
        }
        if change.before.is_none() {
            added_later.push(path.clone());
        }
        // What the session left there is unknown. No file matches an entry with neither contents nor
        // a stamp, so an undo reports a conflict.
        change.after = Some(Entry::new(Node::File { mode: 0, contents: None }));
    }
    for path in added_later {
        for path in path.parents().chain([path.clone()]) {
            if changes.get(&path).is_some_and(|change| change.before.is_none()) {
                changes.remove(&path);
            }
        }
    }
}

/// The paths at which `changes` end in bytes that the user claimed while the session ran.
pub(crate) fn claimed_by_user(
    changes: &Changes,
    root: &Path,
    isolation: &Isolation,
    objects: &Objects,
) -> Result<Vec<StoredPath>, Refusal> {
    let mut claimed = Vec::new();
    for (path, kept) in &isolation.kept_files {
        let path = TreePath::in_project(root, path);
        if let Some(Change { after: Some(after), .. }) = changes.get(&path)
            && let Node::File { mode, contents: Some(digest) } = after.node
            && Contents::file(mode, objects.read(digest)?).digest() == *kept
        {
            claimed.push(path.into());
        }
    }
    Ok(claimed)
}

/// Takes the user's changes `theirs` out of `changes`, which cover the same time and more. Returns
/// the paths at which nothing is left.
pub(crate) fn subtract(changes: &mut Changes, theirs: &Changes) -> Vec<TreePath> {
    let mut only_theirs = Vec::new();
    for (path, their_change) in theirs {
        let Some(change) = changes.get_mut(path) else { continue };
        if is_same(change.before.as_ref(), their_change.before.as_ref()) {
            // Theirs came first, so an undo goes back only as far as that.
            change.before.clone_from(&their_change.after);
        } else {
            // Theirs came on top, and is later work.
            change.after.clone_from(&their_change.before);
        }
        if change.is_empty() {
            changes.remove(path);
            only_theirs.push(path.clone());
        }
    }
    only_theirs
}

/// A session's changes, and the paths that the user changed meanwhile.
#[derive(Debug, Default)]
pub(crate) struct Attributed {
    pub(crate) changes: Changes,
    pub(crate) by_user: Vec<TreePath>,
}

/// `while_running` is what changed until the last sandbox died. `by_guard` is what changed from then
/// until the guard was done: it takes the agent's changes from private copies to the host, and takes
/// others off the host. It may wait for the user meanwhile, who may go on editing.
pub(crate) fn attribute(
    while_running: &Changes,
    by_guard: &Changes,
    out_of_reach: &OutOfReach,
) -> Attributed {
    let mut attributed = Attributed::default();
    let paths: BTreeSet<&TreePath> = while_running.keys().chain(by_guard.keys()).collect();
    for path in paths {
        let first = while_running.get(path);
        let second = by_guard.get(path);
        if let (Some(first), Some(second)) = (first, second)
            && is_same(first.before.as_ref(), second.after.as_ref())
        {
            continue;
        }

        let change = match (first, second) {
            _ if out_of_reach.covers(path) => {
                if first.is_some() {
                    attributed.by_user.push(path.clone());
                }
                second.cloned()
            }
            // The guard leaves a part of such a change: the harmless keys of a git config, say.
            (Some(first), Some(second)) if path.is_gits() || out_of_reach.tops.covers(path) => {
                Some(Change::new(first.before.as_ref(), second.after.as_ref()))
            }
            (None, Some(second)) if out_of_reach.tops.covers(path) => Some(second.clone()),
            (first, _) => first.cloned(),
        };
        attributed.changes.extend(change.map(|change| (path.clone(), change)));
    }
    attributed
}
