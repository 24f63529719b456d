//! Finds what a draft has changed since its base.

use std::collections::BTreeSet;

use records::{Digest, Refusal};
use snapshot::ShowProgress;

use super::record::DraftRecord;
use crate::change_set::ChangeSet;
use crate::entry::{self, Change, Changes, Entry, Files, Node};
use crate::history::History;
use crate::locked::{LockedStore, Subject};
use crate::manifest::Manifest;
use crate::names::SessionId;
use crate::path::{Subtrees, TreePath};
use crate::plan::note;
use crate::scan::{Previous, Purpose};
use crate::session::{Action, Session};

/// A draft, beside what it started from.
#[derive(Debug)]
pub(super) struct DraftChanges {
    pub(super) subject: Subject,
    /// The project when the draft was made, with all that has been applied since.
    pub(super) base: Files,
    pub(super) files: Files,
    /// The changes to the work tree that can be applied.
    pub(super) changes: Changes,
    /// What the user should know of those that cannot.
    pub(super) notes: Vec<String>,
}

impl History {
    pub(super) fn draft_changes(
        &self,
        record: &DraftRecord,
        store: &mut LockedStore,
        show_progress: ShowProgress<'_>,
    ) -> Result<DraftChanges, Refusal> {
        let subject = self
            .subject(Some(&record.name), record.repository.as_ref().map(|path| path.0.as_path()))?;
        let manifest: Manifest = store.objects.read_value(record.base)?;
        let mut base = manifest.files(&store.objects)?;
        let sessions = self.finished_with_checkpoint()?;
        for applied in &record.applied {
            if !applied.session.as_ref().is_some_and(|id| is_undone(id, &sessions)) {
                for (path, change) in
                    store.objects.read_value::<ChangeSet>(applied.changes)?.changes
                {
                    entry::set(&mut base, &path, change.after.as_ref());
                }
            }
        }

        let previous = store.latest(&subject).unwrap_or_else(|| Previous::from(manifest));
        let scan = store.scan_from(&subject, &previous, Purpose::Compare, show_progress)?;
        let files = scan.manifest.files(&store.objects)?;
        let (changes, notes) = applicable(entry::compare(&base, &files), record, [&base, &files]);
        Ok(DraftChanges { subject, base, files, changes, notes })
    }
}

/// Whether an undo has taken the session back, and has not been undone in its turn.
fn is_undone(id: &SessionId, sessions: &[Session]) -> bool {
    let mut is_undone = false;
    let mut latest = id;
    // They are in the order of their starts, so each undo comes after what it undoes.
    for session in sessions {
        match &session.action {
            Action::Undo(target) if target == id => is_undone = true,
            Action::Undo(target) if target == latest => is_undone = !is_undone,
            _ => continue,
        }
        latest = &session.id;
    }
    is_undone
}

/// Those of `all` that may reach the project, and notes on the rest. It does no I/O.
fn applicable(
    all: Changes,
    record: &DraftRecord,
    [base, files]: [&Files; 2],
) -> (Changes, Vec<String>) {
    let withheld: Subtrees = record.withheld.iter().map(|path| TreePath::new(&path.0)).collect();
    let left_out_in = |files: &Files| -> Vec<TreePath> {
        files
            .iter()
            .filter(|(_, entry)| entry.is_left_out())
            .map(|(path, _)| path.clone())
            .collect()
    };
    let left_out: Subtrees = left_out_in(base).into_iter().chain(left_out_in(files)).collect();

    let mut changes = Changes::new();
    let mut new_repositories = BTreeSet::new();
    let mut too_large = Vec::new();
    for (path, change) in all {
        if path.is_gits() {
            if is_lfs_object(&path, &change) {
                changes.insert(path, change);
            } else if path.name() == b".git" && change.before.is_none() {
                new_repositories.insert(path);
            }
        } else if path.is_root()
            || withheld.covers(&path)
            || left_out.covers(&path)
            || is_copy_of_unsaved(&change)
        {
            continue;
        } else if change.after.as_ref().is_some_and(Entry::is_unsaved) {
            too_large.push(path);
        } else if !change
            .after
            .as_ref()
            .is_some_and(|entry| matches!(entry.node, Node::Fifo { .. } | Node::Special))
        {
            changes.insert(path, change);
        }
    }

    let notes = [
        note("These are too large to apply, and stay in the draft", &too_large),
        note(
            "The draft has new repositories, whose files arrive and whose history does not",
            &new_repositories,
        ),
    ];
    (changes, notes.into_iter().flatten().collect())
}

/// Whether a file that was too large for the base is still the copy that the draft was given.
fn is_copy_of_unsaved(change: &Change) -> bool {
    let Change { before: Some(before), after: Some(after) } = change else { return false };
    before.is_unsaved()
        && before.stamp.size() == after.stamp.size()
        && before.modified == after.modified
}

/// Whether this is a new file of git-lfs. Such a file is named by its SHA-256, which checks it.
fn is_lfs_object(path: &TreePath, change: &Change) -> bool {
    let Some(digest) = change.after.as_ref().and_then(Entry::contents) else { return false };
    change.before.is_none() && path.as_path().ends_with(lfs_path(digest))
}

fn lfs_path(digest: Digest) -> String {
    let hex = digest.to_string();
    let second_pair: String = hex.chars().skip(2).take(2).collect();
    format!("lfs/objects/{hex:.2}/{second_pair}/{hex}")
}
