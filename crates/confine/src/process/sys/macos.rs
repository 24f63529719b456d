//! Forking and waiting on macOS.

use std::ffi::c_int;
use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::event::{EvFlags, EventFilter, FilterFlag, KEvent, Kqueue};
use rustix::io::{Errno, Result, retry_on_intr};
use rustix::process::{Pid, Signal, WaitOptions};

use super::errno::{check, from_nix};

pub(crate) const LAST_SIGNAL: c_int = 31;

/// How many processes [`for_each_process`] has room for.
const MAX_PROCESSES: usize = 16384;

/// A child of this process. No other process can be given its id until it has been reaped.
#[derive(Debug)]
pub(crate) struct ForkedProcess {
    pub(crate) pid: Pid,
    is_reaped: bool,
}

impl ForkedProcess {
    pub(crate) fn kill(&self) -> Result<()> {
        if self.is_reaped {
            return Err(Errno::SRCH);
        }
        rustix::process::kill_process(self.pid, Signal::KILL)
    }

    /// Waits for the process to end. Returns its exit code, unless a signal ended it.
    pub(crate) fn wait(&mut self) -> Result<Option<c_int>> {
        if self.is_reaped {
            return Err(Errno::CHILD);
        }
        self.is_reaped = true;
        let ended =
            retry_on_intr(|| rustix::process::waitpid(Some(self.pid), WaitOptions::empty()))?;
        Ok(ended.and_then(|(_, status)| status.exit_status()))
    }
}

/// Returns the child in the parent, and `None` in the child.
pub(super) fn fork(_namespaces: c_int) -> Result<Option<ForkedProcess>> {
    // SAFETY: every caller of `sys::fork` keeps the child to async-signal-safe work, and it leaves
    // only through `_exit`.
    let pid = check(unsafe { libc::fork() })?;
    Ok(Pid::from_raw(pid as i32).map(|pid| ForkedProcess { pid, is_reaped: false }))
}

/// Closes the descriptors from `first` to `last`, both included.
pub(super) fn close_range(first: u32, last: u32) -> Result<()> {
    // SAFETY: it takes nothing, and returns an integer.
    let limit = unsafe { libc::getdtablesize() }.unsigned_abs();
    for fd in first..=last.min(limit) {
        // SAFETY: what owned these descriptors lives in stack frames that this process never
        // returns to, so none is used or closed again.
        unsafe { libc::close(fd.cast_signed()) };
    }
    Ok(())
}

/// Calls `visit` with every process on the machine.
pub(crate) fn for_each_process(mut visit: impl FnMut(Pid)) {
    let mut pids = [0 as c_int; MAX_PROCESSES];
    let size = size_of_val(&pids) as c_int;
    // SAFETY: it writes at most as many bytes as it is told that the buffer has.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size) };
    for &pid in pids.iter().take(count.try_into().unwrap_or(0)) {
        if pid > 0
            && let Some(pid) = Pid::from_raw(pid)
        {
            visit(pid);
        }
    }
}

/// A descriptor that is readable when a child has changed state.
pub(crate) struct ChildEvents(Kqueue);

impl ChildEvents {
    pub(crate) fn new() -> Result<Self> {
        let queue = Kqueue::new().map_err(from_nix)?;
        queue.kevent(&[sigchld_event()], &mut [], None).map_err(from_nix)?;
        Ok(Self(queue))
    }

    /// Consumes the pending event, so that the descriptor waits for the next.
    pub(crate) fn acknowledge(&self) -> Result<()> {
        let no_wait = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        self.0.kevent(&[], &mut [sigchld_event()], Some(no_wait)).map_err(from_nix)?;
        Ok(())
    }
}

impl AsFd for ChildEvents {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn sigchld_event() -> KEvent {
    let signal = libc::SIGCHLD as usize;
    KEvent::new(signal, EventFilter::EVFILT_SIGNAL, EvFlags::EV_ADD, FilterFlag::empty(), 0, 0)
}
