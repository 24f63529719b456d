//! Decides what `draft apply` writes to the work tree, or refuses.

use std::collections::BTreeSet;
use std::path::PathBuf;

use records::{Code, Refusal};

use super::changes::DraftChanges;
use super::merge::{Marked, Merger};
use super::record::DraftRecord;
use super::request::{ApplyOptions, ApplyRequest, Importer, OnConflict, Parts};
use crate::change_set::ChangeSet;
use crate::entry::{self, Changes, Files, is_same};
use crate::history::History;
use crate::locked::LockedStore;
use crate::names::DraftName;
use crate::path::{Subtrees, TreePath};
use crate::plan::{Plan, list_paths, note};
use crate::session::Action;

/// A draft, and the project as it is now.
pub(super) struct Sides<'a> {
    pub(super) record: &'a DraftRecord,
    pub(super) draft: &'a DraftChanges,
    pub(super) now: &'a Files,
}

impl History {
    /// Takes out of `taken` the changes that the project will not have afterwards, and adds to
    /// `notes` why.
    pub(super) fn plan_files(
        &self,
        &Sides { record, draft, now }: &Sides<'_>,
        taken: &mut Changes,
        request: &ApplyRequest<'_>,
        store: &LockedStore,
        notes: &mut Vec<String>,
    ) -> Result<Plan, Refusal> {
        if request.options.parts == Parts::CommitsOnly {
            taken.clear();
        }
        self.drop_read_only(taken, request.importer, notes);
        refuse_moved_repository(draft, now, request)?;

        let yours = self.before_interrupted_apply(record, now, store)?;
        let merger =
            Merger::new(request.name, &draft.base, yours.as_ref().unwrap_or(now), &store.objects);
        let mut plan = self.merge(merger, taken, request, notes)?;
        if yours.is_some() {
            for (path, step) in std::mem::take(&mut plan.steps) {
                plan.set(now, &path, step.after.as_ref());
            }
        }
        Ok(plan)
    }

    /// If the last apply of this draft was cut short: the project as it would be without what that
    /// wrote. Merging with this gives the same result again, however far it had come.
    fn before_interrupted_apply(
        &self,
        record: &DraftRecord,
        now: &Files,
        store: &LockedStore,
    ) -> Result<Option<Files>, Refusal> {
        let mut sessions = self.finished_with_checkpoint()?;
        sessions.retain(|session| session.action != Action::Run);
        let Some(last) = sessions.pop() else { return Ok(None) };
        let is_this_drafts =
            last.action == Action::Apply(record.name.clone()) && last.started > record.created;
        let is_on_record =
            record.applied.iter().any(|applied| applied.session.as_ref() == Some(&last.id));
        let Some(digest) = last.change_set() else { return Ok(None) };
        if !is_this_drafts || is_on_record {
            return Ok(None);
        }

        let mut files = now.clone();
        for (path, change) in store.objects.read_value::<ChangeSet>(digest)?.changes {
            let current = now.get(&path);
            if is_same(current, change.after.as_ref()) || (current.is_none() && change.swaps_type())
            {
                entry::set(&mut files, &path, change.before.as_ref());
            }
        }
        Ok(Some(files))
    }

    /// The config may have changed since the draft's sessions.
    fn drop_read_only(
        &self,
        changes: &mut Changes,
        importer: &dyn Importer,
        notes: &mut Vec<String>,
    ) {
        let read_only = self.read_only(importer);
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
        merger.merge_all(changes, &|paths| self.unsuitable_for_edits(paths, request.importer))?;
        notes.extend(note(
            "One side moved these and the other edited them, and both are merged",
            &merger.followed,
        ));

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
        let Marked { to_resolve, deleted_in_draft, unwritten } = merger.mark_conflicts(changes)?;
        changes.retain(|path, _| !unwritten.contains(path));
        notes.extend(note("These have conflicts for you to resolve", &to_resolve));
        notes.extend(note(
            "The draft has deleted these and you have changed them, so yours stay",
            &deleted_in_draft,
        ));
        notes.extend(note(
            "Something of yours is in the way of these, so they stay in the draft",
            &unwritten,
        ));
        Ok(merger.plan)
    }

    /// Those of `paths` that may be a copy of a source file, and are not its new place: a build's
    /// output, a `.env` file made from its example, and what the config hides or protects.
    fn unsuitable_for_edits(
        &self,
        paths: &BTreeSet<TreePath>,
        importer: &dyn Importer,
    ) -> Result<BTreeSet<TreePath>, Refusal> {
        let read_only = self.read_only(importer);
        let is_env_file = |path: &TreePath| path.name().to_ascii_lowercase().starts_with(b".env");
        let mut unsuitable = self.generated(paths, importer)?;
        unsuitable.extend(
            paths.iter().filter(|path| read_only.covers(path) || is_env_file(path)).cloned(),
        );
        Ok(unsuitable)
    }

    fn read_only(&self, importer: &dyn Importer) -> Subtrees {
        importer
            .read_only_paths()
            .iter()
            .map(|path| TreePath::in_project(&self.root, path))
            .collect()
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

fn conflict_refusal(name: &DraftName, paths: &BTreeSet<TreePath>) -> Refusal {
    let cause =
        format!("the draft {name} and the project have both changed: {}", list_paths(paths));
    let remedy = format!(
        "Make the two agree and apply it again, or have both versions written for you to resolve: \
         `airlock draft apply {name} --markers`. To merge its commits with git, use `--commits-only`."
    );
    let detail =
        format!("Nothing was changed. `airlock draft diff {name}` shows the draft's side.");
    Refusal::new(Code::DraftConflict, cause, remedy).with_detail([detail])
}

/// No `.git` comes from a draft, so its files would part from their repository.
fn refuse_moved_repository(
    draft: &DraftChanges,
    now: &Files,
    request: &ApplyRequest<'_>,
) -> Result<(), Refusal> {
    let ApplyOptions { on_conflict, parts } = request.options;
    let moved = draft.moved_repositories.iter().filter(|git| now.contains_key(git));
    let moved: Vec<TreePath> =
        moved.filter_map(TreePath::parent).filter(|path| !path.is_root()).collect();
    if moved.is_empty() || on_conflict == OnConflict::Mark || parts == Parts::CommitsOnly {
        return Ok(());
    }
    Err(Refusal::new(
        Code::DraftConflict,
        format!(
            "the draft {} has moved a repository, which an apply cannot: {}",
            request.name,
            list_paths(&moved)
        ),
        "Nothing was changed. Move it in the project too, and apply the draft again.",
    ))
}
