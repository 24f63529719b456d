//! `airlock draft apply`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use records::{Code, Refusal};
use snapshot::ShowProgress;

use super::changes::DraftChanges;
use super::commits::{CommitFinder, Commits};
use super::merge::Merger;
use super::record::{Applied, DRAFT_FILE, DraftRecord};
use crate::change_set::ChangeSet;
use crate::diff::{ChangeKind, Summary};
use crate::entry::{Changes, Files};
use crate::git::Repositories;
use crate::history::History;
use crate::locked::{LockedStore, Subject};
use crate::names::DraftName;
use crate::path::{Subtrees, TreePath};
use crate::perform::{Job, changed_while_asking};
use crate::plan::{Plan, list_paths, note};
use crate::proposal::{Outcome, Proposal};
use crate::scan::Purpose;
use crate::screen::{Held, Screen, Screening};
use crate::selection::PathFilter;
use crate::session::Action;

/// What to do if the draft and the project have changed the same thing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnConflict {
    /// Refuse, and change nothing.
    Refuse,
    /// Write both versions, for the user to choose from.
    Mark,
}

/// Which parts of a draft to take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Parts {
    /// Its files, and its commits as branches.
    All,
    /// Its files alone.
    FilesOnly,
}

/// How the user wants a draft applied.
#[derive(Debug, Clone, Copy)]
pub struct ApplyOptions {
    /// What to do about a conflict.
    pub on_conflict: OnConflict,
    /// What to take.
    pub parts: Parts,
}

/// The things that an apply needs, and that take git or the project's config. Paths are real ones.
pub trait Importer {
    /// The screen for changes that come from the copy of the project at `draft_root`.
    fn screen(&self, draft_root: &std::path::Path) -> Result<Box<dyn Screen>, Refusal>;

    /// The paths that the config keeps an agent from writing.
    fn read_only_paths(&self) -> Vec<PathBuf>;

    /// Those of `paths` that the project's git ignores.
    fn ignored(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>, Refusal>;

    /// Fetches the commits, and checks every object.
    fn fetch(&self, commits: &[Commits]) -> Result<(), Refusal>;
}

/// What an apply needs from its caller.
pub struct ApplyRequest<'a> {
    /// The draft.
    pub name: &'a DraftName,
    /// How to apply it.
    pub options: ApplyOptions,
    /// See [`Importer`].
    pub importer: &'a dyn Importer,
    /// Shows how far a scan has come.
    pub show_progress: ShowProgress<'a>,
}

/// An apply that is planned, with all that it was planned from.
struct Prepared {
    record: DraftRecord,
    draft: Subject,
    project: Subject,
    now: Files,
    /// The draft's changes that the project will then have taken.
    taken: Changes,
    commits: Vec<Commits>,
    held: Held,
    screen: Box<dyn Screen>,
    proposal: Proposal,
}

impl History {
    /// What [`apply`](Self::apply) would do. It changes nothing in the project.
    pub fn plan_apply(&self, request: &ApplyRequest<'_>) -> Result<Proposal, Refusal> {
        Ok(self.prepare_apply(request, &mut self.lock()?)?.proposal)
    }

