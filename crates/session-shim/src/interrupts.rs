//! Puts off the signals that would end this process, while it has something to clear away.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::sys::signal::SigSet;
use platform::Signals;
use records::Refusal;

use crate::fd::{is_readable_within, poll, readable};
use crate::signals::{TERMINATING, discard_pending, not_ignored};

/// While this lives, SIGHUP, SIGINT, SIGQUIT and SIGTERM are blocked. One that has arrived
/// meanwhile takes effect when this is dropped.
#[derive(Debug)]
pub struct Interrupts {
    signals: Signals,
}

impl Interrupts {
    /// Blocks the signals. Call it before starting any thread that would otherwise take them.
    pub fn hold() -> Result<Self, Refusal> {
        Self::block(SigSet::from_iter(TERMINATING))
    }

    /// Like [`hold`](Self::hold), for a caller that polls the descriptor. That is readable only
    /// once a signal has arrived which this process does not ignore.
    pub fn watch() -> Result<Self, Refusal> {
        Self::block(not_ignored(TERMINATING))
    }

    fn block(blocked: SigSet) -> Result<Self, Refusal> {
        blocked.thread_block().map_err(Refusal::io("take over signals"))?;
        let signals = Signals::new(&blocked).map_err(Refusal::io("take over signals"))?;
        Ok(Self { signals })
    }

    /// Whether a signal is waiting that will end this process.
    pub fn is_pending(&self) -> bool {
        if is_readable_within(&self.signals, Duration::ZERO) != Ok(true) {
            return false;
        }
        // A signal that is ignored waits too, for as long as it is blocked.
        let pending = platform::pending_signals();
        not_ignored(TERMINATING).iter().any(|signal| pending.contains(signal))
    }

    /// Waits until `input` is readable, and returns false if such a signal arrives first.
    pub fn wait_for_input(&self, input: BorrowedFd<'_>) -> bool {
        let mut signals = readable(&self.signals);
        while !self.is_pending() {
            match poll([readable(&input), signals], None) {
                Ok([input, _]) if !input.is_empty() => return true,
                // If the signal is one that is ignored, it would wake us again and again.
                Ok(_) => signals = None,
                Err(error) => {
                    tracing::debug!(%error, "could not wait for input");
                    return false;
                }
            }
        }
        false
    }

    /// Drops the signals that are waiting, so that this process lives to report a failure.
    pub fn discard_pending(&self) {
        discard_pending(&self.signals);
    }
}

impl AsFd for Interrupts {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.signals.as_fd()
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        if let Err(error) = SigSet::from_iter(TERMINATING).thread_unblock() {
            tracing::debug!(%error, "could not unblock signals");
        }
    }
}
