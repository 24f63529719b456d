//! How a session of `airlock run` ended.

use git_guard::Report;
use host_context::HostContext;
use project::{Fingerprint, Project, Selection};
use proxy_core::Denials;
use records::{Code, Refusal, escape};
use session_shim::{CommandOutcome, Sandbox};

use crate::secrets::TextMask;

/// How many programs the line about background jobs names, and how many characters of each.
const MAX_JOBS_NAMED: usize = 5;
const MAX_NAME_SHOWN: usize = 32;

/// How a session ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Ending {
    /// The hosts that were refused, less those that the user has denied.
    pub denials: Denials,
    /// What was set aside, and what became of git's config.
    pub report: Report,
    /// A line for the user, escaped, if the session has deleted or rewritten much.
    pub damage: Option<String>,
    /// A line for the user, escaped, if the exit has ended background jobs.
    pub ended_jobs: Option<String>,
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

/// The line about the background jobs that ended with the command in `sandbox`, if there were any.
pub(super) fn describe_ended_jobs(sandbox: &Sandbox, mask: &TextMask) -> Option<String> {
    let mut names = Vec::new();
    for program in sandbox.ended_jobs() {
        // Masking comes first, because it would not know a part of a secret.
        let masked = mask.mask(program);
        // A process may have put its arguments into its title.
        let path = masked.split_whitespace().next().unwrap_or("?");
        let file_name = path.rsplit('/').next().unwrap_or_default();
        let name: String = file_name.chars().take(MAX_NAME_SHOWN).collect();
        if !names.contains(&name) {
            names.push(name);
        }
    }
    if names.is_empty() {
        return None;
    }
    if names.len() > MAX_JOBS_NAMED {
        names.truncate(MAX_JOBS_NAMED);
        names.push("and more".into());
    }
    Some(escape(&format!(
        "the exit ended what still ran in the background: {}. To keep a job running, give it an \
         `airlock run` of its own.",
        names.join(", ")
    )))
}
