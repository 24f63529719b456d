//! Makes sure that no process of a task outlives it, however xtask ends.
//!
//! Each run of xtask is three processes, each the parent of the next:
//!
//! 1. The **front** is the one that the user started, and so the one that gets their signals.
//! 2. The **supervisor** is in a session of its own, so it survives even a SIGKILL of the front's
//!    whole process group. The kernel sends it SIGTERM when the front dies.
//! 3. The **worker** runs the task.
//!
//! The first two are subreapers: a descendant that loses its parent becomes their child, even if it
//! has detached as a daemon does. When either is signalled, or its child exits, it ends all of its
//! children until it has none.

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use xtask::sys;

use crate::processes;

/// The signals that interrupt a task.
const INTERRUPTS: [Signal; 4] = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM];

/// How long a task's processes have to exit after SIGTERM.
const TASK_GRACE: Duration = Duration::from_secs(2);
/// How long the supervisor has to end those processes, and to remove their temporary files.
const SUPERVISOR_GRACE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// A shell reports a death by a signal as this plus the signal's number.
const SIGNAL_STATUS_BASE: i32 = 128;

enum Ending {
    ChildExited(i32),
    Interrupted(Signal),
}

/// Whether the kernel lists a process's children. Those of the usual distributions do.
pub(crate) fn is_supported() -> bool {
    std::path::Path::new("/proc/thread-self/children").exists()
}

pub(crate) fn run_front() -> Result<ExitCode> {
    let signals = block_signals()?;
    let mut supervisor = this_program()?;
    supervisor.arg(format!("--supervise={}", std::process::id()));
    // So that `pkill -f xtask` leaves it to clean up.
    supervisor.arg0("task-supervisor").args(std::env::args_os().skip(1));

    let ending = supervise(&mut supervisor, &signals, SUPERVISOR_GRACE)?;
    if let Ending::Interrupted(signal) = ending {
        // A shell stops its own loop or script only if the command died of the signal.
        signals.thread_unblock()?;
        nix::sys::signal::raise(signal)?;
    }
    Ok(exit_code(&ending))
}

/// `front` is the id of the front process.
pub(crate) fn run_supervisor(front: i32) -> Result<ExitCode> {
    let signals = block_signals()?;
    rustix::process::setsid()?;
    // So that `killall xtask` leaves it to clean up.
    rustix::thread::set_name(c"task-supervisor")?;
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::TERM))?;
    if nix::unistd::getppid() != Pid::from_raw(front) {
        // The front died before the kernel was asked to report that.
        return Ok(ExitCode::FAILURE);
    }

    // A killed task cannot remove its temporary files, so they all go in here. It is open to
    // everyone, as /tmp is, because a task that runs as root starts programs as other users.
    let temporary = tempfile::Builder::new().prefix("task").tempdir_in("/tmp")?;
    std::fs::set_permissions(&temporary, Permissions::from_mode(0o1777))?;

    let mut worker = this_program()?;
    worker.arg("--worker").args(std::env::args_os().skip(2)).env("TMPDIR", temporary.path());
    let ending = supervise(&mut worker, &signals, TASK_GRACE)?;
    Ok(exit_code(&ending))
}

fn this_program() -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    sys::reset_inherited_state(&mut command).stdin(Stdio::null());
    Ok(command)
}

/// Blocks the signals that [`supervise`] waits for, and returns them.
fn block_signals() -> Result<SigSet> {
    let mut signals = SigSet::from_iter(INTERRUPTS);
    signals.add(Signal::SIGCHLD);
    signals.thread_block()?;

    for signal in INTERRUPTS.into_iter().chain([Signal::SIGCHLD]) {
        let was_ignored = sys::restore_default_action(signal)?;
        if was_ignored && signal == Signal::SIGHUP {
            // Under `nohup`, a hang-up stays blocked and is never waited for.
            signals.remove(signal);
        }
    }
    Ok(signals)
}

/// Runs `command` until it exits or a signal interrupts it, and then ends all that it started.
fn supervise(command: &mut Command, signals: &SigSet, grace: Duration) -> Result<Ending> {
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let child = command.spawn().context("could not start xtask again")?;
    let ending = wait_for(Pid::from_raw(child.id().cast_signed()), signals);
    end_all_children(grace)?;
    ending
}

/// Waits for `child`, and meanwhile reaps the orphans that this process adopts.
fn wait_for(child: Pid, signals: &SigSet) -> Result<Ending> {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG))? {
            WaitStatus::Exited(pid, status) if pid == child => {
                return Ok(Ending::ChildExited(status));
            }
            WaitStatus::Signaled(pid, signal, _) if pid == child => {
                return Ok(Ending::ChildExited(SIGNAL_STATUS_BASE + signal as i32));
            }
            WaitStatus::StillAlive => match signals.wait()? {
                Signal::SIGCHLD => {}
                signal => return Ok(Ending::Interrupted(signal)),
            },
            _ => {}
        }
    }
}

/// Sends each child SIGTERM, and SIGKILL once `grace` is over, until there is no child.
///
/// Only children are signalled, since a child's id cannot go to another process until it has been
/// reaped. Deeper descendants become children as their parents die.
fn end_all_children(grace: Duration) -> Result<()> {
    let deadline = Instant::now() + grace;
    let mut terminated = BTreeSet::new();
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Err(Errno::ECHILD) => return Ok(()),
            Err(error) => return Err(error).context("could not wait for the task's processes"),
            Ok(WaitStatus::StillAlive) => {}
            Ok(_) => continue,
        }
        for child in processes::children(std::process::id()) {
            let pid = Pid::from_raw(child.cast_signed());
            if Instant::now() > deadline {
                nix::sys::signal::kill(pid, Signal::SIGKILL)?;
            } else if terminated.insert(child) {
                nix::sys::signal::kill(pid, Signal::SIGTERM)?;
            }
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

fn exit_code(ending: &Ending) -> ExitCode {
    let status = match *ending {
        Ending::ChildExited(status) => status,
        Ending::Interrupted(signal) => SIGNAL_STATUS_BASE + signal as i32,
    };
    u8::try_from(status).map_or(ExitCode::FAILURE, ExitCode::from)
}
