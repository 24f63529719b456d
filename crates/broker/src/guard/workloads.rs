//! Starts the guard before any sandbox, and says how each tool and MCP server comes under it.

use std::path::{Path, PathBuf};

use confine::Policy;
use git_guard::{Guard, GuardPlan, GuardSpec, Report, Sandboxes};
use host_context::HostContext;
use project::ApprovedProject;
use records::Refusal;
use session_shim::{KillWatch, Launch, Shim};
use store::{ProjectState, WritableHistory, WritablePaths, WriteLease, real_path};

use super::after_kill::arrange_check_after_kill;
use super::env_files::EnvFileRules;
use super::reports::{check_abandoned_sessions, show_report};
use super::spec::guard_spec;

/// The one guard of an agent and of all that it calls. It lasts for as long as the agent runs.
#[derive(Debug)]
pub(crate) struct SessionGuard {
    pub(crate) guard: Guard,
    /// Later shims must be started under this, so that the check after a kill waits for them.
    pub(crate) kill_watch: Option<KillWatch>,
    pub(crate) workload_guards: WorkloadGuards,
    /// It must outlive the sandboxes.
    pub(crate) lease: WriteLease,
}

/// The sandboxes of an agent's session, which the guard adds its mounts to.
#[derive(Debug)]
pub(crate) struct SessionSandboxes<'a> {
    pub(crate) agent: &'a mut Launch,
    pub(crate) agent_shim: &'a mut Shim,
    /// The policy of each tool and MCP server.
    pub(crate) others: Vec<&'a mut Policy>,
    pub(crate) env_files: EnvFileRules,
}

impl SessionGuard {
    /// Records how the project stands, and gives the sandboxes their private copies.
    pub(crate) fn start(
        project: &ApprovedProject,
        plan: GuardPlan,
        session_id: &str,
        sandboxes: SessionSandboxes<'_>,
        warn: &dyn Fn(&str),
    ) -> Result<Self, Refusal> {
        let _phase = tracing::debug_span!("guard the session").entered();
        let SessionSandboxes { agent, agent_shim, others, env_files } = sandboxes;
        record_writable_paths(project)?;
        let lease = WriteLease::take(&project.host().app_dirs, project.writable().session_paths())?;

        let mut guard = Guard::open(plan, session_id)?;
        let kill_watch = arrange_check_after_kill(project.host(), &guard, session_id, agent_shim)?;
        let sandboxes = Sandboxes { agent: Some((&mut agent.policy, &mut agent.env)), others };
        let report = start_guard(&mut guard, sandboxes, &env_files)?;
        show_report(&report, warn);

        let workload_guards = WorkloadGuards { per_sandbox: None };
        Ok(Self { guard, kill_watch, workload_guards, lease })
    }
}

/// What a sandbox runs, when that is not the agent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Workload {
    /// One call of a tool.
    Call,
    /// An MCP server, which lives for as long as its client does.
    Server,
}

/// Makes sure that each tool and MCP server of this process is guarded.
#[derive(Debug)]
pub(crate) struct WorkloadGuards {
    /// It is `None` when they are all under a [`SessionGuard`].
    per_sandbox: Option<PerSandbox>,
}

impl WorkloadGuards {
    /// Gives each sandbox a guard of its own, for as long as it runs. This is for a process that has
    /// no agent. Such a process runs for days, and what changes between its calls is the user's.
    pub(crate) fn per_sandbox(
        project: &ApprovedProject,
        hidden: &[PathBuf],
        warn: &dyn Fn(&str),
    ) -> Result<Self, Refusal> {
        if project.writable().session_paths().next().is_some() {
            check_abandoned_sessions(project, None, warn)?;
            record_writable_paths(project)?;
        }
        let per_sandbox = PerSandbox {
            host: project.host().clone(),
            spec: guard_spec(project, hidden),
            env_files: EnvFileRules::of(project),
        };
        Ok(Self { per_sandbox: Some(per_sandbox) })
    }

    /// Guards one sandbox. Call it before `shim` is given `policy`. The sandbox must be dead before
    /// the result is dropped.
    pub(crate) fn start(
        &self,
        workload: Workload,
        policy: &mut Policy,
        shim: &mut Shim,
    ) -> Result<SandboxGuard, Refusal> {
        let Some(per_sandbox) = &self.per_sandbox else { return Ok(SandboxGuard::default()) };
        let plan = per_sandbox.plan(workload, policy)?;
        plan.protect_from_tools(policy);
        per_sandbox.hide_git_credentials(policy);

        let lease = per_sandbox.take_lease(policy)?;
        let id = new_call_id()?;
        let mut guard = match workload {
            Workload::Call => Guard::open(plan, &id)?,
            Workload::Server => Guard::open_for_server(plan, &id, shim.id())?,
        };
        // No later shim needs the watch. This shim keeps it until it is dropped.
        arrange_check_after_kill(&per_sandbox.host, &guard, &id, shim)?;
        let sandboxes = Sandboxes { agent: None, others: vec![policy] };
        let report_at_start = start_guard(&mut guard, sandboxes, &per_sandbox.env_files)?;
        guard.watch_in_background(None)?;
        Ok(SandboxGuard { guard: Some(guard), _lease: Some(lease), report_at_start })
    }

