//! Receiving signals through a descriptor.

use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use crate::types::ReceivedSignal;

/// A descriptor that is readable while one of some blocked signals is waiting.
#[derive(Debug)]
pub struct Signals {
    signalfd: SignalFd,
}

impl Signals {
    /// Listens for `blocked`, which the caller must have blocked in every thread.
    pub fn new(blocked: &SigSet) -> nix::Result<Self> {
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        Ok(Self { signalfd: SignalFd::with_flags(blocked, flags)? })
    }

    /// Takes one waiting signal, if there is one. It never waits.
    pub fn take(&self) -> nix::Result<Option<ReceivedSignal>> {
        let Some(info) = self.signalfd.read_signal()? else { return Ok(None) };
        let signal = Signal::try_from(info.ssi_signo.cast_signed())?;
        Ok(Some(ReceivedSignal { signal, by_terminal: info.ssi_code == libc::SI_KERNEL }))
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.signalfd.as_fd()
    }
}

/// The signals that this process ignores.
pub fn ignored_signals() -> SigSet {
    signals_in_status("SigIgn:")
}

/// The blocked signals that have been sent to this process, and are waiting.
pub fn pending_signals() -> SigSet {
    signals_in_status("ShdPnd:")
}

/// Reads one of the masks in `/proc/self/status`, where bit 0 stands for signal 1.
fn signals_in_status(field: &str) -> SigSet {
    let status = match std::fs::read_to_string("/proc/self/status") {
        Ok(status) => status,
        Err(error) => {
            tracing::debug!(%error, field, "could not read this process's signal mask");
            return SigSet::empty();
        }
    };
    let digits = status.lines().find_map(|line| line.strip_prefix(field));
    let mask = digits.and_then(|digits| u64::from_str_radix(digits.trim(), 16).ok()).unwrap_or(0);
    Signal::iterator().filter(|signal| mask & (1 << (*signal as u32 - 1)) != 0).collect()
}
