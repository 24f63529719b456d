//! A project whose config may take effect, and every way to get one.

use std::collections::BTreeMap;

use config_layers::{
    AgentNeeds, Config, Flags, Layer, McpServer, Name, PathBases, Profile, SecretId, SecretSource,
    Sourced,
};
use host_context::HostContext;
use records::Refusal;
use store::WritablePaths;
use trust_ledger::Approved;

use crate::anchors::{self, is_session_tmp, once_writable_places};
use crate::fingerprint::Fingerprint;
use crate::layers::Project;
use crate::programs::{Programs, ever_writable};
use crate::review::Review;
use crate::worktree::MainLocalLayer;

/// A project whose every file the user has approved.
///
/// Only this module can make one, and nothing but the user's own flags widens it. So whoever holds
/// one knows that the user has approved every grant in it, and that none of them covers an anchor.
#[derive(Debug, Clone)]
pub struct ApprovedProject {
    host: HostContext,
    bases: PathBases,
    config: Config,
    writable: WritablePaths,
    fingerprint: Fingerprint,
    /// Each project layer's approved bytes, with the copies of the programs that it names.
    approved: BTreeMap<Layer, Approved>,
}

/// What the user typed after `airlock run`. It needs no approval, since it comes from their terminal.
#[derive(Debug, Clone, Copy)]
pub struct RunOptions<'a> {
    /// The grants from the command line.
    pub flags: &'a Flags,
    /// The profile that `--profile` names.
    pub profile: Option<&'a str>,
    /// The file name of the program. With no `--profile`, it chooses the profile.
    pub program_name: &'a str,
}

/// An approved project with the command line's grants, to which the agent's profile is still to be
/// added. That depends on how the user has set the agent up, which is read with this.
#[derive(Debug)]
pub struct RunProject {
    project: ApprovedProject,
}

impl RunProject {
    /// The project, as yet without the profile.
    pub fn project(&self) -> &ApprovedProject {
        &self.project
    }

    /// Adds the profile. `needs` must come from what the user has set up on the host, which is as
    /// much theirs as the global config is.
    pub fn with_profile(
        self,
        profile: &Profile,
        needs: AgentNeeds,
    ) -> Result<ApprovedProject, Refusal> {
        let mut project = self.project;
        let declared_servers = project.config.mcp.len();
        let bases = project.bases().clone();
        project.config.add_agents_own_rules(&needs, &bases)?;
        project.config.add_profile(profile, needs);
        if project.config.mcp.len() > declared_servers {
            project.check_write_grants()?;
        }
        Ok(project)
    }
}

impl Project {
    /// Returns the project if each of its files is as the user approved it, and refuses otherwise.
    pub fn approved(self) -> Result<ApprovedProject, Refusal> {
        // A server with no `command` runs only by itself, so its grants are no part of a session.
        self.check_approval(|_, server| server.command.is_some())
    }

    /// Like [`approved`](Self::approved), with the command line as one more layer. It also returns
    /// the profile, which is empty for a program that has none.
    pub fn approved_for_run(
        self,
        options: RunOptions<'_>,
    ) -> Result<(RunProject, Profile), Refusal> {
        let project = self.approved()?;
        let profile = choose_profile(&project.config, options)?;

        Ok((RunProject { project: project.with_flags(options.flags)? }, profile))
    }

    /// The approved config for the MCP server `name`, when it runs by itself with no agent.
    ///
    /// That is the config's only server, and only its own grants are writable.
    pub fn approved_for_server(self, name: &Name) -> Result<ApprovedProject, Refusal> {
        let mut project = if self.has_files()? {
            self.check_approval(|server_name, _| server_name == name)?
        } else {
            self.global_only()?
        };
        let config = &mut project.config;
        config.mcp.retain(|server_name, _| server_name == name);
        config.tools.clear();
        config.agent.env.clear();
        config.network.routes.clear();

        let grants = config.mcp.values().flat_map(|server| &server.value.write);
        let writable = WritablePaths::new(grants.filter(|grant| !is_session_tmp(grant)))?;
        writable.check_anchors(&project.host.app_dirs)?;

        // The server cannot write what the project's agent can, but must not trust it either.
        let mut elsewhere = once_writable_places(&project.host)?;
        elsewhere.extend(project.writable.session_paths().map(ToOwned::to_owned));
        project.writable = writable.with_other_sessions(elsewhere);
        Ok(project)
    }

    /// The global layer alone, for a process that may be in no project at all. Nothing is writable.
    pub fn global_only(mut self) -> Result<ApprovedProject, Refusal> {
        if !self.root_is_too_wide() && self.root_is_repository() {
            anchors::check_root(&self.host, &self.bases, None)?;
        } else {
            // Desktop clients start servers in `/`, which `hide` globs must not walk.
            self.bases.root = self.host.app_dirs.data.join("no-project");
        }
        let config = self.merge(&[])?;
        let writable = ever_writable(&self.host)?;
        let Self { host, bases, fingerprint, .. } = self;
        let approved = BTreeMap::new();
        Ok(ApprovedProject { host, bases, config, writable, fingerprint, approved })
    }

