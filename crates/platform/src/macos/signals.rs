//! Receiving signals through a descriptor.

use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::event::{EventFilter, FilterFlag, Kqueue};
use nix::sys::signal::{self, SigSet, Signal};

use super::kqueue::{NO_WAIT, next_event, register};
use super::sys::pending_signals;
use crate::types::ReceivedSignal;

#[derive(Debug)]
pub struct Signals {
    queue: Kqueue,
}

impl Signals {
    pub fn new(blocked: &SigSet) -> nix::Result<Self> {
        let queue = Kqueue::new()?;
        let pending = pending_signals();
        for signal in blocked {
            register(&queue, signal as i32, EventFilter::EVFILT_SIGNAL, FilterFlag::empty())?;
            // The queue reports only the signals that are sent from now on, so send it again.
            if pending.contains(signal) {
                signal::kill(nix::unistd::getpid(), signal)?;
            }
        }
        Ok(Self { queue })
    }

    /// Nothing says who sent a signal, so an interrupt to a foreground job is taken for the keyboard's.
    pub fn take(&self) -> nix::Result<Option<ReceivedSignal>> {
        let Some(event) = next_event(&self.queue, NO_WAIT)? else { return Ok(None) };
        let signal = Signal::try_from(event.ident() as i32)?;
        // The queue only reports the signal, which stays pending until it is waited for.
        if pending_signals().contains(signal) {
            SigSet::from(signal).wait()?;
        }

        let foreground_group = rustix::termios::tcgetpgrp(rustix::stdio::stderr());
        let is_foreground = foreground_group == Ok(rustix::process::getpgrp());
        let by_terminal = is_foreground && matches!(signal, Signal::SIGINT | Signal::SIGQUIT);
        Ok(Some(ReceivedSignal { signal, by_terminal }))
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }
}
