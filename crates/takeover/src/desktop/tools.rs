//! Runs a desktop's own programs, such as `gsettings`, with a timeout.

use std::ffi::OsString;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use records::{Environment, Refusal};

use crate::error::settings_unusable;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_OUTPUT: u64 = 1 << 20;

/// Where a desktop's programs are found, and the environment that they run in.
#[derive(Debug, Clone)]
pub(crate) struct DesktopTools {
    pub(crate) env: Environment,
    /// A `PATH` that has only directories that no sandbox can write.
    pub(crate) search_path: OsString,
    pub(crate) home: PathBuf,
}

impl DesktopTools {
    /// The value of an environment variable, unless it is unset, empty or not UTF-8.
    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.env.non_empty(name)?.to_str()
    }

    pub(crate) fn config_home(&self) -> PathBuf {
        match self.env.non_empty("XDG_CONFIG_HOME") {
            Some(directory) => directory.into(),
            None => self.home.join(".config"),
        }
    }

    /// The same tools, working on the settings in `config_home`.
    pub(crate) fn with_config_home(&self, config_home: &Path) -> Self {
        let mut tools = self.clone();
        tools.env.set("XDG_CONFIG_HOME", config_home);
        tools
    }

    /// The addresses that the session bus may have, the likeliest first.
    pub(crate) fn bus_addresses(&self) -> impl Iterator<Item = String> {
        let announced = self.variable("DBUS_SESSION_BUS_ADDRESS").map(str::to_owned);
        let runtime_dir = self.variable("XDG_RUNTIME_DIR");
        let conventional = runtime_dir.map(|directory| format!("unix:path={directory}/bus"));
        announced.into_iter().chain(conventional)
    }

    pub(crate) fn find(&self, name: &str) -> Option<PathBuf> {
        let directories = std::env::split_paths(&self.search_path);
        directories.map(|directory| directory.join(name)).find(|path| path.is_file())
    }

    /// Runs the program called `name`, and returns its output if it succeeds.
    pub(crate) fn run(&self, name: &str, args: &[&str]) -> Result<Vec<u8>, Refusal> {
        let Some(program) = self.find(name) else {
            return Err(settings_unusable(format!("{name} is not on PATH")));
        };
        let failed = |error| settings_unusable(format!("{name}: {error}"));

        let mut command = Command::new(&program);
        command.env_clear().envs(self.env.iter()).env("PATH", &self.search_path);
        command.args(args).current_dir("/");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().map_err(failed)?;

        let output = child.stdout.take().and_then(read_with_timeout);
        if output.is_none()
            && let Err(error) = child.kill()
        {
            tracing::debug!(?program, %error, "could not kill a desktop tool");
        }
        let status = child.wait().map_err(failed)?;
        tracing::trace!(?program, %status, "ran a desktop tool");

        match output {
            Some(output) if status.success() => output.map_err(failed),
            Some(_) => Err(settings_unusable(format!("{name} ended with {status}"))),
            None => Err(settings_unusable(format!("{name} did not answer"))),
        }
    }

    /// Like [`run`](Self::run). It refuses output that is not UTF-8, since a value in it could not
    /// be written back as it was.
    pub(crate) fn run_for_text(&self, name: &str, args: &[&str]) -> Result<String, Refusal> {
        String::from_utf8(self.run(name, args)?)
            .map_err(|_| settings_unusable(format!("{name} printed something that is not UTF-8")))
    }
}

/// Reads `pipe` to its end. Returns `None` if that is not done within [`TIMEOUT`].
fn read_with_timeout(pipe: ChildStdout) -> Option<io::Result<Vec<u8>>> {
    let (sender, receiver) = mpsc::channel();
    let reader = thread::Builder::new().spawn(move || {
        let mut output = Vec::new();
        let result = pipe.take(MAX_OUTPUT).read_to_end(&mut output);
        #[expect(clippy::let_underscore_must_use, reason = "the receiver is gone after a timeout")]
        let _ = sender.send(result.map(|_| output));
    });
    if let Err(error) = reader {
        tracing::debug!(%error, "could not start a thread to read a tool's output");
        return None;
    }
    receiver.recv_timeout(TIMEOUT).ok()
}

/// Splits a list that a tool prints as one text, and drops its empty items.
pub(super) fn split_list(list: &str, separator: char) -> Vec<String> {
    list.split(separator).map(str::trim).filter(|item| !item.is_empty()).map(Into::into).collect()
}

/// Applies `work` to every item at once, because each call waits for a program.
/// An item whose thread cannot be started, or panics, is done on this thread.
pub(super) fn map_in_parallel<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let work = &work;
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for item in items {
            threads.push(thread::Builder::new().spawn_scoped(scope, move || work(item)));
        }
        let mut results = Vec::new();
        for (item, thread) in items.iter().zip(threads) {
            match thread.map(thread::ScopedJoinHandle::join) {
                Ok(Ok(result)) => results.push(result),
                Ok(Err(_)) | Err(_) => results.push(work(item)),
            }
        }
        results
    })
}
