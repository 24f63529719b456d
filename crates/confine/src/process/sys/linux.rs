//! Forking and waiting on Linux.

use std::ffi::{c_int, c_long};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::ptr;

use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::io::{Result, retry_on_intr};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};

use super::errno::{check, from_nix};

pub(crate) const LAST_SIGNAL: c_int = 64;

/// A child of this process. With a pidfd, no other process can ever be signalled in its place.
#[derive(Debug)]
pub(crate) struct ForkedProcess {
    pub(crate) pid: Pid,
    pidfd: OwnedFd,
}

impl ForkedProcess {
    pub(crate) fn kill(&self) -> Result<()> {
        rustix::process::pidfd_send_signal(&self.pidfd, Signal::KILL)
    }

    /// Waits for the process to end. Returns its exit code, unless a signal ended it.
    pub(crate) fn wait(&mut self) -> Result<Option<c_int>> {
        let status = retry_on_intr(|| {
            rustix::process::waitid(WaitId::PidFd(self.pidfd.as_fd()), WaitIdOptions::EXITED)
        })?;
        Ok(status.and_then(|status| status.exit_status()))
    }
}

/// Returns the child in the parent, and `None` in the child.
pub(super) fn fork(namespaces: c_int) -> Result<Option<ForkedProcess>> {
    let flags = c_long::from(namespaces | libc::CLONE_PIDFD | libc::SIGCHLD);
    let mut pidfd: RawFd = -1;
    let null = ptr::null_mut::<c_int>();
    // SAFETY: without CLONE_VM and with no new stack, clone behaves as fork does, so the two sides
    // share no memory. The kernel writes one int through the third argument. Every caller of
    // `sys::fork` keeps the child to async-signal-safe work, and it leaves only through `_exit`.
    let result = unsafe { libc::syscall(libc::SYS_clone, flags, null, &raw mut pidfd, null, null) };
    let Some(pid) = Pid::from_raw(check(result)? as i32) else { return Ok(None) };

    // SAFETY: the kernel just opened this descriptor; nothing else owns it.
    let pidfd = unsafe { OwnedFd::from_raw_fd(pidfd) };
    Ok(Some(ForkedProcess { pid, pidfd }))
}

/// Closes the descriptors from `first` to `last`, both included.
pub(super) fn close_range(first: u32, last: u32) -> Result<()> {
    // SAFETY: the call takes integers. What owned these descriptors lives in stack frames that this
    // process never returns to, so none is used or closed again.
    check(unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) })?;
    Ok(())
}

/// A descriptor that is readable when a child has changed state. `SIGCHLD` must be blocked.
pub(crate) struct ChildEvents(SignalFd);

impl ChildEvents {
    pub(crate) fn new() -> Result<Self> {
        let signals = nix::sys::signal::Signal::SIGCHLD.into();
        SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC).map(Self).map_err(from_nix)
    }

    /// Consumes the pending event, so that the descriptor waits for the next.
    pub(crate) fn acknowledge(&self) -> Result<()> {
        self.0.read_signal().map_err(from_nix)?;
        Ok(())
    }
}

impl AsFd for ChildEvents {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
