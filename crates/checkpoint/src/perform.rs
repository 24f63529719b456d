//! Carries out the plan of an `undo` or a `draft apply`, as a session that can itself be undone.
//!
//! The session is on the disk, with all that it will replace, before anything is touched. If it is
//! killed, the same command plans what is left, and finishes the same session.

use records::{Code, Refusal};
use store::{StoredPath, Time};

use crate::change_set::ChangeSet;
use crate::entry::Files;
use crate::git::Repositories;
use crate::history::History;
use crate::locked::{LockedStore, Subject};
use crate::manifest::Manifest;
use crate::names::{DraftName, SessionId};
use crate::path::TreePath;
use crate::plan::{Plan, note};
use crate::scan::{Purpose, could_mark_directory};
use crate::session::{Action, Checkpoint, Saved, Session};
use crate::tree::Tree;
use crate::write::write_changes;

/// A plan, and the tree that it was made for.
#[derive(Debug)]
pub(crate) struct Job<'a> {
    pub(crate) action: Action,
    /// The draft that it changes, in place of the project.
    pub(crate) draft: Option<DraftName>,
    pub(crate) subject: &'a Subject,
    pub(crate) now: &'a Files,
    /// The manifest that `now` was read from.
    pub(crate) manifest: &'a Manifest,
    /// The full names of the branches that an apply has set.
    pub(crate) branches: Vec<String>,
    pub(crate) repositories: &'a Repositories,
    pub(crate) plan: &'a Plan,
}

/// What became of a plan.
#[derive(Debug, Default)]
pub(crate) struct Performed {
    /// It is `None` if there was nothing to do.
    pub(crate) session: Option<SessionId>,
    pub(crate) changed_meanwhile: Vec<TreePath>,
    pub(crate) notes: Vec<String>,
    pub(crate) failure: Option<Refusal>,
}

impl History {
    pub(crate) fn perform(
        &self,
        store: &mut LockedStore,
        job: &Job<'_>,
    ) -> Result<Performed, Refusal> {
        let mut changes = job.plan.steps.clone();
        let latest = self.finished_with_checkpoint()?.pop();
        let mut session =
            match latest.filter(|last| last.is_unfinished() && last.action == job.action) {
                Some(unfinished) => unfinished,
                None if changes.is_empty() && job.branches.is_empty() => {
                    return Ok(Performed::default());
                }
                None => self.new_session(job)?,
            };
        // To undo the whole of a session that was begun earlier is to go back to before its first part.
        if let Some(digest) = session.change_set() {
            for (path, earlier) in store.objects.read_value::<ChangeSet>(digest)?.changes {
                changes.entry(path).or_insert_with(|| earlier.clone()).before =
                    earlier.before.clone();
            }
        }

        let mut set = ChangeSet::planned(job.now, changes, job.repositories);
        set.git_objects_before = set.repositories.objects_in(job.manifest);
        session.branches.extend(job.branches.iter().cloned());
        let repository = job.subject.location.repository.as_ref();
        session.checkpoint = Some(Checkpoint {
            saved: Saved::Changes(store.objects.write(|writer| writer.put_value(&set))?),
            repository: repository.map(|(path, _)| StoredPath(path.as_path().to_owned())),
            files: job.now.len(),
            left_out: Vec::new(),
            read_only: Vec::new(),
            vouchers: Vec::new(),
        });
        self.save_finished(&session)?;

        let written = store.with_trees(|reopened| {
            let tree = Tree::new(&job.subject.location, reopened);
            Ok(write_changes(&tree, &store.objects, &job.plan.steps))
        })?;
        let mut failure = summarise_failures(written.failures);
        if failure.is_none() {
            failure = scan_new_markers(store, job).err();
        }
        if failure.is_none() {
            let has_conflicts =
                !(job.plan.conflicts.is_empty() && written.changed_meanwhile.is_empty());
            session.ended = Some(Time::now());
            session.status = Some(if has_conflicts { Code::UndoConflict.exit_status() } else { 0 });
            failure = self.save_finished(&session).err();
        }
        let moved_aside = "What was in the way is too large to save, and has been renamed to";
        Ok(Performed {
            session: Some(session.id),
            changed_meanwhile: written.changed_meanwhile,
            notes: Vec::from_iter(note(moved_aside, &written.moved_aside)),
            failure,
        })
    }

    fn new_session(&self, job: &Job<'_>) -> Result<Session, Refusal> {
        let (kind, words) = match &job.action {
            Action::Apply(name) => ("apply", vec!["airlock", "draft", "apply", name.as_str()]),
            Action::Undo(id) => ("undo", vec!["airlock", "undo", id.as_str()]),
            Action::Run => ("run", Vec::new()),
        };
        let command = words.into_iter().map(String::from).collect();
        let mut session =
            Session::new(SessionId::random(kind)?, &self.root, command, job.action.clone());
        session.draft.clone_from(&job.draft);
        Ok(session)
    }
}

/// A marker such as `CACHEDIR.TAG` that the job has written may be an agent's. Scanning it now keeps
/// the next checkpoint from taking it for the user's, and leaving its directory out.
fn scan_new_markers(store: &mut LockedStore, job: &Job<'_>) -> Result<(), Refusal> {
    let steps = &job.plan.steps;
    if !steps.iter().any(|(path, step)| step.after.is_some() && could_mark_directory(path)) {
        return Ok(());
    }
    let mut previous = store.latest(job.subject).unwrap_or_default();
    let directories = steps.iter().filter(|(_, step)| step.becomes_directory());
    previous.written = directories.map(|(path, _)| path.clone()).collect();
    store.scan_from(job.subject, &previous, Purpose::Compare, &|_| {}).map(drop)
}

/// One refusal that stands for them all.
fn summarise_failures(failures: Vec<Refusal>) -> Option<Refusal> {
    let others = failures.len().saturating_sub(1);
    let mut detail = vec!["Nothing is lost, and the same command goes on from here.".to_owned()];
    if others > 0 {
        detail.insert(0, format!("{others} more could not be written either."));
    }
    Some(failures.into_iter().next()?.with_detail(detail))
}

/// The refusal for a plan that is no longer the one that the user agreed to.
pub(crate) fn changed_while_asking(code: Code) -> Refusal {
    let cause = "the project changed after you were shown what would be done";
    Refusal::new(code, cause, "Nothing was changed. Run the command again.")
}
