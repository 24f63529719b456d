//! Has the shim put the user's terminal back, if the session dies while it has that raw.

use std::os::fd::OwnedFd;

use rustix::termios::{self, LocalModes, OptionalActions, Termios};

/// Restores a terminal's settings when it is dropped, unless it is [replaced](Self::replace).
pub(crate) struct TerminalGuard {
    terminal: OwnedFd,
    saved: Option<Termios>,
}

impl TerminalGuard {
    /// Saves the settings that `terminal` has now.
    fn new(terminal: OwnedFd) -> Self {
        let saved = match termios::tcgetattr(&terminal) {
            Ok(settings) => Some(settings),
            Err(error) => {
                tracing::debug!(%error, "could not save the terminal's settings");
                None
            }
        };
        Self { terminal, saved }
    }

    /// Lets go of the terminal in `guard`, leaves that as it is, and guards `terminal` if there is one.
    pub(crate) fn replace(guard: &mut Option<Self>, terminal: Option<OwnedFd>) {
        if let Some(earlier) = guard {
            earlier.saved = None;
        }
        *guard = terminal.map(Self::new);
    }

    /// The user's shell may have taken the terminal back already. Its line editor leaves the
    /// signal keys on, and the session's raw mode does not.
    fn is_still_raw(&self) -> bool {
        termios::tcgetattr(&self.terminal)
            .is_ok_and(|now| !now.local_modes.contains(LocalModes::ISIG))
    }
}

impl Drop for TerminalGuard {
    fn drop(&mut self) {
        if let Some(saved) = &self.saved
            && self.is_still_raw()
            && let Err(error) = termios::tcsetattr(&self.terminal, OptionalActions::Now, saved)
        {
            tracing::debug!(%error, "could not restore the terminal's settings");
        }
    }
}
