//! A project whose config may have effect.

use config_layers::{Bases, Config, Flags, Profile, SecretId, SecretSource};
use host_context::HostContext;
use records::Refusal;
use store::Writable;
use trust_ledger::Approved;

use super::programs::Programs;
use super::{ByLayer, Fingerprint, Project, writable};

/// A project whose every file the user has approved.
///
/// Only this crate can make one, and no method widens it. So whoever holds one knows that the user
/// has approved every grant in it, and that none of them covers an anchor.
#[derive(Debug)]
pub struct ApprovedProject {
    pub(crate) caller: HostContext,
    pub(crate) bases: Bases,
    pub(crate) config: Config,
    pub(crate) writable: Writable,
    pub(crate) fingerprint: Fingerprint,
    pub(crate) approved: ByLayer<Approved>,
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

/// An approved project, with the command line's grants and the agent's profile in its config.
#[derive(Debug)]
pub struct RunProject {
    /// The project.
    pub project: ApprovedProject,
    /// The profile that was applied. It is empty for a program that has none.
    pub profile: Profile,
    /// What the user should know about that profile, escaped.
    pub warnings: Vec<String>,
}

impl Project {
    /// Like [`approved`](Self::approved), with the command line and the profile as two more layers.
    pub fn approved_for_run(self, options: RunOptions<'_>) -> Result<RunProject, Refusal> {
        let mut project = self.approved()?;
        let profile = match options.profile {
            Some(name) => Profile::chosen(name)?,
            None => Profile::find(options.program_name)?,
        };
        let profile = profile.unwrap_or_default();

        project.config.add_flags(options.flags, &project.bases, &project.caller.directory)?;
        let warnings = project.config.add_profile(&profile, &project.caller.env);
        if !options.flags.write.is_empty() {
            project.writable = writable(&project.caller, &project.bases, &project.config)?;
        }
        let warnings = warnings.iter().map(|warning| records::escape(warning)).collect();
        Ok(RunProject { project, profile, warnings })
    }
}

impl ApprovedProject {
    /// The environment and directories of the process that read the project.
    pub fn host(&self) -> &HostContext {
        &self.caller
    }

    /// The project root and the home directory.
    pub fn bases(&self) -> &Bases {
        &self.bases
    }

    /// The merged layers.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Every place on the host that a sandbox can write. None of them covers an anchor.
    pub fn writable(&self) -> &Writable {
        &self.writable
    }

    /// Digests of the files that were read, to tell later whether they have changed.
    pub fn fingerprint(&self) -> &Fingerprint {
        &self.fingerprint
    }

    /// Vets commands, with the approved copies of project files.
    pub fn programs(&self) -> Programs<'_> {
        let copies = self.approved.iter().map(|(layer, approved)| (*layer, approved.programs()));
        Programs::new(&self.caller, &self.bases, &self.writable, copies.collect())
    }

    /// Whether some secret is taken from this environment variable.
    pub fn is_secret_source(&self, variable: &str) -> bool {
        let mut sources = self.config.secrets.values().map(|secret| &secret.value.source);
        sources.any(|source| matches!(source, SecretSource::Env(name) if name.as_str() == variable))
    }

    /// Forgets each secret that `is_needed` does not want, so that it is never fetched.
    pub fn retain_secrets(&mut self, is_needed: impl Fn(&SecretId) -> bool) {
        self.config.secrets.retain(|id, _| is_needed(id));
    }
}
