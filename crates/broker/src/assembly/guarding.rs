//! Starts the git guard before any sandbox, and says how each tool and MCP server comes under it.

use std::path::{Path, PathBuf};

use config_layers::PathPattern;
use confine::Policy;
use git_guard::{Guard, GuardPlan, GuardSpec, Report, Sandboxes};
use host_context::HostContext;
use records::{Environment, Refusal};
use session_shim::{KillWatch, Shim};
use store::{Writable, real_path};

use crate::{guard, sandbox};
use project::ApprovedProject;

/// The proof that the tools and servers of a process are guarded.
#[derive(Debug)]
pub(crate) struct Guarding {
    /// With none, they are under the guard of the agent's session.
    each: Option<EachSandbox>,
}

/// What it takes to give a sandbox a guard of its own.
#[derive(Debug)]
struct EachSandbox {
    caller: HostContext,
    spec: GuardSpec,
    env_files: EnvFileRules,
}

/// What a sandbox runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Workload {
    /// One call of a tool.
    Call,
    /// An MCP server, which lives for as long as its client does.
    Server,
}

/// Which `.env` files are hidden, apart from those in the trees that are guarded.
#[derive(Debug, Clone)]
pub(crate) struct EnvFileRules {
    reveal: Vec<PathPattern>,
    /// The project, and the other checkouts that the agent may read.
    pub(crate) checkouts: Vec<PathBuf>,
}

impl EnvFileRules {
    pub(crate) fn is_revealed(&self, path: &Path) -> bool {
        self.reveal.iter().any(|pattern| pattern.covers(path))
    }
}

pub(crate) fn env_file_rules(project: &ApprovedProject) -> EnvFileRules {
    let agent = &project.config().agent;
    let mut checkouts = vec![project.bases().root.clone()];
    for grant in agent.read.iter().chain(&project.config().tools_read) {
        if grant.value.join(".git").exists() {
            checkouts.push(real_path(&grant.value));
        }
    }
    let reveal = agent.reveal.iter().map(|rule| rule.value.clone()).collect();
    EnvFileRules { reveal, checkouts }
}

/// The guard of an agent's session, once it has started.
#[derive(Debug)]
pub(crate) struct SessionGuard {
    pub(crate) guard: Guard,
    pub(crate) kill_watch: Option<KillWatch>,
    pub(crate) guarding: Guarding,
    /// The real paths of the `.env` files that the sandboxes cannot read.
    pub(crate) hidden_env_files: Vec<PathBuf>,
}

/// The sandboxes of an agent's session.
#[derive(Debug)]
pub(crate) struct SessionSandboxes<'a> {
    pub(crate) agent: (&'a mut Policy, &'a mut Environment),
    /// The policy of each tool and MCP server.
    pub(crate) others: Vec<&'a mut Policy>,
    /// The agent's shim.
    pub(crate) shim: &'a mut Shim,
}

impl Guarding {
    /// One guard for an agent and all that it calls, for as long as the agent runs.
    pub(crate) fn for_session(
        project: &ApprovedProject,
        plan: GuardPlan,
        id: &str,
        sandboxes: SessionSandboxes<'_>,
        warn: &dyn Fn(&str),
    ) -> Result<SessionGuard, Refusal> {
        sandbox::record_reach(project)?;
        let SessionSandboxes { agent, others, shim } = sandboxes;
        let env_files = env_file_rules(project);
        let mut guard = Guard::open(plan, id)?;
        let kill_watch = settle_if_killed(project.host(), &guard, id, shim)?;
        guard::tell(&start(&mut guard, Some(agent), others, &env_files)?, warn);
        let hidden_env_files = guard.hidden_env_files().to_vec();
        Ok(SessionGuard { guard, kill_watch, guarding: Self { each: None }, hidden_env_files })
    }

    /// A guard for each sandbox, for as long as that runs. It is for a process that has no agent of
    /// its own: such a one runs for days, and what changes between its calls is the user's.
    pub(crate) fn for_each_sandbox(
        project: &ApprovedProject,
        hidden: &[PathBuf],
        warn: &dyn Fn(&str),
    ) -> Result<Self, Refusal> {
        if project.writable().places().next().is_some() {
            guard::settle_earlier(project, None, warn)?;
            sandbox::record_reach(project)?;
        }
        let each = EachSandbox {
            caller: project.host().clone(),
            spec: guard::spec(project, hidden),
            env_files: env_file_rules(project),
        };
        Ok(Self { each: Some(each) })
    }