    /// Checks the anchors and then the ledger. Only the MCP servers that `keeps_server` accepts
    /// stay in the config.
    fn check_approval(
        self,
        keeps_server: impl Fn(&Name, &McpServer) -> bool,
    ) -> Result<ApprovedProject, Refusal> {
        let _span = tracing::debug_span!("approve the project").entered();

        // Until the ledger has been asked, this config only chooses which refusal is given.
        let mut merged = self.preview();
        if let Ok(config) = &mut merged {
            let is_idle =
                |name: &Name, server: &mut Sourced<McpServer>| !keeps_server(name, &server.value);
            config.idle_servers = config.mcp.extract_if(.., is_idle).collect();
            // A team's file may not widen a server that holds the user's own secrets.
            config.idle_servers.retain(|_, server| server.origin.layer() != Layer::Repo);
        }
        let config_if_valid = merged.as_ref().ok();

        // The anchors come first, because a ledger that a sandbox could write proves nothing.
        anchors::check_root(&self.host, &self.bases, config_if_valid)?;
        let writable = match config_if_valid {
            Some(config) => anchors::writable_places(&self.host, &self.bases, config)?,
            // An invalid config is refused below.
            None => WritablePaths::default(),
        };

        let verdicts = self.check_ledger(config_if_valid)?;
        if !verdicts.pending.is_empty() {
            return Err(Review::new(&self, verdicts, merged)?.refusal());
        }
        MainLocalLayer::remember(&self.main_local_layers, &self.ledger, &self.bases.root)?;
        let config = merged?;

        let Self { host, bases, mut fingerprint, .. } = self;
        let approved = verdicts.approved;
        for (name, bytes) in approved.values().flat_map(Approved::own_programs) {
            fingerprint.add_program(bases.root.join(name), bytes);
        }
        Ok(ApprovedProject { host, bases, config, writable, fingerprint, approved })
    }
}

/// The profile that `--profile` names, or else the program's own, or else an empty one.
fn choose_profile(config: &Config, options: RunOptions<'_>) -> Result<Profile, Refusal> {
    let profile = match options.profile {
        Some(name) => config.profile_named(name)?,
        None => config.profile_for_program(options.program_name)?,
    };
    let by_flag = options.profile.is_some();
    match &profile {
        Some(profile) => tracing::debug!(profile = profile.name, by_flag, "chose a profile"),
        None => tracing::debug!(by_flag, "the command has no profile"),
    }
    Ok(profile.unwrap_or_default())
}

impl ApprovedProject {
    /// The environment and directories of the process that read the project.
    pub fn host(&self) -> &HostContext {
        &self.host
    }

    /// The project root and the home directory.
    pub fn bases(&self) -> &PathBases {
        &self.bases
    }

    /// The merged layers.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Every place on the host that a sandbox can write. None of them covers an anchor.
    pub fn writable(&self) -> &WritablePaths {
        &self.writable
    }

    /// Digests of the files that were read, to tell later whether they have changed.
    pub fn fingerprint(&self) -> &Fingerprint {
        &self.fingerprint
    }

    /// Vets commands, with the approved copies of project files.
    pub fn programs(&self) -> Programs<'_> {
        let copies = self.approved.iter().map(|(layer, approved)| (*layer, approved.programs()));
        Programs::new(&self.host, &self.bases, &self.writable, copies.collect())
    }

    /// Whether some secret is taken from this environment variable.
    pub fn is_secret_source(&self, variable: &str) -> bool {
        let mut sources = self.config.secrets.values().map(|secret| &secret.value.source);
        sources.any(|source| matches!(source, SecretSource::Env(name) if name.as_str() == variable))
    }

    /// Adds what the user has typed on a command line, and checks that as the config was checked.
    pub fn with_flags(mut self, flags: &Flags) -> Result<Self, Refusal> {
        self.config.add_flags(flags, &self.bases, &self.host.directory)?;
        if !flags.write.is_empty() {
            self.check_write_grants()?;
        }
        Ok(self)
    }

    /// Takes from `newer` what a running session can change about its network, and the rules by which
    /// it hides, protects and watches within a grant that it adds.
    ///
    /// A host waits for the next session if `newer` has changed a route that could cover it. Otherwise
    /// it would be open without that route's rules.
    #[must_use]
    pub fn with_live_settings_of(mut self, newer: &Self) -> Self {
        self.config.take_live_settings(&newer.config, &self.bases);
        self
    }

    /// Works out what sandboxes can write, after a grant was added, and refuses if that has an anchor.
    fn check_write_grants(&mut self) -> Result<(), Refusal> {
        self.writable = anchors::writable_places(&self.host, &self.bases, &self.config)?;
        Ok(())
    }

    /// Forgets each secret that `is_needed` rejects, so that it is never fetched.
    pub fn retain_secrets(&mut self, is_needed: impl Fn(&SecretId) -> bool) {
        self.config.secrets.retain(|id, _| is_needed(id));
    }
}
