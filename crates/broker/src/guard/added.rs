//! Guards a path that is granted while its session runs, as the session's own guard would have.

use std::path::{Path, PathBuf};

use confine::Policy;
use git_guard::{Guard, GuardPlan, Report, Sandboxes};
use project::ApprovedProject;
use records::{Environment, Refusal};
use session_shim::SandboxControl;
use store::WriteLease;

use super::after_kill::check_command;
use super::env_files::EnvFileRules;
use super::spec::{guard_host, guard_spec};
use super::workloads::{record_writable_paths, start_guard};
use crate::policy::Access;

/// The guard of one write grant that was added. It must outlive the agent's sandbox.
#[derive(Debug)]
pub(crate) struct AddedGuard {
    guard: Guard,
    lease: WriteLease,
}

/// A grant that is about to be added to the agent's sandbox.
pub(crate) struct AddedGrant<'a> {
    /// The project, with the grant.
    pub(crate) project: &'a ApprovedProject,
    /// The grant's real path.
    pub(crate) path: &'a Path,
    /// The grant and the rules within it, to which the guard adds its own.
    pub(crate) rules: &'a mut Policy,
}

impl AddedGrant<'_> {
    /// Hides the `.env` files in a grant that is only read.
    pub(crate) fn hide_env_files(self, hidden: &[PathBuf]) -> Result<Report, Refusal> {
        let plan = GuardPlan::for_reading(guard_spec(self.project, hidden));
        let env_files = EnvFileRules::for_added_grant(self.project, self.path, Access::Read);
        let sandboxes = Sandboxes { agent: None, others: vec![self.rules] };
        start_guard(&mut Guard::open(plan, "")?, sandboxes, &env_files)
    }

    /// Records how a write grant stands, and follows it from now on. `plan` is for it alone.
    pub(crate) fn start_guard(
        self,
        plan: GuardPlan,
        sandbox: &SandboxControl,
    ) -> Result<(AddedGuard, Report), Refusal> {
        let Self { project, path, rules } = self;
        let host = project.host();
        record_writable_paths(project)?;
        let lease = WriteLease::take(&host.app_dirs, [path])?;
        plan.protect_from_agent(rules);

        let id = format!("grant-{}", store::random_name()?);
        let mut guard = Guard::open(plan, &id)?;
        if guard.has_trees() {
            let (directory, death_note) = guard.prepare_for_kill()?;
            sandbox.also_run_if_killed(check_command(host, &guard, &id), directory, death_note)?;
        }
        // With mounts, the guard sets no variable.
        let mut env = Environment::default();
        let sandboxes = Sandboxes { agent: Some((rules, &mut env)), others: Vec::new() };
        let env_files = EnvFileRules::for_added_grant(project, path, Access::Write);
        let report = start_guard(&mut guard, sandboxes, &env_files)?;
        guard.watch_in_background(Some(sandbox.clone()))?;
        Ok((AddedGuard { guard, lease }, report))
    }
}

/// Checks what killed sessions have left at the real path `grant`. Call it before its guard is planned.
pub(crate) fn check_abandoned_in(
    project: &ApprovedProject,
    grant: &Path,
) -> Result<Report, Refusal> {
    let mut host = guard_host(project.host());
    host.backend = Some(project.config().chosen_backend());
    git_guard::check_abandoned_trees(&host, &[grant], None)
}

impl AddedGuard {
    pub(crate) fn roots(&self) -> impl Iterator<Item = PathBuf> {
        self.guard.roots().map(Path::to_owned)
    }

    pub(crate) fn hidden_env_files(&self) -> &[PathBuf] {
        self.guard.hidden_env_files()
    }

    /// Call it once the sandbox is dead, and before its shim is let go. The result is to be finished.
    pub(crate) fn after_exit(mut self) -> Guard {
        self.guard.note_sandboxes_dead();
        drop(self.lease);
        self.guard
    }
}
