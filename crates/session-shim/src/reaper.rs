//! Runs a command with no sandbox, and waits for every process that it starts.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use nix::unistd::Pid;
use platform::Signals;
use records::{Environment, Refusal};
use rustix::io::Errno;
use rustix::process::{WaitId, WaitIdOptions, WaitOptions};

use crate::fd::{poll, readable};
use crate::orphans::own_children;
use crate::outcome::{CommandOutcome, Interrupt, shell_status};
use crate::signals::{Scope, TERMINATING, not_ignored, signal_child};
use crate::unconfined::EXEC_FLAG;

/// How long leftovers may run before the user is told of them, and have between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
/// How often to look whether that time has passed, and the user is to be told.
const WARNING_INTERVAL: Duration = Duration::from_millis(500);
/// An orphan becomes our child with no signal, so while ending them we look for more this often.
const ORPHAN_INTERVAL: Duration = Duration::from_millis(50);
/// The most leftovers that a warning names.
const MAX_NAMED: usize = 8;

/// Runs `command` through `shim`, on this process's own terminal and streams, and waits for all its
/// descendants. Signals are passed to it. Once it has exited, an interrupt ends what it left behind.
pub fn run_and_reap(
    shim: &Path,
    command: &[OsString],
    env: &Environment,
    warn: &dyn Fn(&str),
) -> Result<CommandOutcome, Refusal> {
    let reaper =
        Reaper::start(shim, command, env).map_err(Refusal::io(format!("start {shim:?}")))?;
    reaper.wait_for_all(warn).map_err(Refusal::io("follow the command"))
}

/// Follows one command, and the processes that it leaves behind.
struct Reaper {
    signals: Signals,
    command: Pid,
    exit: Option<CommandExit>,
    /// The first signal that asked this process to end.
    interruption: Option<Interruption>,
    /// Whether the user's terminal itself has sent SIGINT.
    interrupted_by_keyboard: bool,
    /// The leftovers that have been sent SIGTERM.
    terminated: Vec<Pid>,
    /// The children that this process had before it started the command.
    unrelated: Vec<Pid>,
}

#[derive(Clone, Copy)]
struct CommandExit {
    status: ExitStatus,
    at: Instant,
}

#[derive(Clone, Copy)]
struct Interruption {
    signal: Signal,
    at: Instant,
}

impl Reaper {
    fn start(shim: &Path, command: &[OsString], env: &Environment) -> io::Result<Self> {
        let forwarded = TERMINATING.into_iter().chain([Signal::SIGUSR1, Signal::SIGUSR2]);
        let blocked = not_ignored(forwarded) | Signal::SIGCHLD;
        // A shell that executes us hands over its own children, such as the `tee` of `> >(tee log)`.
        let unrelated = own_children();

        // With SIGCHLD ignored, the kernel would reap children unseen. Any handler undoes that.
        signal_hook::flag::register(Signal::SIGCHLD as i32, Arc::new(AtomicBool::new(false)))?;
        blocked.thread_block()?;
        let signals = Signals::new(&blocked)?;
        platform::adopt_orphans()?;

        let child =
            Command::new(shim).arg(EXEC_FLAG).args(command).env_clear().envs(env.iter()).spawn()?;
        tracing::debug!(pid = child.id(), "started a command with no sandbox");
        Ok(Self {
            signals,
            command: Pid::from_raw(child.id().cast_signed()),
            exit: None,
            interruption: None,
            interrupted_by_keyboard: false,
            terminated: Vec::new(),
            unrelated,
        })
    }

    fn wait_for_all(mut self, warn: &dyn Fn(&str)) -> io::Result<CommandOutcome> {
        let mut has_warned = false;
        loop {
            // Reap before taking signals, because a Ctrl-C that killed the command has reached us too.
            let is_any_left = self.reap()?;
            self.take_signals()?;
            if !is_any_left {
                let exit = self.exit.ok_or(Errno::CHILD)?;
                return Ok(self.outcome(exit));
            }

            let mut timeout = None;
            match (self.exit, self.interruption) {
                (Some(exit), Some(interruption)) => {
                    self.end_leftovers(exit.at.max(interruption.at));
                    timeout = Some(ORPHAN_INTERVAL);
                }
                (Some(exit), None) if !has_warned => {
                    if exit.at.elapsed() >= GRACE {
                        warn(&self.leftovers_warning());
                        has_warned = true;
                    } else {
                        timeout = Some(WARNING_INTERVAL);
                    }
                }
                _ => {}
            }

            // A child may have exited after we reaped, and its SIGCHLD have been taken since.
            if !may_have_child_to_reap() {
                poll([readable(&self.signals)], timeout)?;
            }
        }
    }