    /// Merges a draft into the project. It refuses if that would no longer be what was `agreed`.
    pub fn apply(&self, request: &ApplyRequest<'_>, agreed: &Proposal) -> Result<Outcome, Refusal> {
        let mut store = self.lock()?;
        let Prepared {
            mut record,
            draft,
            project,
            now,
            mut taken,
            commits,
            held,
            screen,
            proposal,
        } = self.prepare_apply(request, &mut store)?;
        if !proposal.plan.has_same_effect(&agreed.plan) || proposal.git != agreed.git {
            return Err(changed_while_asking(Code::DraftConflict));
        }

        // The commits come first, so that no file arrives from a draft whose objects are unsound.
        if !commits.is_empty() {
            self.keep_history_whole(&mut record, &store)?;
            request.importer.fetch(&commits)?;
            for commits in &commits {
                record.branches.extend(
                    commits.branches.iter().map(|(name, id)| (commits.key(name), id.clone())),
                );
            }
            draft.records.save(DRAFT_FILE, &record)?;
        }
        screen.set_aside(&held.for_review)?;

        let job = Job {
            action: Action::Apply(record.name.clone()),
            draft: None,
            subject: &project,
            now: &now,
            repositories: &Repositories::default(),
            plan: &proposal.plan,
        };
        let performed = self.perform(&mut store, &job)?;
        let mut failure = performed.failure;
        for path in &performed.changed_meanwhile {
            taken.remove(path);
        }
        if failure.is_none() && !taken.is_empty() {
            let set = ChangeSet { changes: taken, ..ChangeSet::default() };
            let changes = store.objects.write(|writer| writer.put_value(&set))?;
            record.applied.push(Applied { session: performed.session.clone(), changes });
            draft.records.save(DRAFT_FILE, &record)?;
        }
        if !performed.changed_meanwhile.is_empty() {
            let paths = list_paths(&performed.changed_meanwhile);
            let cause =
                format!("these changed while the draft was being applied, and were left: {paths}");
            failure.get_or_insert(Refusal::new(Code::DraftConflict, cause, "Apply it again."));
        }
        Ok(Outcome { session: performed.session, notes: performed.notes, failure })
    }

    fn prepare_apply(
        &self,
        request: &ApplyRequest<'_>,
        store: &mut LockedStore,
    ) -> Result<Prepared, Refusal> {
        let _span = tracing::debug_span!("plan an apply").entered();
        let record = self.existing_draft(request.name)?;
        self.refuse_while_running(Some(request.name), Code::DraftConflict)?;
        let project =
            self.subject(None, record.repository.as_ref().map(|path| path.0.as_path()))?;
        let now = store
            .scan(&project, Purpose::Compare, request.show_progress)?
            .manifest
            .files(&store.objects)?;
        let mut draft = self.draft_changes(&record, store, request.show_progress)?;
        let mut notes = std::mem::take(&mut draft.notes);
        let mut taken = std::mem::take(&mut draft.changes);

        self.drop_read_only(&mut taken, request.importer, &mut notes);
        let merger = Merger {
            name: request.name,
            now: &now,
            objects: &store.objects,
            plan: Plan::default(),
        };
        let mut plan = self.merge(merger, &mut taken, request, &mut notes)?;
        store.objects.write(|writer| plan.store_new_objects(writer))?;

        let screen = request.importer.screen(&draft.subject.location.root)?;
        let screening =
            Screening { screen: &*screen, location: &project.location, objects: &store.objects };
        let held = Held::take_from(&mut plan, &now, &screening, |path, _| path.is_gits())?;
        let not_taken = held.paths();
        taken.retain(|path, _| {
            !not_taken.covers(path)
                && (plan.steps.contains_key(path) || !not_taken.has_any_in(path))
        });
        notes.extend(held.notes());
        if !plan.steps.is_empty() {
            notes.extend(note_on_packages(&draft.files));
        }

        let finder = CommitFinder {
            record: &record,
            draft: &draft,
            now: &now,
            project: &project.location,
            objects: &store.objects,
        };
        let commits =
            if request.options.parts == Parts::All { finder.find(&mut notes)? } else { Vec::new() };
        let planned = ChangeSet { changes: plan.steps.clone(), ..ChangeSet::default() };
        let proposal = Proposal {
            subject: format!("the draft {}", record.name),
            files: Summary::of(&planned, &PathFilter::default(), &store.objects)?
                .file_lines(apply_verb),
            git: commits.iter().flat_map(Commits::lines).collect(),
            notes,
            conflict: None,
            has_other_work: !commits.is_empty() || !held.for_review.is_empty(),
            plan,
        };
        let DraftChanges { subject: draft, .. } = draft;
        Ok(Prepared { record, draft, project, now, taken, commits, held, screen, proposal })
    }

