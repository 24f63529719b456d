//! Ends the agent's command for `airlock stop`. The session then ends as after any exit.

use std::os::unix::net::UnixStream;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use session_shim::SandboxControl;

/// How long the command has after each signal, before it is sent the next.
const GRACE: Duration = Duration::from_secs(3);

/// Whether the command has exited, and who waits for the session to follow.
#[derive(Debug, Default)]
pub(crate) struct Stopping {
    state: Mutex<State>,
    exited: Condvar,
}

#[derive(Debug, Default)]
struct State {
    has_exited: bool,
    /// Each `airlock stop` waits for its connection to close, as it does when this process exits.
    clients: Vec<UnixStream>,
    are_clients_released: bool,
}

impl Stopping {
    /// Asks the command to exit, and in the end kills it.
    pub(crate) fn stop(&self, sandbox: &SandboxControl, client: UnixStream) {
        let mut state = self.state();
        if !state.are_clients_released {
            state.clients.push(client);
        }
        drop(state);

        // A shell that is waiting at its prompt ignores the first, and exits on the second.
        for signal in [SandboxControl::terminate_and_continue, SandboxControl::hang_up] {
            signal(sandbox);
            let waited = self.exited.wait_timeout_while(self.state(), GRACE, |it| !it.has_exited);
            if waited.unwrap_or_else(PoisonError::into_inner).0.has_exited {
                return;
            }
        }
        sandbox.kill();
    }

    pub(super) fn note_exit(&self) {
        self.state().has_exited = true;
        self.exited.notify_all();
    }

    /// Lets `airlock stop` return now, because the session is about to wait for the user.
    pub(crate) fn release_clients(&self) {
        let mut state = self.state();
        state.are_clients_released = true;
        state.clients.clear();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
