//! How a command ended, and the exit status that stands for that.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::sys::signal::Signal;
use records::{Code, Refusal};

use crate::signals::{Scope, take_default_action};

/// A shell reports a death by signal as this plus the signal's number.
const KILLED_BY_SIGNAL: i32 = 128;
/// The status of a command that SIGINT has killed.
pub(crate) const KILLED_BY_SIGINT: u8 = (KILLED_BY_SIGNAL + Signal::SIGINT as i32) as u8;

/// How a command ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CommandOutcome {
    /// With this status: its own, or 128 plus the signal that killed it.
    Exited(u8),
    /// The user's Ctrl-C killed it.
    Interrupted(Interrupt),
    /// It was ended for taking too long.
    TimedOut,
}

/// A Ctrl-C that killed the command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Interrupt {
    /// Who has yet to get it. If the key went to the sandbox's terminal, that is the whole job.
    pub(crate) scope: Scope,
}

impl CommandOutcome {
    /// The status as a shell would report it.
    pub fn status(self) -> u8 {
        match self {
            Self::Exited(status) => status,
            Self::Interrupted(_) => KILLED_BY_SIGINT,
            Self::TimedOut => Code::Timeout.exit_status(),
        }
    }

    /// The status to exit with. If the user's Ctrl-C killed the command, it kills this process too.
    pub fn into_status(self) -> Result<u8, Refusal> {
        match self {
            Self::Exited(status) => Ok(status),
            Self::Interrupted(interrupt) => Ok(interrupt.pass_on()),
            Self::TimedOut => Err(Refusal::new(
                Code::Timeout,
                "the command ran out of time, and was ended",
                "Raise `[agent] timeout`, or set it to 0 for no limit.",
            )),
        }
    }
}

impl Interrupt {
    /// Has this process die of SIGINT too, because a shell leaves its loop or script only if its
    /// child did. Where SIGINT is ignored, this returns the status to exit with instead.
    pub fn pass_on(self) -> u8 {
        if let Err(error) = take_default_action(Signal::SIGINT, self.scope) {
            tracing::debug!(%error, "could not pass on the interrupt");
        }
        KILLED_BY_SIGINT
    }
}

/// A process's status as a shell reports it: its own, or 128 plus the signal that killed it.
pub(crate) fn shell_status(status: ExitStatus) -> u8 {
    let code = match (status.code(), status.signal()) {
        (Some(code), _) => code,
        (None, Some(signal)) => KILLED_BY_SIGNAL + signal,
        (None, None) => return u8::MAX,
    };
    u8::try_from(code).unwrap_or(u8::MAX)
}
