//! Resets the state that a process inherits. This is the only `unsafe` code of the tasks and tests.

#![allow(unsafe_code)]

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::libc;
use nix::sys::signal::{SigHandler, SigSet, Signal};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, Rlimit};

const USUAL_UMASK: Mode = Mode::from_raw_mode(0o022);

/// The soft limits to set, as far as the hard limits allow. `None` is no limit.
const SOFT_LIMITS: [(Resource, Option<u64>); 7] = [
    (Resource::As, None),
    (Resource::Cpu, None),
    (Resource::Data, None),
    (Resource::Fsize, None),
    (Resource::Nofile, Some(8192)),
    (Resource::Nproc, None),
    (Resource::Stack, Some(8 << 20)),
];

/// Makes `command` start in the same state however this process was started.
///
/// It gets no ignored or blocked signal, the usual umask and soft limits, no controlling terminal,
/// and no descriptor but its three streams. This process's own state does not change.
pub fn reset_inherited_state(command: &mut Command) -> &mut Command {
    // SAFETY: between fork and exec, `reset_this_process` only makes system calls. It neither
    // allocates nor takes a lock.
    unsafe { command.pre_exec(reset_this_process) }
}

/// Gives `signal` its default action, and returns whether it had been ignored.
pub fn restore_default_action(signal: Signal) -> io::Result<bool> {
    // SAFETY: the default action runs no code of ours, and the earlier handler is only compared.
    let earlier = unsafe { nix::sys::signal::signal(signal, SigHandler::SigDfl) }?;
    Ok(matches!(earlier, SigHandler::SigIgn))
}

fn reset_this_process() -> io::Result<()> {
    for signal in Signal::iterator() {
        if !matches!(signal, Signal::SIGKILL | Signal::SIGSTOP) {
            restore_default_action(signal)?;
        }
    }
    SigSet::empty().thread_set_mask()?;
    rustix::process::umask(USUAL_UMASK);
    if cfg!(target_os = "linux") {
        set_soft_limits()?;
        give_up_terminal()?;
    }
    #[cfg(target_os = "linux")]
    close_other_descriptors_on_exec();
    Ok(())
}

fn set_soft_limits() -> io::Result<()> {
    for (resource, wanted) in SOFT_LIMITS {
        let maximum = rustix::process::getrlimit(resource).maximum;
        let current = match (wanted, maximum) {
            (Some(wanted), Some(maximum)) => Some(wanted.min(maximum)),
            _ => wanted.or(maximum),
        };
        rustix::process::setrlimit(resource, Rlimit { current, maximum })?;
    }
    Ok(())
}

/// Unlike `setsid`, this keeps the process in its group, where Ctrl-C still reaches it.
fn give_up_terminal() -> io::Result<()> {
    use std::os::fd::AsRawFd;

    let flags = OFlags::RDONLY | OFlags::CLOEXEC;
    let Ok(terminal) = rustix::fs::open(c"/dev/tty", flags, Mode::empty()) else {
        // There is no controlling terminal.
        return Ok(());
    };
    // SAFETY: the descriptor is open, and this request takes no argument.
    let result = unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY as _) };
    nix::errno::Errno::result(result)?;
    Ok(())
}

/// They cannot be closed yet, because `Command` reports a failed exec through one of them. A kernel
/// before Linux 5.11 refuses the call, and leaves them open.
#[cfg(target_os = "linux")]
fn close_other_descriptors_on_exec() {
    const FIRST: libc::c_uint = 3;
    // SAFETY: the call takes no pointer, and only sets a flag on descriptors.
    unsafe {
        libc::syscall(libc::SYS_close_range, FIRST, libc::c_uint::MAX, libc::CLOSE_RANGE_CLOEXEC);
    }
}
