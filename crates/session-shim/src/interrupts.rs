//! Puts off the signals that would end this process, while it has something to clear away.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use platform::Signals;
use records::Refusal;
use rustix::event::PollFlags;

use crate::relay::wait_for;

pub(crate) const ENDING: [Signal; 4] =
    [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM];

/// While this lives, such a signal waits. It takes effect when this is dropped.
#[derive(Debug)]
pub struct Interrupts(Signals);

impl Interrupts {
    /// Call it before starting any thread that would otherwise take them.
    pub fn hold() -> Result<Self, Refusal> {
        Self::of(SigSet::from_iter(ENDING))
    }

    /// Like [`hold`](Self::hold), and can be polled: it is readable once one has arrived.
    pub fn watch() -> Result<Self, Refusal> {
        Self::of(heeded(ENDING))
    }

    fn of(ending: SigSet) -> Result<Self, Refusal> {
        let held = ending.thread_block().and_then(|()| Signals::new(&ending));
        held.map(Self).map_err(Refusal::io("take over signals"))
    }

    /// Whether one is waiting.
    pub fn have_arrived(&self) -> bool {
        let ready = wait_for([Some((self.0.as_fd(), PollFlags::IN))], Some(Duration::ZERO));
        // One that is ignored waits too, while it is blocked.
        ready.is_ok_and(|[ready]| !ready.is_empty()) && {
            let pending = platform::pending_signals();
            heeded(ENDING).iter().any(|signal| pending.contains(signal))
        }
    }

    /// Waits until `input` is readable, and returns false if one arrives first.
    pub fn wait_for_input(&self, input: BorrowedFd<'_>) -> bool {
        let mut signals = Some((self.0.as_fd(), PollFlags::IN));
        while !self.have_arrived() {
            match wait_for([Some((input, PollFlags::IN)), signals], None) {
                Ok([ready, _]) if !ready.is_empty() => return true,
                // It was one that is ignored, which would wake us again and again.
                Ok(_) => signals = None,
                Err(_) => return false,
            }
        }
        false
    }

    /// Drops those that are waiting, because there is something more important to say.
    pub fn disregard(&self) {
        while let Ok(Some(_)) = self.0.take() {}
    }
}

impl AsFd for Interrupts {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        let _ = SigSet::from_iter(ENDING).thread_unblock();
    }
}

/// Those of `signals` that neither `nohup` nor a shell has had us ignore. Blocking one would undo that.
pub(crate) fn heeded(signals: impl IntoIterator<Item = Signal>) -> SigSet {
    let ignored = platform::ignored_signals();
    signals.into_iter().filter(|signal| !ignored.contains(*signal)).collect()
}
