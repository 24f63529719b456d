//! Processes.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::sys::event::{EventFilter, FilterFlag, Kqueue};
use rustix::io::Result;
use rustix::process::{Pid, Signal};

use super::kqueue::register;
use super::sys::to_errno;

#[derive(Debug)]
pub struct ProcessExit {
    queue: Kqueue,
    process: Pid,
}

impl ProcessExit {
    pub fn of(process: Pid) -> Result<Self> {
        let queue = Kqueue::new().map_err(to_errno)?;
        let id = process.as_raw_pid();
        let mut registered = register(&queue, id, EventFilter::EVFILT_PROC, FilterFlag::NOTE_EXIT);
        if registered == Err(nix::Error::ESRCH) {
            // The process has exited already, so make the queue readable by hand.
            registered = register(&queue, 0, EventFilter::EVFILT_USER, FilterFlag::NOTE_TRIGGER);
        }
        registered.map_err(to_errno)?;
        Ok(Self { queue, process })
    }

    /// Here the process can be named only by its id.
    pub fn kill(&self) -> Result<()> {
        rustix::process::kill_process(self.process, Signal::KILL)
    }
}

impl AsFd for ProcessExit {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }
}

/// Always unknown. An orphan leaves its ancestors here, so no list of a sandbox's processes is
/// whole, and a sum of their times would mislead.
pub fn processor_time_of(_process: Pid) -> Option<Duration> {
    None
}

/// This does nothing: orphans always go to launchd.
pub fn adopt_orphans() -> Result<()> {
    Ok(())
}

/// This does nothing: macOS has no signal for a parent's death.
pub fn die_with_parent() {}

/// It is not known here, so the caller must wait to see whether the process answers.
pub fn is_suspended(_process: Pid) -> bool {
    false
}
