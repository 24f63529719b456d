//! `airlock diff` and `airlock undo`.
//!
//! An undo compares three versions of each path that the session changed: before it, after it, and
//! now. Only a path that is still as the session left it is put back.

mod choose;
mod files;
mod links;
mod notes;
mod objects;
mod repository;
mod worktrees;

use std::collections::{BTreeMap, BTreeSet};

use records::{Code, Refusal};
use snapshot::ShowProgress;

use self::files::UndoPlan;
use self::notes::Notes;
use self::repository::RepositoryUndo;
use crate::attribution::Isolation;
use crate::change_set::ChangeSet;
use crate::diff::{ChangeKind, Summary};
use crate::entry::Files;
use crate::history::History;
use crate::locked::{LockedStore, Subject};
use crate::manifest::Manifest;
use crate::path::TreePath;
use crate::perform::{Job, changed_while_asking};
use crate::plan::list_paths;
use crate::proposal::{Outcome, Proposal};
use crate::scan::Purpose;
use crate::screen::{Held, Screen, Screening};
use crate::selection::{PathFilter, Selection, find_session};
use crate::session::{Action, Session};
use crate::voucher::VouchedScreen;

/// What an undo needs from its caller.
pub struct UndoRequest<'a> {
    /// Which session, and which of its paths.
    pub selection: &'a Selection,
    /// Called only if what goes back may be, or lead to, an agent's unreviewed files.
    pub open_screen: &'a dyn Fn() -> Result<Box<dyn Screen>, Refusal>,
    /// Shows how far a scan has come.
    pub show_progress: ShowProgress<'a>,
}

/// An undo that is planned, with all that it was planned from.
struct Prepared {
    session: Session,
    subject: Subject,
    set: ChangeSet,
    manifest: Manifest,
    now: Files,
    held: Held,
    screen: Option<VouchedScreen>,
    proposal: Proposal,
}

/// What a session has changed, and the tree in which that is to be undone.
struct Target<'a> {
    set: &'a ChangeSet,
    now: &'a Files,
    filter: &'a PathFilter,
    subject: &'a Subject,
}

impl History {
    /// What [`undo`](Self::undo) would do. It changes nothing in the project.
    pub fn plan_undo(&self, request: &UndoRequest<'_>) -> Result<Proposal, Refusal> {
        Ok(self.prepare_undo(request, &mut self.lock()?)?.proposal)
    }

    /// Puts back what a session changed. It refuses if that would no longer be what was `agreed`.
    pub fn undo(&self, request: &UndoRequest<'_>, agreed: &Proposal) -> Result<Outcome, Refusal> {
        let mut store = self.lock()?;
        let Prepared { session, subject, set, manifest, now, held, screen, proposal } =
            self.prepare_undo(request, &mut store)?;
        if !proposal.plan.has_same_effect(&agreed.plan) {
            return Err(changed_while_asking(Code::UndoConflict));
        }
        if let Some(screen) = screen {
            screen.set_aside(&held.for_review)?;
        }

        let job = Job {
            action: Action::Undo(session.id),
            draft: session.draft,
            subject: &subject,
            now: &now,
            manifest: &manifest,
            branches: Vec::new(),
            repositories: &set.repositories,
            plan: &proposal.plan,
        };
        let performed = self.perform(&mut store, &job)?;
        let conflicts = proposal.plan.conflicts.iter().chain(&performed.changed_meanwhile);
        let failure = performed.failure.or(conflict_refusal(conflicts.collect()));
        Ok(Outcome { session: performed.session, notes: performed.notes, failure })
    }

