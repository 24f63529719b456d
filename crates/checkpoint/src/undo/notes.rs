//! What the user should know before they agree to an undo.

use std::collections::BTreeSet;

use records::{Refusal, escape_bytes};

use super::files::UndoPlan;
use crate::change_set::ChangeSet;
use crate::entry::{Change, Entry, new_place_of_unsaved};
use crate::git::{read_small_file, ref_changes};
use crate::history::Sessions;
use crate::objects::Objects;
use crate::path::TreePath;
use crate::plan::{MAX_NAMED, note};
use crate::selection::PathFilter;
use crate::session::{Action, Session};

/// An undo that has been planned.
pub(super) struct Notes<'a> {
    pub(super) session: &'a Session,
    pub(super) sessions: &'a Sessions,
    pub(super) set: &'a ChangeSet,
    pub(super) filter: &'a PathFilter,
    pub(super) undo: &'a UndoPlan,
    pub(super) objects: &'a Objects,
}

impl Notes<'_> {
    /// Each is a sentence, escaped.
    pub(super) fn write(&self) -> Result<Vec<String>, Refusal> {
        let mut notes = self.on_unsaved_paths();
        notes
            .extend(note("These changed meanwhile by your own doing, and stay", &self.undo.theirs));
        notes.extend(self.on_refs_that_stay()?);

        let session = self.session;
        if self.undo.plan.steps.is_empty() || session.action != Action::Run {
            return Ok(notes);
        }
        if !self.filter.selects_all() {
            notes.push(format!(
                "To undo the rest of it later, name it: `airlock undo {}`",
                session.id
            ));
        }
        if session.draft.is_some() {
            return Ok(notes);
        }
        for other in &self.sessions.past {
            if other.action == Action::Run && other.overlaps(session) {
                notes.push(format!(
                    "The session {} ran at the same time, so some changes may be its own.",
                    other.label()
                ));
            }
        }
        notes.extend(self.on_git_commands()?);
        notes.push(if session.is_end_known {
            "Whatever you changed yourself during the session is undone too, because nothing shows who wrote it.".into()
        } else {
            "The session was killed at an unknown time, so what you have changed since it began is undone too.".into()
        });
        Ok(notes)
    }

    fn on_unsaved_paths(&self) -> Vec<String> {
        let mut unsaved = self.undo.unsaved.clone();
        if let Some(checkpoint) = &self.session.checkpoint {
            unsaved.extend(checkpoint.left_out.iter().map(|path| TreePath::new(&path.0)));
        }
        let mut moved = BTreeSet::new();
        let mut deleted = Vec::new();
        let mut overwritten = Vec::new();
        let mut others = Vec::new();
        for path in &unsaved {
            match self.set.changes.get(path) {
                Some(Change { before: Some(_), after: None }) => {
                    match new_place_of_unsaved(&self.set.changes, path) {
                        Some(new_place) => moved.extend([new_place]),
                        None => deleted.push(path),
                    }
                }
                Some(Change { before: Some(before), .. }) if before.is_unsaved() => {
                    overwritten.push(path)
                }
                _ => others.push(path),
            }
        }
        others.retain(|path| !moved.contains(path));
        let notes = [
            note("No checkpoint has these, which were moved, so move them back yourself", moved),
            note(
                "These were deleted, and no checkpoint has them, so they must be made again",
                deleted,
            ),
            note(
                "These were changed, and no checkpoint has them, so they cannot be put back",
                overwritten,
            ),
            note("No checkpoint has these, so they stay as they are", others),
        ];
        notes.into_iter().flatten().collect()
    }

    /// The files may go back without such a ref, so the user needs its earlier commit.
    fn on_refs_that_stay(&self) -> Result<Vec<String>, Refusal> {
        let mut notes = Vec::new();
        if self.undo.plan.conflicts.is_empty() {
            return Ok(notes);
        }
        let set = self.set;
        for change in
            ref_changes(&set.repositories, &set.git_before(), &set.git_after, self.objects)?
        {
            let path = TreePath::new(change.repository.join(&change.name));
            if let Some(before) = &change.before
                && self.undo.plan.conflicts.contains(&path)
            {
                notes.push(format!("Before the session, {path} was {}.", records::escape(before)));
            }
        }
        Ok(notes)
    }

    /// The user recognises a commit or a pull of their own by its line in the reflog.
    fn on_git_commands(&self) -> Result<Option<String>, Refusal> {
        let mut commands = Vec::new();
        for (path, step) in &self.undo.plan.steps {
            if !path.is_gits() || !path.as_path().ends_with("logs/HEAD") {
                continue;
            }
            let read = |entry: &Option<Entry>| read_small_file(entry.as_ref(), self.objects);
            let log = read(&step.before)?;
            let added = log.strip_prefix(read(&step.after)?.as_slice()).unwrap_or_default();
            for line in added.split(|&byte| byte == b'\n') {
                commands.extend(line.splitn(2, |&byte| byte == b'\t').nth(1).map(escape_bytes));
            }
        }
        if commands.is_empty() {
            return Ok(None);
        }
        let more = commands.len().saturating_sub(MAX_NAMED);
        commands.truncate(MAX_NAMED);
        if more > 0 {
            commands.push(format!("and {more} more"));
        }
        Ok(Some(format!(
            "This takes back what git did meanwhile, whoever ran it: {}",
            commands.join("; ")
        )))
    }
}
