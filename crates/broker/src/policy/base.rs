//! The rules that hold in every sandbox of a session.

use std::path::PathBuf;

use config_layers::{Config, SecretSource};
use confine::Policy;
use project::ApprovedProject;
use records::Refusal;

use super::alternates::Alternates;
use super::diagnostics::log_restrictions;
use super::patterns;

/// What every sandbox starts from: it reads the system, and no grant opens what is hidden here.
#[derive(Debug)]
pub(crate) struct BasePolicy {
    pub(crate) policy: Policy,
    /// The user's own files that are hidden: those that `hide` names, and those that hold secrets.
    pub(crate) hidden: Vec<PathBuf>,
    /// The paths that `protect` names.
    pub(crate) protected: Vec<PathBuf>,
    /// What each sandbox that has the project needs beside it.
    pub(crate) alternates: Alternates,
}

impl BasePolicy {
    pub(crate) fn for_project(project: &ApprovedProject) -> Result<Self, Refusal> {
        let Restrictions { mut policy, hidden, protected } = Restrictions::of(project)?;
        tracing::debug!(
            to = "every sandbox",
            reason = "the system's programs and settings",
            "grant"
        );
        policy.read_system();
        Ok(Self { policy, hidden, protected, alternates: Alternates::of(project)? })
    }
}

/// The part of a [`BasePolicy`] that hides and protects. Its policy grants nothing.
#[derive(Debug)]
pub(crate) struct Restrictions {
    pub(crate) policy: Policy,
    pub(crate) hidden: Vec<PathBuf>,
    pub(crate) protected: Vec<PathBuf>,
}

impl Restrictions {
    pub(crate) fn of(project: &ApprovedProject) -> Result<Self, Refusal> {
        let _phase = tracing::debug_span!("expand hide and protect").entered();
        let config = project.config();
        log_restrictions(config);
        let patterns::Expanded { mut hidden, protected } =
            patterns::expand(config, project.bases())?;
        hidden.extend(secret_files(config));

        let mut policy = Policy::new();
        policy.backend(config.chosen_backend());
        for directory in project.host().app_dirs.private_paths() {
            tracing::debug!(path = ?directory, reason = "Airlock's own files", "hide");
            policy.hide(directory);
        }
        for path in &hidden {
            tracing::debug!(?path, "hide");
            policy.hide(path);
        }
        // A sandbox sees only the copy of a snapshot's source.
        for snapshot in config.snapshots.values() {
            policy.hide(&snapshot.value.path);
        }
        for path in &protected {
            tracing::debug!(?path, "protect");
            policy.protect(path);
        }
        Ok(Self { policy, hidden, protected })
    }
}

/// The files in which the config's secrets are kept.
pub(super) fn secret_files(config: &Config) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for secret in config.secrets.values() {
        if let SecretSource::File(path) = &secret.value.source {
            files.push(path.clone());
        }
    }
    for public_key in &config.ssh.keys {
        let private_key = public_key.value.with_extension("");
        if private_key.is_file() {
            files.push(private_key);
        }
    }
    // A proxy's URL may have a password in it, and then the config file that names it is a secret.
    if let Some(url) = &config.network.upstream_proxy
        && url.value.contains('@')
        && let Some((config_file, _)) = url.origin.file_and_line()
    {
        files.push(config_file.to_owned());
    }
    files
}
