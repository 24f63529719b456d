//! The launching process's surroundings, read once at start-up.

use std::path::PathBuf;

use records::{Code, DAEMON_NAME, Environment, Refusal, SHIM_NAME};
use store::{AppDirs, real_path};

use crate::find_on_path;

/// The search path of a process that has no `PATH`.
pub const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

const MAIN_NAME: &str = "airlock";

/// The environment, working directory and installation that a command was started with.
#[derive(Debug, Clone)]
pub struct HostContext {
    /// The whole environment, secrets included.
    pub env: Environment,
    /// The real path of the working directory.
    pub directory: PathBuf,
    /// The home directory, and Airlock's own directories.
    pub app_dirs: AppDirs,
    /// The real path of this binary. The others are beside it.
    pub program: PathBuf,
}

impl HostContext {
    /// Reads this process's surroundings.
    pub fn current(env: Environment) -> Result<Self, Refusal> {
        let directory = std::env::current_dir().map_err(|error| {
            let cause = format!("the working directory cannot be used: {error}");
            Refusal::new(Code::ConfigInvalid, cause, "Change to a directory that exists.")
        })?;
        let program = std::env::current_exe().map_err(Refusal::io("find Airlock's own program"))?;
        let beside = [MAIN_NAME, SHIM_NAME, DAEMON_NAME].map(|name| program.with_file_name(name));
        // The user will start it by the same way next time, so that must be safe as well.
        let started_as = std::env::args_os().next().and_then(|name| {
            let by_path = name.as_encoded_bytes().contains(&b'/').then(|| directory.join(&name));
            by_path.or_else(|| find_on_path(&name, &search_path(&env)))
        });
        let started_as = started_as.filter(|path| *path != program && real_path(path) == program);
        let binaries: Vec<_> =
            [program.clone()].into_iter().chain(beside).chain(started_as).collect();
        Ok(Self { app_dirs: AppDirs::locate(&env, &binaries)?, env, directory, program })
    }

    /// Refuses a command that is the user's to give. This is a courtesy: without it, the command
    /// would only change the sandbox's own files.
    pub fn refuse_inside_sandbox(env: &Environment, command: &str) -> Result<(), Refusal> {
        match env.non_empty("AIRLOCK_SANDBOX") {
            None => Ok(()),
            Some(_) => Err(Refusal::new(
                Code::InsideSandbox,
                format!("`{command}` cannot be used inside a sandbox"),
                "Ask the user to run it in their own terminal.",
            )),
        }
    }

    /// The path of another of Airlock's programs.
    pub fn binary(&self, name: &str) -> PathBuf {
        self.program.with_file_name(name)
    }

    /// The path of `airlock` itself, which is this program unless this is the daemon.
    pub fn main_program(&self) -> PathBuf {
        if self.program.ends_with(DAEMON_NAME) {
            self.binary(MAIN_NAME)
        } else {
            self.program.clone()
        }
    }

    /// Refuses if the program beside this one is of another release. Starting it finds any other fault.
    pub fn check_version(&self, name: &str) -> Result<(), Refusal> {
        let said = std::process::Command::new(self.binary(name)).arg("--version").output();
        let said = said.map(|it| String::from_utf8_lossy(&it.stdout).into_owned());
        match said.unwrap_or_default().trim_end().split_once(' ') {
            Some((_, theirs)) if theirs != records::VERSION => Err(Refusal::new(
                Code::ConfineUnavailable,
                format!("airlock is version {}, and {name} is {theirs}", records::VERSION),
                "Install all three programs again, together.",
            )),
            _ => Ok(()),
        }
    }

    /// The absolute directories on `PATH`, in order.
    pub fn search_path(&self) -> Vec<PathBuf> {
        search_path(&self.env)
    }
}

fn search_path(env: &Environment) -> Vec<PathBuf> {
    let path = env.non_empty("PATH").unwrap_or(DEFAULT_PATH.as_ref());
    std::env::split_paths(path).filter(|entry| entry.is_absolute()).collect()
}
