//! Adds the user's grants of files and directories to a sandbox's policy.

use std::path::{Path, PathBuf};

use config_layers::{Config, Origin};
use confine::{Found, Policy};
use git_guard::GuardPlan;
use project::{ApprovedProject, is_session_tmp};
use records::{Code, Refusal};
use store::{WritablePaths, real_path};

use super::alternates::Alternates;
use super::diagnostics::describe;
use super::snapshots;

/// Where the sandbox's home goes when a grant shows the real one.
const MOVED_HOME: &str = "/.airlock/home";

/// What a grant lets a sandbox do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

/// The real path of a grant, unless it does not exist or a sandbox could have redirected it.
pub(crate) fn resolve_grant(
    writable: &WritablePaths,
    path: &Path,
    origin: &Origin,
) -> Result<PathBuf, Refusal> {
    let resolved = writable.resolve_safely(path)?;
    if resolved.found == Found::Missing {
        let cause = format!("{path:?} is granted, and does not exist");
        return Err(origin.refuse(Code::ConfigInvalid, cause, "Create it, or correct the grant."));
    }
    Ok(resolved.real)
}

/// Whether one of the config's `hide` rules covers the real path `path`.
pub(crate) fn is_hidden_by(config: &Config, path: &Path) -> bool {
    let mut rules = config.agent.hide.iter();
    rules.any(|rule| rule.value.resolved(real_path).matches_path_or_ancestor(path))
}

/// A policy that grants are being added to, and the real paths that they cover.
pub(crate) struct Grants<'a> {
    project: &'a ApprovedProject,
    /// Whose sandbox it is, for diagnostics.
    workload: &'a str,
    policy: Policy,
    granted: Vec<PathBuf>,
}

impl<'a> Grants<'a> {
    pub(crate) fn new(project: &'a ApprovedProject, workload: &'a str, policy: Policy) -> Self {
        Self { project, workload, policy, granted: Vec::new() }
    }

    /// Grants the project's root, and its repository if that lies elsewhere. The objects that it
    /// borrows can only be read.
    pub(crate) fn add_project(&mut self, access: Access, alternates: &Alternates) {
        for path in &alternates.shown {
            tracing::debug!(to = self.workload, ?path, reason = "git's alternates", "grant");
            self.policy.read_if_possible(path);
        }
        let root = &self.project.bases().root;
        let mut paths = vec![root.clone()];
        paths.extend(git_repo::repository_outside(root));
        for path in paths {
            tracing::debug!(to = self.workload, ?path, ?access, reason = "the project", "grant");
            match access {
                Access::Read => self.policy.read(&path),
                Access::Write => self.policy.write(&path),
            };
            self.granted.push(path);
        }
    }

    /// Grants `path`, unless it does not exist or a sandbox could have redirected it.
    pub(crate) fn add(
        &mut self,
        path: &Path,
        access: Access,
        origin: &Origin,
    ) -> Result<(), Refusal> {
        if is_session_tmp(path) {
            return Ok(());
        }
        self.granted.push(resolve_grant(self.project.writable(), path, origin)?);
        tracing::debug!(to = self.workload, ?path, ?access, reason = describe(origin), "grant");

        if access == Access::Write {
            self.policy.write(path);
            return Ok(());
        }
        let real = real_path(path);
        match snapshots::copy_containing(self.project, &real) {
            Some(copy) => snapshots::grant_within(self.project, copy, &real, &mut self.policy)?,
            None => {
                self.policy.read(path);
                self.hide_git_credentials_in(&real);
            }
        }
        Ok(())
    }

    /// Like [`add`](Self::add), for several paths that one setting grants.
    pub(crate) fn add_all(
        &mut self,
        paths: &[PathBuf],
        access: Access,
        origin: &Origin,
    ) -> Result<(), Refusal> {
        for path in paths {
            self.add(path, access, origin)?;
        }
        Ok(())
    }

    /// Whether a grant shows the host's own `path`.
    pub(crate) fn covers(&self, path: &Path) -> bool {
        let path = real_path(path);
        self.granted.iter().any(|grant| path.starts_with(grant))
    }

    /// The real path of each grant so far.
    pub(crate) fn real_paths(&self) -> Vec<PathBuf> {
        self.granted.clone()
    }

    /// The path of the sandbox's own home directory. It is the user's, if that path is free.
    pub(crate) fn home_path(&self) -> PathBuf {
        let home = &self.project.bases().home;
        let real_home = real_path(home);
        let is_reserved = ["/", "/tmp", "/var/tmp"].iter().any(|path| real_home == Path::new(path));
        if is_reserved || self.covers(home) { MOVED_HOME.into() } else { home.clone() }
    }

    /// Whether the sandbox needs a `/var/tmp` of its own: no grant shows the host's, and that is not
    /// just a link to `/tmp`.
    pub(crate) fn needs_var_tmp(&self) -> bool {
        let var_tmp = Path::new("/var/tmp");
        !self.covers(var_tmp) && real_path(var_tmp) != real_path(Path::new("/tmp"))
    }

    /// The policy, with an empty `/var/tmp` if it needs one. It still lacks a home and `/tmp`.
    pub(crate) fn finish(mut self) -> Policy {
        if self.needs_var_tmp() {
            self.policy.temporary("/var/tmp");
        }
        self.policy
    }

    /// Like [`finish`](Self::finish), for a caller that supplies `/var/tmp` itself.
    pub(crate) fn finish_without_var_tmp(self) -> Policy {
        self.policy
    }

    /// Hides the credentials in the git configs of the repositories that a read grant shows.
    fn hide_git_credentials_in(&mut self, real_grant: &Path) {
        let project = self.project;
        let config = project.config();
        // The guard sees to what can be written, and a snapshot's source is hidden whole.
        let has_other_rule = |path: &Path| {
            let mut snapshots = config.snapshots.values();
            project.writable().session_paths().any(|place| path.starts_with(place))
                || snapshots.any(|snapshot| path.starts_with(real_path(&snapshot.value.path)))
                || config.agent.hide.iter().any(|rule| rule.value.matches_path_or_ancestor(path))
        };
        GuardPlan::redact_credentials_in(real_grant, has_other_rule, &mut self.policy);
    }
}
