//! How a session of `airlock run` ended.

use git_guard::Report;
use host_context::HostContext;
use project::{Fingerprint, Project, Selection};
use proxy_core::Denials;
use records::{Code, Refusal};
use session_shim::CommandOutcome;

/// How a session ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Ending {
    /// The hosts that were refused.
    pub denials: Denials,
    /// What was set aside, and what became of git's config.
    pub report: Report,
    /// A line for the user, escaped, if the session has deleted or rewritten much.
    pub damage: Option<String>,
    pub(super) outcome: CommandOutcome,
    /// The refusal for a snapshot that has changed.
    pub(super) drift: Option<Refusal>,
    pub(super) fingerprint: Fingerprint,
}

impl Ending {
    /// Whether the user ended it with Ctrl-C, and so wants no questions.
    pub fn was_interrupted(&self) -> bool {
        matches!(self.outcome, CommandOutcome::Interrupted(_))
    }

    /// Whether the config was changed meanwhile, to bytes that nobody has approved.
    pub fn left_config_unapproved(&self, host: &HostContext, selection: &Selection) -> bool {
        if !self.fingerprint.configs_have_changed() {
            return false;
        }
        let approved = Project::read(host.clone(), selection).and_then(Project::approved);
        approved.is_err_and(|refusal| refusal.code() == Code::TrustUnapproved)
    }

    /// The status to exit with. If the user's Ctrl-C killed the command, it kills this process too.
    /// A snapshot that has changed fails the run, however the command ended.
    pub fn status(self) -> Result<u8, Refusal> {
        match self.drift {
            Some(refusal) => Err(refusal),
            None => self.outcome.into_status(),
        }
    }
}
