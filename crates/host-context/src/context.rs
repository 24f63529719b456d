//! The launching process's environment and directories, read once at start-up.

use std::path::{Path, PathBuf};
use std::process::Command;

use records::{Code, DAEMON_NAME, Environment, Refusal, SHIM_NAME};
use store::{AppDirs, real_path};

use crate::search::find_command;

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
    /// Reads the context of this process, whose environment is `env`.
    pub fn current(env: Environment) -> Result<Self, Refusal> {
        let directory = std::env::current_dir().map_err(|error| {
            let cause = format!("the working directory cannot be used: {error}");
            Refusal::new(Code::ConfigInvalid, cause, "Change to a directory that exists.")
        })?;
        let program = std::env::current_exe().map_err(Refusal::io("find Airlock's own program"))?;

        let mut binaries = vec![program.clone()];
        binaries
            .extend([MAIN_NAME, SHIM_NAME, DAEMON_NAME].map(|name| program.with_file_name(name)));
        // The user will start Airlock through the same link next time, so that is an anchor too.
        if let Some(path) = invoked_path(&env, &directory)
            && path != program
            && real_path(&path) == program
        {
            binaries.push(path);
        }

        let app_dirs = AppDirs::locate(&env, &binaries)?;
        Ok(Self { env, directory, app_dirs, program })
    }

    /// Refuses `command`, which only the user should give, if this process is in a sandbox.
    ///
    /// This is a courtesy and not a defence: there, the command could change only the sandbox's own
    /// files.
    pub fn refuse_inside_sandbox(env: &Environment, command: &str) -> Result<(), Refusal> {
        if env.non_empty("AIRLOCK_SANDBOX").is_none() {
            return Ok(());
        }
        Err(Refusal::new(
            Code::InsideSandbox,
            format!("`{command}` cannot be used inside a sandbox"),
            "Ask the user to run it in their own terminal.",
        ))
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

    /// Refuses if the program `name` beside this one is of another release. Any other fault with it
    /// is left to be reported when it is started.
    pub fn check_version(&self, name: &str) -> Result<(), Refusal> {
        let output = match Command::new(self.binary(name)).arg("--version").output() {
            Ok(output) => output,
            Err(error) => {
                tracing::debug!(%error, name, "could not ask a program for its version");
                return Ok(());
            }
        };
        match String::from_utf8_lossy(&output.stdout).trim_end().split_once(' ') {
            Some((_, version)) if version != records::VERSION => Err(Refusal::new(
                Code::ConfineUnavailable,
                format!("airlock is version {}, and {name} is {version}", records::VERSION),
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

/// The path by which this process was started, as a shell in `directory` would have found it.
fn invoked_path(env: &Environment, directory: &Path) -> Option<PathBuf> {
    let name = std::env::args_os().next()?;
    find_command(&name, directory, &search_path(env))
}

fn search_path(env: &Environment) -> Vec<PathBuf> {
    let path = env.non_empty("PATH").unwrap_or(DEFAULT_PATH.as_ref());
    std::env::split_paths(path).filter(|entry| entry.is_absolute()).collect()
}
