//! Starts a command with no sandbox, as if from the user's shell, and ends one.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::Duration;

use nix::sys::signal::SigSet;
use platform::ProcessExit;
use records::{Code, Refusal};
use rustix::process::{Pid, Signal};

use crate::fd::is_readable_within;
use crate::outcome::shell_status;

/// How long a process has to exit by itself, before it is sent SIGTERM.
const TIME_TO_EXIT: Duration = Duration::from_millis(250);
/// How long it has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);

/// The argument that has the shim call [`exec`]. The command follows it.
pub const EXEC_FLAG: &str = "--exec";

/// Replaces this process with the command, which will die with the session. It returns only if
/// that fails.
///
/// A session starts such commands through the shim, because it blocks signals in every thread, and
/// its own children would inherit that.
pub fn exec(program: &OsString, args: &[OsString]) -> Refusal {
    platform::die_with_parent();
    if let Err(error) = SigSet::empty().thread_set_mask() {
        tracing::debug!(%error, "could not unblock signals");
    }

    refusal_for_exec(program, &Command::new(program).args(args).exec())
}

/// The refusal for a program that could not be executed.
pub(crate) fn refusal_for_exec(program: &OsString, error: &io::Error) -> Refusal {
    let cause = format!("{program:?}: {error}");
    if error.kind() == io::ErrorKind::NotFound {
        Refusal::new(Code::CommandNotFound, cause, "Install it, or correct its path.")
    } else {
        let remedy = "Check that it is a program for this machine, and `chmod +x` it.";
        Refusal::new(Code::CommandNotExecutable, cause, remedy)
    }
}

/// Ends a child that leads a process group, and that group. Returns its status if it had exited by
/// itself, and otherwise 0.
pub fn end_group(mut child: Child) -> u8 {
    let leader = Pid::from_child(&child);
    let exit = ProcessExit::of(leader);
    let exits_within = |timeout| match &exit {
        Ok(exit) => is_readable_within(exit, timeout) == Ok(true),
        Err(_) => false,
    };

    let has_exited_by_itself = exits_within(TIME_TO_EXIT);
    signal_group(leader, Signal::TERM);
    exits_within(GRACE);
    signal_group(leader, Signal::KILL);

    // The leader is reaped last, so that no other process could be given its group's id meanwhile.
    match child.wait() {
        Ok(status) if has_exited_by_itself => shell_status(status),
        Ok(_) => 0,
        Err(error) => {
            tracing::debug!(%error, "could not wait for a process group's leader");
            0
        }
    }
}

fn signal_group(leader: Pid, signal: Signal) {
    if let Err(error) = rustix::process::kill_process_group(leader, signal) {
        tracing::debug!(%error, ?signal, "could not signal a process group");
    }
}
