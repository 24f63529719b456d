//! `airlock draft apply`.

use records::{Code, Refusal};

use super::apply_files::Sides;
use super::changes::DraftChanges;
use super::commits::{CommitFinder, Commits};
use super::record::{Applied, DRAFT_FILE, DraftRecord};
use super::request::{ApplyRequest, Parts};
use crate::change_set::ChangeSet;
use crate::diff::{ChangeKind, Summary};
use crate::entry::{Changes, Files};
use crate::git::Repositories;
use crate::history::History;
use crate::locked::{LockedStore, Subject};
use crate::manifest::Manifest;
use crate::perform::{Job, changed_while_asking};
use crate::plan::{list_paths, note};
use crate::proposal::{Outcome, Proposal};
use crate::scan::Purpose;
use crate::screen::{Held, Screen, Screening};
use crate::selection::PathFilter;
use crate::session::Action;

/// An apply that is planned, with all that it was planned from.
struct Prepared {
    record: DraftRecord,
    draft: Subject,
    project: Subject,
    manifest: Manifest,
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
            manifest,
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
            self.copy_objects_if_lost(&mut record, &store)?;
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
            manifest: &manifest,
            branches: commits.iter().flat_map(Commits::full_names).collect(),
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
        let project = self.subject(None, record.repository())?;
        let manifest = store.scan(&project, Purpose::Compare, request.show_progress)?.manifest;
        let now = manifest.files(&store.objects)?;
        let mut draft = self.draft_changes(&record, store, request.show_progress)?;
        let mut notes = std::mem::take(&mut draft.notes);
        let mut taken = std::mem::take(&mut draft.changes);

        let sides = Sides { record: &record, draft: &draft, now: &now };
        let mut plan = self.plan_files(&sides, &mut taken, request, store, &mut notes)?;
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

        let finder = CommitFinder {
            record: &record,
            draft: &draft,
            now: &now,
            project: &project.location,
            objects: &store.objects,
        };
        let commits = if request.options.parts == Parts::FilesOnly {
            Vec::new()
        } else {
            finder.find(&mut notes)?
        };
        if !plan.steps.is_empty() {
            notes.extend(note_on_packages(&draft.base));
            notes.extend(note_on_branch(&commits));
        }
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
        Ok(Prepared {
            record,
            draft,
            project,
            manifest,
            now,
            taken,
            commits,
            held,
            screen,
            proposal,
        })
    }
}

fn note_on_packages(files: &Files) -> Option<String> {
    let left_out = files.iter().filter(|(path, entry)| entry.is_left_out() && !path.is_gits());
    let start = "Installed packages and caches do not arrive, so install or build again if need be";
    note(start, left_out.map(|(path, _)| path))
}

fn note_on_branch(commits: &[Commits]) -> Option<String> {
    let (branch, _) = commits.first()?.branches.first()?;
    Some(format!(
        "The changes arrive uncommitted. If you have not committed since the draft was made, \
         `git reset {}` then puts its commits on your branch.",
        records::escape(branch)
    ))
}

fn apply_verb(kind: ChangeKind) -> &'static str {
    match kind {
        ChangeKind::Added => "add",
        ChangeKind::Modified => "change",
        ChangeKind::Deleted => "delete",
    }
}
