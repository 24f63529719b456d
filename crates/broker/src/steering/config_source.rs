//! How a session came to its config, so that it can read that again.

use config_layers::{AgentNeeds, Flags, Profile};
use host_context::HostContext;
use project::{ApprovedProject, Project, RunOptions, Selection};
use records::Refusal;

/// All that went into a session's config, but for the files.
#[derive(Debug)]
pub(crate) struct ConfigSource {
    pub(crate) selection: Selection,
    pub(crate) flags: Flags,
    pub(crate) profile: Profile,
    pub(crate) needs: AgentNeeds,
}

impl ConfigSource {
    /// The config as it is now, unless that is not approved. The profile stays the launch's.
    pub(super) fn read_again(&self, host: &HostContext) -> Result<ApprovedProject, Refusal> {
        let options = RunOptions { flags: &self.flags, profile: None, program_name: "" };
        let project = Project::read(host.clone(), &self.selection)?;
        let (project, _) = project.approved_for_run(options)?;
        project.with_profile(&self.profile, self.needs.clone())
    }
}
