//! Runs a secret's command, unconfined, and takes its output.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use records::Environment;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal};

use super::fetch::{FetchError, MAX_RAW_SIZE, Prompting};
use crate::value::MAX_SIZE;

/// The status with which a shell says that it could not find a command.
const STATUS_NOT_FOUND: i32 = 127;

/// A command that prints a secret. The caller has vetted every part of it.
#[derive(Debug)]
pub struct SecretCommand {
    /// The program's path, then its arguments.
    pub words: Vec<OsString>,
    /// Its whole environment.
    pub env: Environment,
    /// Its working directory.
    pub directory: PathBuf,
    /// How long it may take.
    pub timeout: Duration,
}

impl SecretCommand {
    /// Runs the command to its end, and returns what it printed.
    pub(super) fn output(&self, prompting: Prompting) -> Result<Vec<u8>, FetchError> {
        let (program, args) = self.words.split_first().ok_or("its command is empty")?;
        let mut command = Command::new(program);
        command.args(args).env_clear().envs(self.env.iter()).current_dir(&self.directory);

        // The command inherits a stream only if that is a terminal. Piped input is meant for the
        // agent, and redirected errors could put the secret in a log.
        let may_prompt = prompting == Prompting::Allowed;
        let inherits_stdin = may_prompt && io::stdin().is_terminal();
        let inherits_stderr = may_prompt && io::stderr().is_terminal();
        command.stdin(if inherits_stdin { Stdio::inherit() } else { Stdio::null() });
        command.stderr(if inherits_stderr { Stdio::inherit() } else { Stdio::null() });
        command.stdout(Stdio::piped());

        // To prompt, it must stay in the terminal's foreground process group. Otherwise it gets a
        // group of its own, so that everything that it starts can be killed.
        let needs_foreground =
            inherits_stdin || inherits_stderr || (may_prompt && File::open("/dev/tty").is_ok());
        if !needs_foreground {
            command.process_group(0);
        }

        let mut child =
            command.spawn().map_err(|error| format!("its command did not start: {error}"))?;
        let output = self.read_until_exit(&mut child);
        if output.is_err() {
            let pid = Pid::from_child(&child);
            kill_tree(pid);
            if !needs_foreground {
                log_if_unsent(pid, rustix::process::kill_process_group(pid, Signal::KILL));
            }
        }

        // The child is reaped even if reading failed.
        let status = child.wait().map_err(monitoring_failed)?;
        let output = output?;
        match status.code() {
            Some(0) => Ok(output),
            Some(STATUS_NOT_FOUND) => Err("its command was not found".into()),
            _ => Err(format!("its command failed ({status})").into()),
        }
    }

    /// Reads the command's output until the command has exited. It does not wait for the pipe to
    /// close, because the command may leave behind a daemon, such as `gpg-agent`, that holds it open.
    fn read_until_exit(&self, child: &mut Child) -> Result<Vec<u8>, FetchError> {
        let exit = platform::ProcessExit::of(Pid::from_child(child)).map_err(monitoring_failed)?;
        let mut stdout = child.stdout.take();
        let started = Instant::now();
        let mut output = Vec::with_capacity(MAX_SIZE);

        loop {
            let time_left = self.timeout.saturating_sub(started.elapsed());
            let ready =
                poll(exit.as_fd(), stdout.as_ref(), time_left).map_err(monitoring_failed)?;

            // The pipe is drained first, so that nothing printed just before the exit is lost.
            if ready.is_readable
                && let Some(pipe) = &mut stdout
            {
                let mut chunk = [0; 4096];
                match pipe.read(&mut chunk).map_err(monitoring_failed)? {
                    0 => stdout = None,
                    length => output.extend(chunk.iter().take(length)),
                }
            } else if ready.has_exited {
                return Ok(output);
            } else {
                return Err(format!("its command took longer than {:?}", self.timeout).into());
            }

            if output.len() > MAX_RAW_SIZE {
                return Err(FetchError::too_large());
            }
        }
    }
}

/// What [`poll`] found. If neither is set, it timed out.
struct Readiness {
    has_exited: bool,
    is_readable: bool,
}

/// Waits until the command has exited or its output can be read.
fn poll(
    exit: BorrowedFd<'_>,
    stdout: Option<&ChildStdout>,
    timeout: Duration,
) -> rustix::io::Result<Readiness> {
    let mut fds = vec![PollFd::from_borrowed_fd(exit, PollFlags::IN)];
    if let Some(stdout) = stdout {
        fds.push(PollFd::new(stdout, PollFlags::IN));
    }
    // A timeout that is too long to represent is no limit.
    let timeout = Timespec::try_from(timeout).ok();
    rustix::io::retry_on_intr(|| rustix::event::poll(&mut fds, timeout.as_ref()))?;

    let is_ready = |fd: &PollFd<'_>| !fd.revents().is_empty();
    Ok(Readiness {
        has_exited: fds.first().is_some_and(is_ready),
        is_readable: fds.get(1).is_some_and(is_ready),
    })
}

/// Kills a process and all its descendants. Each is stopped first, so that it neither forks nor
/// reaps while its children are being listed.
fn kill_tree(pid: Pid) {
    log_if_unsent(pid, rustix::process::kill_process(pid, Signal::STOP));
    for child in platform::children_of(pid) {
        kill_tree(child);
    }
    log_if_unsent(pid, rustix::process::kill_process(pid, Signal::KILL));
}

/// Signalling is best effort: the process may have ended already.
fn log_if_unsent(pid: Pid, result: rustix::io::Result<()>) {
    if let Err(error) = result {
        tracing::debug!(?pid, %error, "could not signal a secret's command");
    }
}

fn monitoring_failed(error: impl std::fmt::Display) -> FetchError {
    format!("its command could not be followed: {error}").into()
}
