//! The guard's inputs: the facts about the machine, and what one session may do.

use std::any::Any;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use confine::{Backend, Policy};
use git_repo::UserConfigs;
use records::{Environment, Refusal};
use session_shim::{Launch, Sandbox, Stream};
use store::{AppDirs, WritablePaths};

use crate::Pattern;

/// What the guard needs to know about the user's machine.
#[derive(Debug, Clone)]
pub struct GuardHost {
    /// Where Airlock keeps its state.
    pub app_dirs: AppDirs,
    /// The git configs that hold in every repository.
    pub user_configs: UserConfigs,
    /// Each entry of the user's `PATH`, the relative ones too.
    pub search_path: Vec<PathBuf>,
    /// The path of `airlock-shim`, which confines git.
    pub shim: PathBuf,
    /// The backend that the user has chosen for this process, which the confined git uses too.
    ///
    /// A session takes it from its [`GuardSpec`]. With `None`, as in the check after a kill, git
    /// runs on the backend of the session whose changes are being checked.
    pub backend: Option<Backend>,
}

impl GuardHost {
    /// `git` is the program that the `PATH` in `env` leads to, if there is one.
    pub fn new(app_dirs: AppDirs, env: &Environment, git: Option<&Path>, shim: PathBuf) -> Self {
        let mut search_path = Vec::new();
        for entry in env.get("PATH").into_iter().flat_map(std::env::split_paths) {
            // Bash expands a tilde here too.
            search_path.extend(entry.strip_prefix("~").map(|rest| app_dirs.home.join(rest)));
            search_path.push(entry);
        }
        let user_configs = UserConfigs::locate(&app_dirs.home, env, git);
        Self { app_dirs, user_configs, search_path, shim, backend: None }
    }
}

/// What one session may do.
#[derive(Debug, Clone)]
pub struct GuardSpec {
    /// The machine.
    pub host: GuardHost,
    /// The real path of the project.
    pub root: PathBuf,
    /// How the session's sandboxes are built.
    pub backend: Backend,
    /// Every place that one of its sandboxes can write.
    pub writable: WritablePaths,
    /// The real paths of the places that the agent itself can write.
    pub agent_grants: Vec<PathBuf>,
    /// What the user has added to the watched files.
    pub watch: Vec<Pattern>,
    /// What the user has taken out of them.
    pub unwatch: Vec<Pattern>,
    /// The user's own `hide` and `protect` rules.
    pub off_limits: Vec<Pattern>,
    /// The paths that no sandbox of the session may read.
    pub hidden: Vec<PathBuf>,
    /// The real paths of the directories in which no file has a second name, as far as that is known.
    pub without_hard_links: Arc<HashSet<PathBuf>>,
}

impl GuardSpec {
    /// For the project at `root` with no config: only the built-in lists, and no other grant.
    pub fn for_project_alone(host: GuardHost, root: &Path) -> Result<Self, Refusal> {
        let mut agent_grants = vec![root.to_owned()];
        agent_grants.extend(git_repo::repository_outside(root));
        Ok(Self {
            host,
            root: root.to_owned(),
            backend: Backend::Auto,
            writable: WritablePaths::new(&agent_grants)?,
            agent_grants,
            watch: Vec::new(),
            unwatch: Vec::new(),
            off_limits: Vec::new(),
            hidden: Vec::new(),
            without_hard_links: Arc::default(),
        })
    }

    /// Whether the backend can keep a path read-only inside a write grant. Landlock cannot.
    pub(crate) fn can_protect(&self) -> bool {
        self.backend != Backend::Landlock
    }

    /// Whether a sandbox can write the real path `path`.
    pub(crate) fn can_write(&self, path: &Path) -> bool {
        self.writable.session_paths().any(|place| path.starts_with(place))
    }

    /// Whether a sandbox can write the real directory `directory`, or something in it.
    pub(crate) fn can_write_in(&self, directory: &Path) -> bool {
        self.can_write(directory)
            || self.writable.session_paths().any(|place| place.starts_with(directory))
    }

    /// Whether the agent gets a private copy of the git config at `config`. It gets none of one
    /// that the user's own `hide` or `protect` names, or that only a tool may write.
    pub(crate) fn gets_private_copy(&self, config: &Path) -> bool {
        self.backend.has_mounts()
            && self.agent_grants.iter().any(|grant| config.starts_with(grant))
            && !self.off_limits.iter().any(|pattern| pattern.compile().covers(config))
    }
}

/// The sandboxes that a session will start.
#[derive(Debug)]
pub struct Sandboxes<'a> {
    /// The agent's policy and environment, if the session runs one.
    pub agent: Option<(&'a mut Policy, &'a mut Environment)>,
    /// The policy of each tool and MCP server.
    pub others: Vec<&'a mut Policy>,
}

/// A running session's network, through which the guard can ask a remote what it has.
pub trait Network: Sync {
    /// Whether the session's allowlist has this server.
    fn allows(&self, host: &records::Host, port: u16) -> bool;

    /// Whether the agent could have sent anything to this server, by itself or through a tool.
    fn agent_can_reach(&self, host: &records::Host, port: u16) -> bool;

    /// The policy and environment that a sandbox needs to use the session's network. The policy has
    /// the session's backend, and shows nothing that the agent wrote.
    fn requirements(&self) -> (Policy, Environment);

    /// Builds a sandbox that meets those requirements. The second value is its proxy, which serves
    /// until it is dropped.
    fn prepare(
        &self,
        launch: Launch,
        streams: [Stream; 3],
    ) -> Result<(Sandbox, Box<dyn Any>), Refusal>;
}
