//! `airlock draft list`, `diff` and `discard`.

use std::path::PathBuf;

use records::{Code, Refusal};
use snapshot::ShowProgress;
use store::{PrivateDir, Time};

use super::record::{DRAFT_FILE, DraftRecord};
use crate::change_set::ChangeSet;
use crate::diff::{Diff, Summary};
use crate::git::{Repositories, ref_changes};
use crate::history::{DRAFTS, History, WITH_CHECKPOINT};
use crate::locked::DRAFT_FILES;
use crate::names::DraftName;
use crate::selection::PathFilter;

/// One of a project's drafts.
#[derive(Debug)]
pub struct DraftInfo {
    /// Its name.
    pub name: DraftName,
    /// When it was made.
    pub created: Time,
    /// Whether it has been applied at least once.
    pub is_applied: bool,
    /// Where its files are stored. They are an agent's, and have not been reviewed.
    pub path: PathBuf,
}

impl History {
    /// The project's drafts, by name.
    pub fn drafts(&self) -> Result<Vec<DraftInfo>, Refusal> {
        let mut drafts = Vec::new();
        for directory in self.draft_directories()? {
            if let Some(record) = directory.read_record::<DraftRecord>(DRAFT_FILE)? {
                drafts.push(DraftInfo {
                    is_applied: record.has_been_applied(),
                    name: record.name,
                    created: record.created,
                    path: directory.path().join(DRAFT_FILES),
                });
            }
        }
        drafts.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(drafts)
    }

    pub(super) fn existing_draft(&self, name: &DraftName) -> Result<DraftRecord, Refusal> {
        self.draft_record(name)?.ok_or_else(|| no_such_draft(name))
    }

    /// The directory in which the caller may keep records of a draft.
    pub fn records_of_draft(&self, name: &DraftName) -> Result<PrivateDir, Refusal> {
        self.existing_draft(name)?;
        Ok(self.subject(Some(name), None)?.records)
    }

    /// What a draft has changed, less what has been applied.
    pub fn draft_diff(
        &self,
        name: &DraftName,
        show_progress: ShowProgress<'_>,
    ) -> Result<Diff, Refusal> {
        let mut store = self.lock()?;
        let record = self.existing_draft(name)?;
        let draft = self.draft_changes(&record, &mut store, show_progress)?;
        let set = ChangeSet { changes: draft.changes, ..ChangeSet::default() };
        let mut summary = Summary::of(&set, &PathFilter::default(), &store.objects)?;

        let repositories: Repositories = record.git_paths().collect();
        summary.refs = ref_changes(&repositories, &draft.base, &draft.files, &store.objects)?;
        let has_arrived =
            |value: &String| record.branches.values().any(|id| id.to_string() == *value);
        summary.refs.retain(|change| !change.after.as_ref().is_some_and(has_arrived));
        let mut notes = draft.notes;
        if record.has_been_applied() {
            notes.push(
                "What has been applied is not counted, even if you have since dropped it.".into(),
            );
        }
        Ok(Diff { summary, notes, objects: store.objects })
    }

    /// Refuses if there is no such draft, or if a session is using it.
    pub fn check_can_discard(&self, name: &DraftName) -> Result<(), Refusal> {
        // Its record is not read, so that a damaged one can be discarded.
        if !self.path().join(DRAFTS).join(name.as_str()).exists() {
            return Err(no_such_draft(name));
        }
        self.refuse_while_running(Some(name), Code::DraftConflict)
    }

    /// Deletes a draft. Its sessions stay on record, and can no longer be undone.
    pub fn discard_draft(&self, name: &DraftName) -> Result<(), Refusal> {
        let _store = self.lock()?;
        self.check_can_discard(name)?;
        for mut session in self.finished_with_checkpoint()? {
            if session.draft.as_ref() == Some(name) {
                session.checkpoint = None;
                self.save_finished(&session)?;
                self.directory.create_child(WITH_CHECKPOINT)?.remove(session.id.file_name())?;
            }
        }
        // Once its record is gone it is no draft, however far the rest gets.
        self.directory.create_child(DRAFTS)?.create_child(name.as_str())?.remove(DRAFT_FILE)?;
        self.remove_draft_directory(name)
    }
}

/// The refusal for a name that is no draft's.
fn no_such_draft(name: &DraftName) -> Refusal {
    let cause = format!("this project has no draft called {name}");
    Refusal::new(Code::Usage, cause, "`airlock draft list` shows those that it has.")
}
