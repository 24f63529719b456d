//! What it takes to follow one sandboxed command from outside.

use std::os::fd::OwnedFd;
use std::sync::OnceLock;

use nix::sys::signal::Signal;

use crate::channel::Channel;
use crate::control::SandboxControl;
use crate::fd::{PollEntry, readable};
use crate::protocol::{StateChange, StateReport};

/// A sandbox's command, or one that has joined it.
#[derive(Debug)]
pub(crate) struct CommandHandle {
    pub(crate) control: SandboxControl,
    /// The channel on which the shim sends each [`StateChange`].
    changes: Channel,
    terminal: Option<OwnedFd>,
    ended_jobs: OnceLock<Vec<String>>,
}

impl CommandHandle {
    pub(crate) fn new(
        control: SandboxControl,
        changes: Channel,
        terminal: Option<OwnedFd>,
    ) -> Self {
        Self { control, changes, terminal, ended_jobs: OnceLock::new() }
    }

    pub(crate) fn ended_jobs(&self) -> &[String] {
        self.ended_jobs.get().map_or(&[], Vec::as_slice)
    }

    /// Takes the controlling side of the sandbox's terminal, if a stream asked for one.
    pub(crate) fn take_terminal(&mut self) -> Option<OwnedFd> {
        self.terminal.take()
    }

    /// What to poll, to know that [`next_change`](Self::next_change) will not wait.
    pub(crate) fn change_entry(&self) -> PollEntry<'_> {
        readable(&self.changes)
    }

    /// Waits for the command to stop or exit.
    pub(crate) fn next_change(&self) -> StateChange {
        match self.changes.receive() {
            Ok((StateReport { change, ended_jobs }, _)) => {
                if let StateChange::Exited(_) = change {
                    self.ended_jobs.get_or_init(|| ended_jobs);
                }
                change
            }
            Err(error) => {
                tracing::debug!(%error, "the shim is gone, and its sandbox has died with it");
                StateChange::Exited(Signal::SIGKILL as i32)
            }
        }
    }
}
