//! Keeps one child process running, up to a limit on how often it is restarted.

use std::collections::VecDeque;
use std::process::{Child, Command};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::process::{Pid, WaitId, WaitIdOptions};

use crate::role::Role;

/// More restarts than this within [`RESTART_WINDOW`] mean that restarting does not help.
const MAX_RESTARTS: usize = 5;
const RESTART_WINDOW: Duration = Duration::from_secs(30);
const SPAWN_RETRY_DELAY: Duration = Duration::from_millis(50);

/// One thread calls [`run`](Self::run), and others may kill the child meanwhile.
pub(super) struct Restarter {
    role: Role,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The child is reaped only under the lock, so its id cannot be reused while it is signalled.
    child: Option<Child>,
    is_stopped: bool,
}

impl Restarter {
    pub(super) fn new(role: Role) -> Self {
        Self { role, state: Mutex::default() }
    }

    /// Starts `command` again each time that it exits, and gives each new id to `on_start`.
    /// Returns after [`stop`](Self::stop), or when the child has been restarted too often.
    pub(super) fn run(&self, mut command: Command, on_start: impl Fn(u32)) {
        let mut recent_starts = VecDeque::<Instant>::new();
        loop {
            recent_starts.retain(|start| start.elapsed() < RESTART_WINDOW);
            let mut state = self.lock();
            if let Some(child) = state.child.take() {
                self.reap(child);
            }
            if state.is_stopped {
                return;
            }
            if recent_starts.len() > MAX_RESTARTS {
                tracing::debug!(role = %self.role, "restarted too often; giving up");
                return;
            }

            recent_starts.push_back(Instant::now());
            let child = match command.spawn() {
                Ok(child) => child,
                Err(error) => {
                    drop(state);
                    tracing::debug!(role = %self.role, %error, "could not start the process");
                    std::thread::sleep(SPAWN_RETRY_DELAY);
                    continue;
                }
            };
            let id = child.id();
            let pid = Pid::from_child(&child);
            state.child = Some(child);
            drop(state);

            on_start(id);
            self.wait_without_reaping(pid);
        }
    }

    /// Kills the child, so that a new one takes its place.
    pub(super) fn restart(&self) {
        if let Some(child) = &mut self.lock().child {
            self.kill(child);
        }
    }

    /// Kills the child for good, and waits for it.
    pub(super) fn stop(&self) {
        let mut state = self.lock();
        state.is_stopped = true;
        if let Some(mut child) = state.child.take() {
            self.kill(&mut child);
            self.reap(child);
        }
    }

    fn wait_without_reaping(&self, pid: Pid) {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let wait = || rustix::process::waitid(WaitId::Pid(pid), options);
        if let Err(error) = rustix::io::retry_on_intr(wait) {
            // This is usual after `stop`, which reaps the child itself.
            tracing::trace!(role = %self.role, %error, "could not wait for the process");
        }
    }

    fn kill(&self, child: &mut Child) {
        if let Err(error) = child.kill() {
            tracing::debug!(role = %self.role, %error, "could not kill the process");
        }
    }

    fn reap(&self, mut child: Child) {
        match child.wait() {
            Ok(status) => tracing::debug!(role = %self.role, %status, "the process has exited"),
            Err(error) => tracing::debug!(role = %self.role, %error, "could not reap the process"),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