    /// The config may have changed since the draft's sessions.
    fn drop_read_only(
        &self,
        changes: &mut Changes,
        importer: &dyn Importer,
        notes: &mut Vec<String>,
    ) {
        let paths = importer.read_only_paths();
        let read_only: Subtrees =
            paths.iter().map(|path| TreePath::in_project(&self.root, path)).collect();
        let dropped: Changes = changes.extract_if(.., |path, _| read_only.covers(path)).collect();
        notes.extend(note(
            "Your config hides or protects these, so they stay as they are",
            dropped.keys(),
        ));
    }

    /// Takes out of `changes` those that the project will not have afterwards.
    fn merge(
        &self,
        mut merger: Merger<'_>,
        changes: &mut Changes,
        request: &ApplyRequest<'_>,
        notes: &mut Vec<String>,
    ) -> Result<Plan, Refusal> {
        merger.merge_all(changes)?;

        // Both sides build and test, so their outputs differ. That is no reason to refuse.
        let generated = self.generated(&merger.plan.conflicts, request.importer)?;
        merger.plan.conflicts.retain(|path| !generated.contains(path));
        changes.retain(|path, _| !generated.contains(path));
        notes.extend(note(
            "Git ignores these and both sides have changed them, so yours stay",
            &generated,
        ));

        if merger.plan.conflicts.is_empty() {
            return Ok(merger.plan);
        }
        if request.options.on_conflict == OnConflict::Refuse {
            return Err(conflict_refusal(request.name, &merger.plan.conflicts));
        }
        let (marked, unwritten) = merger.mark_conflicts(changes)?;
        changes.retain(|path, _| !unwritten.contains(path));
        notes.extend(note("These have conflicts for you to resolve", &marked));
        notes.extend(note(
            "Something of yours is in the way of these, so they stay in the draft",
            &unwritten,
        ));
        Ok(merger.plan)
    }

    /// Those of `paths` that are a tool's output.
    fn generated(
        &self,
        paths: &BTreeSet<TreePath>,
        importer: &dyn Importer,
    ) -> Result<BTreeSet<TreePath>, Refusal> {
        let is_bytecode =
            |path: &&TreePath| path.parents().any(|parent| parent.name() == b"__pycache__");
        let (mut generated, others): (BTreeSet<TreePath>, BTreeSet<TreePath>) =
            paths.iter().cloned().partition(|path| is_bytecode(&path));
        if !others.is_empty() {
            let real_paths: Vec<PathBuf> =
                others.iter().map(|path| self.root.join(path.as_path())).collect();
            generated.extend(
                importer
                    .ignored(&real_paths)?
                    .iter()
                    .map(|path| TreePath::in_project(&self.root, path)),
            );
        }
        Ok(generated)
    }
}

fn note_on_packages(files: &Files) -> Option<String> {
    let left_out = files.iter().filter(|(path, entry)| entry.is_left_out() && !path.is_gits());
    let start = "Installed packages and caches do not arrive, so install or build again if need be";
    note(start, left_out.map(|(path, _)| path))
}

fn apply_verb(kind: ChangeKind) -> &'static str {
    match kind {
        ChangeKind::Added => "add",
        ChangeKind::Modified => "change",
        ChangeKind::Deleted => "delete",
    }
}

fn conflict_refusal(name: &DraftName, paths: &BTreeSet<TreePath>) -> Refusal {
    let cause =
        format!("the draft {name} and the project have both changed: {}", list_paths(paths));
    let remedy = format!(
        "Make the two agree and apply it again, or have both versions written for you to resolve: \
         `airlock draft apply {name} --markers`"
    );
    let detail =
        format!("Nothing was changed. `airlock draft diff {name}` shows the draft's side.");
    Refusal::new(Code::DraftConflict, cause, remedy).with_detail([detail])
}
