//! Finds the session that a `diff` or an `undo` is about, and what it changed.

use records::Refusal;

use crate::attribution::{self, Attributed, Isolation, OutOfReach};
use crate::change_set::ChangeSet;
use crate::diff::{Diff, Summary};
use crate::entry::Changes;
use crate::history::{History, Sessions};
use crate::locked::LockedStore;
use crate::manifest::Manifest;
use crate::plan::note;
use crate::scan::{Previous, Purpose};
use crate::selection::{PathFilter, Selection, find_session, no_session_with_checkpoint};
use crate::session::{Action, Saved, Session};

impl History {
    /// What a session has changed. For one that is running, that is what it has changed so far.
    pub fn diff(
        &self,
        selection: &Selection,
        isolation: &Isolation,
    ) -> Result<(Session, Diff), Refusal> {
        let mut store = self.lock()?;
        let sessions = self.sessions()?;
        let session = self.choose(&sessions, selection, &store)?;
        let set = self.changes_of(&session, &sessions, isolation, &mut store)?;
        let summary = Summary::of(&set, &self.filter_for(&session, selection)?, &store.objects)?;

        let by_user = "You changed these yourself meanwhile";
        let notes = Vec::from_iter(note(by_user, &set.by_user));
        Ok((session, Diff { summary, notes, objects: store.objects }))
    }

    pub(super) fn filter_for(
        &self,
        session: &Session,
        selection: &Selection,
    ) -> Result<PathFilter, Refusal> {
        let repository = session.checkpoint.as_ref().and_then(|saved| saved.repository.as_ref());
        PathFilter::new(&self.root, repository.map(|path| path.0.as_path()), &selection.paths)
    }

    /// The session that `selection` names, or else the last to end of those with a checkpoint.
    pub(super) fn choose(
        &self,
        sessions: &Sessions,
        selection: &Selection,
        store: &LockedStore,
    ) -> Result<Session, Refusal> {
        let mut all: Vec<&Session> = sessions.past.iter().chain(&sessions.running).collect();
        if let Some(typed) = &selection.session {
            return find_session(all.into_iter(), typed).cloned();
        }
        all.retain(|session| session.has_checkpoint());
        // Sessions overlap, and the user means the one that they have just seen end.
        let is_running_in_project = |session: &Session| {
            session.draft.is_none()
                && sessions.running.iter().any(|running| running.id == session.id)
        };
        all.sort_by_key(|session| {
            (is_running_in_project(session), session.ended.unwrap_or(session.started))
        });
        while let Some(session) = all.pop() {
            if !self.is_undo_of_other_paths(session, selection, store)? {
                return Ok(session.clone());
            }
        }
        Err(no_session_with_checkpoint(&self.root))
    }

    /// Someone who undoes one file and then another means the same session both times.
    fn is_undo_of_other_paths(
        &self,
        session: &Session,
        selection: &Selection,
        store: &LockedStore,
    ) -> Result<bool, Refusal> {
        let Some(digest) = session.change_set() else { return Ok(false) };
        let is_finished_undo =
            matches!(session.action, Action::Undo(_)) && !session.is_unfinished();
        if selection.paths.is_empty() || !is_finished_undo {
            return Ok(false);
        }
        let filter = self.filter_for(session, selection)?;
        let set: ChangeSet = store.objects.read_value(digest)?;
        Ok(!set.changes.keys().any(|path| filter.selects(path)))
    }

    /// What `session` has changed, less what the user applied from drafts meanwhile.
    pub(super) fn changes_of(
        &self,
        session: &Session,
        sessions: &Sessions,
        isolation: &Isolation,
        store: &mut LockedStore,
    ) -> Result<ChangeSet, Refusal> {
        let mut set = self.changes_during(session, isolation, store)?;
        for digest in sessions.applies_during(session).filter_map(Session::change_set) {
            let applied: ChangeSet = store.objects.read_value(digest)?;
            set.by_user.extend(attribution::subtract(&mut set.changes, &applied.changes));
        }
        Ok(set)
    }

    fn changes_during(
        &self,
        session: &Session,
        isolation: &Isolation,
        store: &mut LockedStore,
    ) -> Result<ChangeSet, Refusal> {
        let checkpoint =
            session.checkpoint.as_ref().ok_or_else(|| no_session_with_checkpoint(&self.root))?;
        let manifest = match checkpoint.saved {
            Saved::Changes(digest) => return store.objects.read_value(digest),
            Saved::Manifest(digest) => store.objects.read_value::<Manifest>(digest)?,
        };
        let before = Previous::from(manifest);
        let now = store
            .scan_from(&self.subject_of(session)?, &before, Purpose::Compare, &|_| {})?
            .manifest;
        let so_far = before.manifest.changes_to(&now, &store.objects)?;
        let out_of_reach = OutOfReach::new(&self.root, isolation, &checkpoint.read_only);
        let Attributed { changes, by_user } =
            attribution::attribute(&so_far, &Changes::new(), &out_of_reach);
        Ok(ChangeSet {
            by_user,
            ..ChangeSet::between(&before.manifest, &now, changes, &store.objects)?
        })
    }
}
