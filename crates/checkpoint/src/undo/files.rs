//! Decides, path by path, what an undo puts back. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use crate::entry::{Change, Changes, Entry, Files, Node, is_same, is_same_or_reopened};
use crate::path::TreePath;
use crate::plan::Plan;
use crate::selection::PathFilter;

/// What is to become of one path that a session has changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ruling {
    /// It gets back what it had before the session.
    Restore,
    /// It stays, and that is not worth a word.
    Leave,
    /// It stays, because it has changed since.
    Conflict,
    /// It stays, because the change was the user's.
    Theirs,
    /// It stays, because the store lacks one of its versions.
    Unsaved,
}

/// An undo's plan, and what it leaves for reasons other than a conflict.
#[derive(Debug, Default)]
pub(super) struct UndoPlan {
    pub(super) plan: Plan,
    pub(super) theirs: BTreeSet<TreePath>,
    pub(super) unsaved: BTreeSet<TreePath>,
}

impl UndoPlan {
    /// Adds the `changes` that `filter` selects. `rulings` has those that are decided already.
    pub(super) fn add_changes(
        &mut self,
        changes: &Changes,
        rulings: &BTreeMap<TreePath, Ruling>,
        filter: &PathFilter,
        now: &Files,
    ) {
        for (path, change) in changes {
            // A named file needs the directories above it.
            let is_needed = change.was_directory() && !change.becomes_directory();
            if !(filter.selects(path) || (is_needed && filter.leads_through(path))) {
                continue;
            }
            match rulings.get(path).copied().unwrap_or_else(|| rule(change, now.get(path))) {
                Ruling::Restore => self.plan.set(now, path, change.before.as_ref()),
                Ruling::Leave => {}
                Ruling::Conflict => {
                    self.plan.conflicts.insert(path.clone());
                }
                Ruling::Theirs => {
                    self.theirs.insert(path.clone());
                }
                Ruling::Unsaved => {
                    self.unsaved.insert(path.clone());
                }
            }
        }
    }
}

/// The ruling on a path that is judged by itself. `now` is what is there.
pub(super) fn rule(change: &Change, now: Option<&Entry>) -> Ruling {
    let before = change.before.as_ref();
    if is_same(now, before) {
        return Ruling::Leave;
    }
    if before.is_some_and(Entry::is_unsaved) {
        return Ruling::Unsaved;
    }

    // An undo that was killed may have got half way: it has removed what the session put there, or
    // made the directory and not yet given it its mode.
    let is_half_done = match now {
        None => change.swaps_type(),
        Some(now) => now.is_directory() && change.was_directory() && !change.becomes_directory(),
    };
    if !is_half_done && !is_same_or_reopened(now, change.after.as_ref()) {
        return Ruling::Conflict;
    }
    match (before.map(|entry| &entry.node), now) {
        // Only the program that listens can make a socket.
        (Some(Node::Special), _) => Ruling::Leave,
        (None, Some(now)) if now.is_unsaved() => Ruling::Unsaved,
        (Some(Node::Directory { .. }), Some(now)) if now.is_left_out() => Ruling::Unsaved,
        _ => Ruling::Restore,
    }
}
