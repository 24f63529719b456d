//! The parts that an agent's sandbox and a tool's are both built from.

pub(crate) mod environment;
pub(crate) mod etc;
mod patterns;
mod reach;

use std::path::{Path, PathBuf};

use config_layers::{Config, Origin, SecretSource};
use confine::{Found, Policy};
use git_guard::GuardPlan;
use records::{Code, Refusal};
use store::{AppDirs, PrivateDir, ProjectState, real_path};

pub(crate) use self::reach::record_reach;
use crate::snapshots::show_granted;
pub(crate) use host_context::Toolchains;
use project::ApprovedProject;
use project::is_session_tmp;

/// Where the sandbox's home goes when a grant shows the real one.
const MOVED_HOME: &str = "/.airlock/home";

/// What holds in every sandbox of a session, and the user's own files that are hidden from them all.
pub(crate) fn common(project: &ApprovedProject) -> Result<(Policy, Vec<PathBuf>), Refusal> {
    let (config, mut policy) = (project.config(), Policy::new());
    policy.read_system().backend(config.chosen_backend());
    let originals: Vec<_> = config.snapshots.values().map(|it| it.value.path.clone()).collect();
    let patterns::Expanded { mut hidden, protected } = patterns::expand(config, project.bases())?;
    hidden.extend(secret_files(config));
    for path in
        project.host().app_dirs.private().chain(hidden.iter().chain(&originals).map(|it| &**it))
    {
        policy.hide(path);
    }
    for path in protected {
        policy.protect(path);
    }
    Ok((policy, hidden))
}

pub(crate) fn secret_files(config: &Config) -> impl Iterator<Item = PathBuf> {
    let sources = config.secrets.values().filter_map(|secret| match &secret.value.source {
        SecretSource::File(path) => Some(path.clone()),
        _ => None,
    });
    let private_halves = config.ssh.keys.iter().map(|key| key.value.with_extension(""));
    let with_password = config.network.upstream_proxy.iter().filter(|url| url.value.contains('@'));
    let configs = with_password.filter_map(|url| Some(url.origin.file_and_line()?.0.to_owned()));
    sources.chain(private_halves.filter(|path| path.is_file())).chain(configs)
}

/// Adds the user's grants to a policy, and keeps track of what they cover.
pub(crate) struct Grants<'a> {
    project: &'a ApprovedProject,
    policy: Policy,
    granted: Vec<PathBuf>,
}

impl<'a> Grants<'a> {
    pub(crate) fn new(project: &'a ApprovedProject, policy: Policy) -> Self {
        Self { project, policy, granted: Vec::new() }
    }

    /// The root, and its repository if that lies elsewhere.
    pub(crate) fn project(&mut self, writable: bool) {
        let root = &self.project.bases().root;
        for path in [root.clone()].into_iter().chain(git_repo::repository_outside(root)) {
            _ = if writable { self.policy.write(&path) } else { self.policy.read(&path) };
            self.granted.push(path);
        }
    }

    pub(crate) fn read(&mut self, path: &Path, origin: &Origin) -> Result<(), Refusal> {
        if self.admit(path, origin)?
            && !show_granted(self.project, &mut self.policy, &real_path(path))?
        {
            self.policy.read(path);
            cover_git_credentials(self.project, path, &mut self.policy);
        }
        Ok(())
    }

    pub(crate) fn write(&mut self, path: &Path, origin: &Origin) -> Result<(), Refusal> {
        self.admit(path, origin).map(|admitted| _ = admitted.then(|| self.policy.write(path)))
    }

    /// Whether a grant shows the host's own `path`.
    pub(crate) fn covers(&self, path: &Path) -> bool {
        let path = real_path(path);
        self.granted.iter().any(|grant| path.starts_with(grant))
    }

    /// The path of the sandbox's own home directory: the user's, if that is free.
    pub(crate) fn home(&self) -> PathBuf {
        let home = &self.project.bases().home;
        let taken = self.covers(home)
            || ["/", "/tmp", "/var/tmp"].map(PathBuf::from).contains(&real_path(home));
        if taken { MOVED_HOME.into() } else { home.clone() }
    }

    /// The policy, which still lacks a home and `/tmp`.
    pub(crate) fn finish(mut self) -> Policy {
        if self.needs_var_tmp() {
            self.policy.temporary("/var/tmp");
        }
        self.policy
    }

    /// Like [`finish`](Self::finish), and it lacks `/var/tmp` too.
    pub(crate) fn finish_without_var_tmp(self) -> Policy {
        self.policy
    }

    /// Whether the sandbox needs a `/var/tmp` of its own: no grant shows the host's, and that is not
    /// just a link to `/tmp`.
    pub(crate) fn needs_var_tmp(&self) -> bool {
        let var_tmp = Path::new("/var/tmp");
        !self.covers(var_tmp) && real_path(var_tmp) != real_path(Path::new("/tmp"))
    }

    /// Checks that a grant exists and that no sandbox could have redirected it.
    fn admit(&mut self, path: &Path, origin: &Origin) -> Result<bool, Refusal> {
        if is_session_tmp(path) {
            return Ok(false);
        }
        let place = self.project.writable().resolve_safely(path)?;
        if place.found == Found::Missing {
            let cause = format!("{path:?} is granted, and does not exist");
            return Err(origin.refuse(
                Code::ConfigInvalid,
                cause,
                "Create it, or correct the grant.",
            ));
        }
        self.granted.push(place.real);
        Ok(true)
    }
}

/// Keeps out of sight the credentials in the repositories that a read grant shows.
fn cover_git_credentials(project: &ApprovedProject, grant: &Path, policy: &mut Policy) {
    let config = project.config();
    // The guard covers what can be written, and a snapshot is shown in place of its original.
    let has_other_rule = |path: &Path| {
        project.writable().places().any(|place| path.starts_with(place))
            || config.snapshots.values().any(|it| path.starts_with(real_path(&it.value.path)))
            || config.agent.hide.iter().any(|rule| rule.value.covers(path))
    };
    GuardPlan::cover_credentials_in(&real_path(grant), has_other_rule, policy);
}

/// The directory for all that Airlock keeps for the project at `root`. No sandbox sees it.
pub(crate) fn holder(places: &AppDirs, root: &Path) -> Result<PrivateDir, Refusal> {
    ProjectState::locate(places, root)?.data_directory()
}
