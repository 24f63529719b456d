//! `airlock draft`.

mod git;
mod importer;

use checkpoint::{ApplyOptions, ApplyRequest, Diff, DraftInfo, DraftName, Outcome, Proposal};
use project::Project;
use records::Refusal;
use snapshot::ShowProgress;

use self::importer::ProjectImporter;
use super::history::ProjectHistory;
use crate::history::DraftSandbox;

/// A draft, and whether a session is working on it.
#[derive(Debug)]
pub struct ListedDraft {
    /// The draft.
    pub info: DraftInfo,
    /// Whether a session is running in it.
    pub is_running: bool,
}

impl ProjectHistory {
    /// The project's drafts, by name.
    pub fn drafts(&self) -> Result<Vec<ListedDraft>, Refusal> {
        let running = self.history.sessions()?.running;
        let mut listed = Vec::new();
        for info in self.history.drafts()? {
            let is_running =
                running.iter().any(|session| session.draft.as_ref() == Some(&info.name));
            listed.push(ListedDraft { info, is_running });
        }
        Ok(listed)
    }

    /// What a draft has changed, less what has been applied.
    pub fn draft_diff(
        &self,
        name: &DraftName,
        show_progress: ShowProgress<'_>,
    ) -> Result<Diff, Refusal> {
        self.history.draft_diff(name, show_progress)
    }

    /// Plans the merge of a draft, and carries it out if `agree` accepts the plan. The config must be
    /// approved, because it says which files are watched. `warn` is given what the guard has to say.
    pub fn apply_draft(
        &self,
        name: &DraftName,
        options: ApplyOptions,
        show_progress: ShowProgress<'_>,
        warn: &dyn Fn(&str),
        agree: impl FnOnce(&Proposal) -> Result<(), Refusal>,
    ) -> Result<Outcome, Refusal> {
        let backend = DraftSandbox::last_backend(&self.history, name)?;
        let project = Project::read(self.host.clone(), &self.selection)?.approved()?;
        let importer = ProjectImporter::new(&project, self.root(), backend, warn)?;
        let request = ApplyRequest { name, options, importer: &importer, show_progress };
        let proposal = self.history.plan_apply(&request)?;
        agree(&proposal)?;
        let outcome = self.history.apply(&request, &proposal)?;
        if Project::read(self.host.clone(), &self.selection).and_then(Project::approved).is_err() {
            warn("the draft has changed the project's config. Review it with `airlock trust`.");
        }
        Ok(outcome)
    }

    /// Deletes a draft, if `agree` lets it.
    pub fn discard_draft(
        &self,
        name: &DraftName,
        agree: impl FnOnce() -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        self.history.check_can_discard(name)?;
        agree()?;
        self.history.discard_draft(name)
    }
}