    /// Reaps the children that have exited. Returns whether any of the command's processes is left.
    fn reap(&mut self) -> io::Result<bool> {
        loop {
            let (pid, status) = match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some(exited)) => exited,
                Ok(None) => break,
                Err(Errno::CHILD) => return Ok(false),
                Err(errno) => return Err(errno.into()),
            };
            let pid = Pid::from_raw(pid.as_raw_pid());
            if pid != self.command {
                self.unrelated.retain(|unrelated| *unrelated != pid);
            } else if self.exit.is_none() {
                let status = ExitStatus::from_raw(status.as_raw());
                self.exit = Some(CommandExit { status, at: Instant::now() });
            }
        }
        // Some child is still running. It is the command's, unless it could be an unrelated one.
        Ok(self.exit.is_none() || self.unrelated.is_empty() || !self.leftovers().is_empty())
    }

    fn take_signals(&mut self) -> io::Result<()> {
        while let Some(received) = self.signals.take()? {
            let signal = received.signal;
            let was_typed = received.by_terminal && signal != Signal::SIGHUP;
            if was_typed && signal == Signal::SIGINT {
                self.interrupted_by_keyboard = true;
            }
            if TERMINATING.contains(&signal) && self.interruption.is_none() {
                self.interruption = Some(Interruption { signal, at: Instant::now() });
            }
            // The terminal sends the signal of a key to the command as well.
            if signal != Signal::SIGCHLD && !was_typed && self.exit.is_none() {
                signal_child(self.command, signal);
            }
        }
        Ok(())
    }

    fn leftovers(&self) -> Vec<Pid> {
        let mut children = own_children();
        children.retain(|child| !self.unrelated.contains(child));
        children
    }

    fn leftovers_warning(&self) -> String {
        let names: Vec<_> = self.leftovers().into_iter().take(MAX_NAMED).map(describe).collect();
        format!("waiting for what the command left running: {}. Ctrl-C ends it.", names.join(", "))
    }

    /// Sends each leftover SIGTERM, or SIGKILL once the grace that began at `since` is over.
    ///
    /// Only our own children are signalled, since their ids cannot be reused until we reap them.
    /// Their children become ours next.
    fn end_leftovers(&mut self, since: Instant) {
        let is_grace_over = since.elapsed() >= GRACE;
        for child in self.leftovers() {
            if is_grace_over {
                signal_child(child, Signal::SIGKILL);
            } else if !self.terminated.contains(&child) {
                signal_child(child, Signal::SIGTERM);
                self.terminated.push(child);
            }
        }
    }

    fn outcome(&self, exit: CommandExit) -> CommandOutcome {
        let status = match self.interruption {
            // A signal that cut the leftovers short counts as having killed the command.
            Some(interruption) if interruption.at > exit.at && !self.terminated.is_empty() => {
                ExitStatus::from_raw(interruption.signal as i32)
            }
            _ => exit.status,
        };
        if status.signal() == Some(Signal::SIGINT as i32) && self.interrupted_by_keyboard {
            // The rest of the job has had the key's signal already.
            CommandOutcome::Interrupted(Interrupt { scope: Scope::ThisProcess })
        } else {
            CommandOutcome::Exited(shell_status(status))
        }
    }
}

/// It is true after an error too, so that the next [`Reaper::reap`] deals with that.
fn may_have_child_to_reap() -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    !matches!(rustix::process::waitid(WaitId::All, options), Ok(None))
}

fn describe(pid: Pid) -> String {
    let name = match rustix::process::Pid::from_raw(pid.as_raw()) {
        Some(pid) => platform::name_of(pid),
        None => Vec::new(),
    };
    format!("{} (process {pid})", records::escape_bytes(&name))
}