    /// Starts and ends a guard as for a call of a tool with `policy`, and runs nothing. The user
    /// then hears at once what the guard has to say, or why it would refuse.
    pub(crate) fn dry_run(&self, policy: &Policy, warn: &dyn Fn(&str)) -> Result<(), Refusal> {
        let Some(per_sandbox) = &self.per_sandbox else { return Ok(()) };
        let mut guard = Guard::open(per_sandbox.plan(Workload::Call, policy)?, &new_call_id()?)?;
        let mut policy = policy.clone();
        let sandboxes = Sandboxes { agent: None, others: vec![&mut policy] };
        show_report(&start_guard(&mut guard, sandboxes, &per_sandbox.env_files)?, warn);
        show_report(&guard.finish(None, None), warn);
        Ok(())
    }
}

/// What it takes to give a sandbox a guard of its own.
#[derive(Debug)]
struct PerSandbox {
    host: HostContext,
    spec: GuardSpec,
    env_files: EnvFileRules,
}

impl PerSandbox {
    /// Plans a guard for only what this one sandbox can write.
    fn plan(&self, workload: Workload, policy: &Policy) -> Result<GuardPlan, Refusal> {
        let writable = WritablePaths::new(policy.write_grants())?;
        let writes_project = writable.session_paths().any(|place| place == self.spec.root);
        let spec = GuardSpec { writable, ..self.spec.clone() };
        if writes_project && workload == Workload::Call {
            return Ok(GuardPlan::for_session(spec));
        }
        let plan = GuardPlan::for_server(spec);
        plan.refuse_unguarded_files()?;
        Ok(plan)
    }

    /// A lease on those of the project's writable paths that this one sandbox can write.
    fn take_lease(&self, policy: &Policy) -> Result<WriteLease, Refusal> {
        let own_writable: Vec<PathBuf> = policy.write_grants().map(real_path).collect();
        let is_own = |path: &&Path| own_writable.iter().any(|own| own == path);
        WriteLease::take(&self.host.app_dirs, self.spec.writable.session_paths().filter(is_own))
    }

    /// Hides the credentials in the git configs that this sandbox only reads and another can write.
    ///
    /// A session's guard hides those wherever any sandbox writes. This guard knows only what this
    /// sandbox writes, which may not include the project.
    fn hide_git_credentials(&self, policy: &mut Policy) {
        let own_writable: Vec<PathBuf> = policy.write_grants().map(real_path).collect();
        let has_other_rule = |path: &Path| {
            let is_writable_by_any =
                self.spec.writable.session_paths().any(|top| path.starts_with(top));
            let mut handled = own_writable.iter().chain(&self.spec.hidden);
            !is_writable_by_any || handled.any(|top| path.starts_with(top))
        };
        let grants: Vec<PathBuf> = policy.grants().map(real_path).collect();
        for grant in &grants {
            if !own_writable.contains(grant) {
                GuardPlan::redact_credentials_in(grant, has_other_rule, policy);
            }
        }
    }
}

/// The guard of one tool's or server's sandbox. It does nothing when a session's guard covers that.
#[derive(Debug, Default)]
pub(crate) struct SandboxGuard {
    guard: Option<Guard>,
    _lease: Option<WriteLease>,
    /// What was waiting for the user before the sandbox started.
    pub(crate) report_at_start: Report,
}

impl SandboxGuard {
    /// Checks what the sandbox, which must be dead, has written.
    pub(crate) fn finish(self) -> Report {
        match self.guard {
            Some(guard) => guard.finish(None, None),
            None => Report::default(),
        }
    }

    /// Like [`finish`](Self::finish), for the caller of a tool, who is not the user. It returns only
    /// the warnings that are new, and leaves them on record for the user.
    pub(crate) fn finish_for_caller(self) -> String {
        let old_lines = self.report_at_start.lines();
        let mut warnings = String::new();
        for line in self.finish().lines() {
            if !old_lines.contains(&line) {
                warnings += &format!("warning: {line}\n");
            }
        }
        warnings
    }
}

pub(super) fn start_guard(
    guard: &mut Guard,
    mut sandboxes: Sandboxes<'_>,
    env_files: &EnvFileRules,
) -> Result<Report, Refusal> {
    let mut report = guard.start(&mut sandboxes)?;
    let is_revealed = |path: &Path| env_files.is_revealed(path);
    guard.hide_env_files(&mut sandboxes, &env_files.checkouts, &is_revealed, &mut report)?;
    Ok(report)
}

/// Records what the sandboxes can write, so that no later session trusts a link or a program there.
/// Call it before any of them starts.
pub(super) fn record_writable_paths(project: &ApprovedProject) -> Result<(), Refusal> {
    let app_dirs = &project.host().app_dirs;
    let writable: Vec<&Path> = project.writable().session_paths().collect();
    WritableHistory::add(app_dirs, &writable)?;
    // A grant may be a project's directory. Replacing `.git` there must not make it another project.
    for grant in project.config().write_grants() {
        ProjectState::peek(app_dirs, &real_path(&grant))?.expect_any_repository()?;
    }
    Ok(())
}

fn new_call_id() -> Result<String, Refusal> {
    Ok(format!("call-{}", store::random_name()?))
}
