//! The agent's sandbox while it runs, and what has been added to it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use agent_home::GitIgnore;
use confine::Policy;
use git_guard::Guard;
use project::ApprovedProject;
use proxy_core::Proxy;
use records::{Code, Event, Refusal};
use rustix::process::Pid;
use session_shim::SandboxControl;
use store::{FileId, real_path};

use super::config_source::ConfigSource;
use super::grant::Lifetime;
use super::granted_files::GrantedFiles;
use super::stop::Stopping;
use crate::egress::{OpenPorts, SessionServices, lock};
use crate::guard::AddedGuard;
use crate::history::DraftPaths;
use crate::policy::Access;
use crate::workloads::{AgentVariables, Desktop};

/// What a launch knows of the agent's sandbox. None of it changes.
pub(crate) struct AgentParts {
    /// The project as it was at the launch.
    pub(crate) project: Arc<ApprovedProject>,
    pub(crate) config_source: ConfigSource,
    pub(crate) services: Arc<SessionServices>,
    pub(crate) control: SandboxControl,
    pub(crate) proxy: Proxy,
    pub(crate) policy: Policy,
    pub(crate) is_on_draft: bool,
    pub(crate) draft_paths: DraftPaths,
    /// Where the sandbox's own home is on the host.
    pub(crate) private_home: PathBuf,
    pub(crate) desktop: Desktop,
    pub(crate) variables: AgentVariables,
    /// The sandbox's processes descend from this one.
    pub(crate) shim_pid: u32,
    /// The [`offered_paths`](super::offered_paths) of the tools and MCP servers, if there are any.
    pub(crate) offered_to_others: Option<BTreeSet<PathBuf>>,
}

/// The agent's sandbox, once it has been built.
pub(crate) struct RunningAgent {
    pub(crate) parts: AgentParts,
    /// Whoever changes the sandbox holds this first. That may take seconds, for a large directory.
    guards: Mutex<Guards>,
    /// These two are never held for long.
    current: Mutex<Current>,
    ports: Mutex<AgentPorts>,
    pub(crate) stopping: Stopping,
}

/// The guards of the agent's write grants.
#[derive(Debug)]
pub(super) struct Guards {
    /// The root of each tree that the session's own guard, or one of the `added`, has.
    pub(super) roots: Vec<PathBuf>,
    pub(super) added: Vec<AddedGuard>,
    pub(super) files: GrantedFiles,
    /// It names the `.env` files that the guards have hidden.
    pub(super) git_ignore: GitIgnore,
    has_sandbox_ended: bool,
}

/// The session's config and paths as they are now.
#[derive(Debug)]
pub(super) struct Current {
    /// The project of the launch, with all that has been applied since.
    pub(super) project: Arc<ApprovedProject>,
    /// The project as it was last read.
    pub(super) loaded: Arc<ApprovedProject>,
    /// Whether some of that waits for a restart.
    pub(super) needs_restart: bool,
    pub(super) paths: Vec<AddedPath>,
    /// By real path, what each of the user's grants was when it was made.
    pub(super) mounted: BTreeMap<PathBuf, Option<FileId>>,
}

#[derive(Debug)]
pub(super) struct AgentPorts {
    pub(super) open: OpenPorts,
    /// The ports of the host's that the user has taken back. A reload does not open them again.
    pub(super) revoked: BTreeSet<u16>,
}

/// A path that was granted after the launch.
#[derive(Debug)]
pub(super) struct AddedPath {
    pub(super) real: PathBuf,
    pub(super) access: Access,
    pub(super) lifetime: Lifetime,
    /// The grant, and the rules within it.
    pub(super) rules: Policy,
}

impl RunningAgent {
    /// `guarded` are the roots of the trees that the session's guard has.
    pub(crate) fn new(
        parts: AgentParts,
        ports: OpenPorts,
        guarded: Vec<PathBuf>,
        git_ignore: GitIgnore,
    ) -> Self {
        let project = parts.project.clone();
        let agent = &project.config().agent;
        let mut mounted = BTreeMap::new();
        for grant in agent.read.iter().chain(&agent.write) {
            let real = real_path(&grant.value);
            mounted.insert(real.clone(), FileId::at(&real));
        }
        let loaded = project.clone();
        let current = Current { loaded, project, needs_restart: false, paths: Vec::new(), mounted };
        let mut files = GrantedFiles::default();
        for grant in parts.policy.write_grants() {
            files.add(&real_path(grant));
        }
        let guards = Guards {
            roots: guarded,
            added: Vec::new(),
            files,
            git_ignore,
            has_sandbox_ended: false,
        };
        Self {
            parts,
            guards: Mutex::new(guards),
            current: Mutex::new(current),
            ports: Mutex::new(AgentPorts { open: ports, revoked: BTreeSet::new() }),
            stopping: Stopping::default(),
        }
    }

    /// The project, with what has been applied since the launch.
    pub(crate) fn project(&self) -> Arc<ApprovedProject> {
        self.current().project.clone()
    }

    /// Whether the config on disk has anything that the session does not.
    pub(crate) fn has_config_changed(&self) -> bool {
        let current = self.current();
        current.needs_restart || current.loaded.fingerprint().has_changed()
    }

    /// The policy whose rules decide for the real path `path`.
    pub(crate) fn policy_for(&self, path: &Path) -> Policy {
        let mut deciding = &self.parts.policy;
        let current = self.current();
        let mut own_grants = deciding.write_grants().map(real_path);
        if !own_grants.any(|grant| path.starts_with(grant)) {
            // A later write grant covers a read grant, and otherwise what came first stays on top.
            let covering = || current.paths.iter().filter(|added| path.starts_with(&added.real));
            let added = covering().find(|it| it.access == Access::Write).or(covering().next());
            deciding = added.map_or(deciding, |added| &added.rules);
        }
        deciding.clone()
    }

    /// Call it once the sandbox is dead, and before its shim is let go. Nothing is granted after this.
    /// It returns the guards of the paths that were added, which are yet to be finished.
    pub(crate) fn note_exit(&self) -> Vec<Guard> {
        self.stopping.note_exit();
        let mut guards = lock(&self.guards);
        guards.has_sandbox_ended = true;
        guards.added.drain(..).map(AddedGuard::after_exit).collect()
    }

    /// Call it after [`note_exit`](Self::note_exit).
    pub(crate) fn take_granted_files(&self) -> GrantedFiles {
        std::mem::take(&mut lock(&self.guards).files)
    }

    /// Waits until no other change is under way.
    pub(super) fn begin_change(&self) -> Result<MutexGuard<'_, Guards>, Refusal> {
        let shim = i32::try_from(self.parts.shim_pid).ok().and_then(Pid::from_raw);
        if shim.is_some_and(platform::is_suspended) {
            let cause = format!("a session's process {} is stopped", self.parts.shim_pid);
            return Err(Refusal::new(Code::SessionStale, cause, "Continue it with `kill -CONT`."));
        }
        let guards = lock(&self.guards);
        if guards.has_sandbox_ended {
            let remedy = "Add `--save` to have it in the next one.";
            return Err(Refusal::new(Code::SessionInvalid, "the session is ending", remedy));
        }
        Ok(guards)
    }

    pub(super) fn current(&self) -> MutexGuard<'_, Current> {
        lock(&self.current)
    }

    pub(super) fn ports(&self) -> MutexGuard<'_, AgentPorts> {
        lock(&self.ports)
    }

    pub(super) fn record(&self, event: Event) {
        self.parts.services.log.record(event);
    }
}

impl fmt::Debug for RunningAgent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunningAgent").field("policy", &self.parts.policy).finish_non_exhaustive()
    }
}