    /// Call it before `shim` is given `policy`. The sandbox must be dead before the result is dropped.
    pub(crate) fn guard(
        &self,
        workload: Workload,
        policy: &mut Policy,
        shim: &mut Shim,
    ) -> Result<SandboxGuard, Refusal> {
        let Some(each) = &self.each else { return Ok(SandboxGuard::default()) };
        let plan = each.plan(workload, policy)?;
        plan.protect_from_tools(policy);
        each.cover_git_credentials(policy);
        let id = format!("call-{}", store::random_name()?);
        let mut guard = match workload {
            Workload::Call => Guard::open(plan, &id)?,
            Workload::Server => Guard::open_for_server(plan, &id, shim.id())?,
        };
        // The shim keeps the watch, and lets it go when it is dropped.
        settle_if_killed(&each.caller, &guard, &id, shim)?;
        let at_start = start(&mut guard, None, vec![policy], &each.env_files)?;
        guard.watch_in_background()?;
        Ok(SandboxGuard { guard: Some(guard), at_start })
    }

    /// Goes through the start of a call of a tool with `policy`, and starts nothing. The user then
    /// hears at once what the guard has to say, or why it would refuse.
    pub(crate) fn rehearse(&self, policy: &Policy, warn: &dyn Fn(&str)) -> Result<(), Refusal> {
        let Some(each) = &self.each else { return Ok(()) };
        let id = format!("call-{}", store::random_name()?);
        let mut guard = Guard::open(each.plan(Workload::Call, policy)?, &id)?;
        guard::tell(&start(&mut guard, None, vec![&mut policy.clone()], &each.env_files)?, warn);
        guard::tell(&guard.finish(None, None), warn);
        Ok(())
    }
}

impl EachSandbox {
    /// In a session, the guard covers them wherever any sandbox writes. Here it knows only what this
    /// one writes, so that leaves the places that this one merely reads, such as the project.
    fn cover_git_credentials(&self, policy: &mut Policy) {
        let own: Vec<PathBuf> = policy.write_grants().map(real_path).collect();
        let has_other_rule = |path: &Path| {
            let is_above = |place: &PathBuf| path.starts_with(place);
            !self.spec.writable.places().any(|place| path.starts_with(place))
                || own.iter().chain(&self.spec.hidden).any(is_above)
        };
        let grants: Vec<PathBuf> = policy.grants().map(real_path).collect();
        for grant in grants.iter().filter(|grant| !own.contains(grant)) {
            GuardPlan::cover_credentials_in(grant, has_other_rule, policy);
        }
    }

    /// Guards only what this one sandbox can write.
    fn plan(&self, workload: Workload, policy: &Policy) -> Result<GuardPlan, Refusal> {
        let writable = Writable::new(policy.write_grants())?;
        let writes_project = writable.places().any(|place| place == self.spec.root);
        let spec = GuardSpec { writable, ..self.spec.clone() };
        if writes_project && workload == Workload::Call {
            return Ok(GuardPlan::for_session(spec));
        }
        let plan = GuardPlan::for_server(spec);
        plan.refuse_unguarded_files()?;
        Ok(plan)
    }
}

/// The guard of one tool's or server's sandbox, unless a session's covers that.
#[derive(Debug, Default)]
pub(crate) struct SandboxGuard {
    guard: Option<Guard>,
    /// What was waiting for the user before the sandbox started.
    pub(crate) at_start: Report,
}

impl SandboxGuard {
    /// Checks what the sandbox, which must be dead, has written.
    pub(crate) fn finish(self) -> Report {
        self.guard.map(|guard| guard.finish(None, None)).unwrap_or_default()
    }

    /// Like [`finish`](Self::finish), for the caller of a tool, who is not the user. Returns only
    /// what is new, and leaves it on record for the user.
    pub(crate) fn finish_for_caller(self) -> String {
        let old_lines = self.at_start.lines();
        let mut text = String::new();
        for line in self.finish().lines() {
            if !old_lines.contains(&line) {
                text += &format!("warning: {line}\n");
            }
        }
        text
    }
}

/// The shim is told before the guard starts, so that no kill can leave a journal open.
fn settle_if_killed(
    caller: &HostContext,
    guard: &Guard,
    id: &str,
    shim: &mut Shim,
) -> Result<Option<KillWatch>, Refusal> {
    if !guard.has_trees() {
        return Ok(None);
    }
    guard::settle_if_killed(caller, guard, id, shim).map(Some)
}

fn start<'a>(
    guard: &mut Guard,
    agent: Option<(&'a mut Policy, &'a mut Environment)>,
    others: Vec<&'a mut Policy>,
    env_files: &EnvFileRules,
) -> Result<Report, Refusal> {
    let mut sandboxes = Sandboxes { agent, others };
    let mut report = guard.start(&mut sandboxes)?;
    let is_revealed = |path: &Path| env_files.is_revealed(path);
    guard.hide_env_files(&mut sandboxes, &env_files.checkouts, &is_revealed, &mut report)?;
    Ok(report)
}
