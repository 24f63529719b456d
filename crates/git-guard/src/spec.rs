//! What the guard is told of the machine and of a session.

use std::any::Any;
use std::path::{Path, PathBuf};

use confine::{Backend, Policy};
use git_repo::UserConfigs;
use records::{Environment, Refusal};
use session_shim::{Launch, Sandbox, Stream};
use store::{AppDirs, Writable};

use crate::Pattern;

/// The user's machine.
#[derive(Debug, Clone)]
pub struct Host {
    /// Where Airlock keeps its state.
    pub app_dirs: AppDirs,
    /// The git configs that hold in every repository.
    pub user_configs: UserConfigs,
    /// Each entry of the user's `PATH`, the relative ones too.
    pub search_path: Vec<PathBuf>,
    /// The path of `airlock-shim`, which confines git.
    pub shim: PathBuf,
}

impl Host {
    /// `git` is the program that the `PATH` in `env` leads to, if there is one.
    pub fn new(app_dirs: AppDirs, env: &Environment, git: Option<&Path>, shim: PathBuf) -> Self {
        let mut search_path = Vec::new();
        for entry in env.get("PATH").into_iter().flat_map(std::env::split_paths) {
            // Bash expands a tilde here too.
            search_path.extend(entry.strip_prefix("~").map(|rest| app_dirs.home.join(rest)));
            search_path.push(entry);
        }
        let user_configs = UserConfigs::locate(&app_dirs.home, env, git);
        Self { app_dirs, user_configs, search_path, shim }
    }
}

/// What one session may do.
#[derive(Debug, Clone)]
pub struct GuardSpec {
    /// The machine.
    pub host: Host,
    /// The real path of the project.
    pub root: PathBuf,
    /// How the session's sandboxes are built.
    pub backend: Backend,
    /// Every place that one of its sandboxes can write.
    pub writable: Writable,
    /// The real paths of those that the agent itself can write.
    pub agent_grants: Vec<PathBuf>,
    /// What the user has added to the watched files.
    pub watch: Vec<Pattern>,
    /// What the user has taken out of them.
    pub unwatch: Vec<Pattern>,
    /// The user's own `hide` and `protect` rules.
    pub off_limits: Vec<Pattern>,
    /// The paths that no sandbox of the session may read.
    pub hidden: Vec<PathBuf>,
}

impl GuardSpec {
    /// Landlock can keep nothing read-only inside a write grant.
    pub(crate) fn can_protect(&self) -> bool {
        self.backend != Backend::Landlock
    }

    /// Whether a sandbox can write the real path `path`.
    pub(crate) fn can_write(&self, path: &Path) -> bool {
        self.writable.places().any(|place| path.starts_with(place))
    }

    /// Whether a sandbox can write the real directory `directory`, or something in it.
    pub(crate) fn can_write_in(&self, directory: &Path) -> bool {
        self.can_write(directory)
            || self.writable.places().any(|place| place.starts_with(directory))
    }
}

/// A running session's way out, through which the guard can ask a remote what it has.
pub trait Network: Sync {
    /// Whether the session's allowlist has this server.
    fn allows(&self, host: &records::Host, port: u16) -> bool;

    /// Whether the agent could have sent anything to this server, by itself or through a tool.
    fn agent_can_reach(&self, host: &records::Host, port: u16) -> bool;

    /// What a sandbox needs to use the session's network. It shows nothing that the agent wrote.
    fn requirements(&self) -> (Policy, Environment);

    /// Builds a sandbox that has those. The second value serves its network until it is dropped.
    fn prepare(
        &self,
        launch: Launch,
        streams: [Stream; 3],
    ) -> Result<(Sandbox, Box<dyn Any>), Refusal>;
}