    fn prepare_undo(
        &self,
        request: &UndoRequest<'_>,
        store: &mut LockedStore,
    ) -> Result<Prepared, Refusal> {
        let _span = tracing::debug_span!("plan an undo").entered();
        let sessions = self.sessions()?;
        let mut session = self.choose(&sessions, request.selection, store)?;
        // An undo that was killed is finished, and not itself undone, unless it is named.
        if let (None, Action::Undo(target)) = (&request.selection.session, &session.action)
            && session.is_unfinished()
        {
            session = find_session(sessions.past.iter(), target.as_str())?.clone();
        }
        self.refuse_while_running(session.draft.as_ref(), Code::UndoConflict)?;

        let filter = self.filter_for(&session, request.selection)?;
        let set = self.changes_of(&session, &sessions, &Isolation::default(), store)?;
        let subject = self.subject_of(&session)?;
        let manifest = store.scan(&subject, Purpose::Compare, request.show_progress)?.manifest;
        let now = manifest.files(&store.objects)?;
        let target = Target { set: &set, now: &now, filter: &filter, subject: &subject };
        let mut undo = self.decide(&target, &sessions.branches_applied_during(&session), store)?;
        store.objects.write(|writer| undo.plan.store_new_objects(writer))?;

        let mut held = Held::default();
        let mut screen = None;
        let vouchers = session.checkpoint.as_ref().map_or(&[][..], |saved| &saved.vouchers);
        let mut links = BTreeSet::new();
        if let (None, Some(ended)) = (&session.draft, session.checked.or(session.ended)) {
            links = links::leading_to_later_work(&undo.plan, &now, &subject.location, ended);
        }
        if !vouchers.is_empty() || !links.is_empty() {
            let inner = (request.open_screen)()?;
            let screen = screen.insert(VouchedScreen::new(inner, &self.root, vouchers, links));
            let screening =
                Screening { screen, location: &subject.location, objects: &store.objects };
            held =
                Held::take_from(&mut undo.plan, &now, &screening, |_, step| step.after.is_none())?;
        }

        let notes = Notes {
            session: &session,
            sessions: &sessions,
            set: &set,
            filter: &filter,
            undo: &undo,
            objects: &store.objects,
        };
        let mut notes = notes.write()?;
        notes.extend(held.notes());
        let planned = ChangeSet::planned(&now, undo.plan.steps.clone(), &set.repositories);
        let summary = Summary::of(&planned, &PathFilter::default(), &store.objects)?;
        let proposal = Proposal {
            subject: format!("the session {}", session.label()),
            files: summary.file_lines(undo_verb),
            git: summary.git_lines(),
            notes,
            conflict: conflict_refusal(undo.plan.conflicts.iter().collect()),
            has_other_work: !held.for_review.is_empty(),
            plan: undo.plan,
        };
        Ok(Prepared { session, subject, set, manifest, now, held, screen, proposal })
    }

    fn decide(
        &self,
        &Target { set, now, filter, subject }: &Target<'_>,
        applied_branches: &BTreeSet<&str>,
        store: &LockedStore,
    ) -> Result<UndoPlan, Refusal> {
        let mut undo = UndoPlan::default();
        let mut rulings = BTreeMap::new();
        let before = set.git_before();
        for git in set.repositories.iter() {
            let repository = RepositoryUndo {
                git,
                set,
                before: &before,
                now,
                filter,
                applied_branches,
                location: &subject.location,
                root: &self.root,
                objects: &store.objects,
            };
            repository.decide(&mut rulings, &mut undo)?;
        }
        undo.add_changes(&set.changes, &rulings, filter, now);
        undo.theirs.extend(set.by_user.iter().filter(|path| filter.selects(path)).cloned());
        objects::restore_missing(&mut undo.plan, set, now, &store.objects)?;
        // A path that has no place to go back to is a conflict too.
        let blocked = undo.plan.drop_impossible_steps(now);
        undo.plan.conflicts.extend(blocked);
        Ok(undo)
    }
}

fn undo_verb(kind: ChangeKind) -> &'static str {
    match kind {
        ChangeKind::Added => "restore",
        ChangeKind::Modified => "revert",
        ChangeKind::Deleted => "remove",
    }
}

fn conflict_refusal(paths: Vec<&TreePath>) -> Option<Refusal> {
    if paths.is_empty() {
        return None;
    }
    Some(Refusal::new(
        Code::UndoConflict,
        format!(
            "these have changed since the session, and stay as they are: {}",
            list_paths(paths)
        ),
        "`airlock diff SESSION -- PATH` shows what the session did to one, to take back by hand.",
    ))
}
