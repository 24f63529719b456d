//! Ends the processes that a sandbox's init leaves behind if it is killed.
//!
//! With a PID namespace, the kernel ends them along with init. Without one they become children of
//! the shim, which must end them itself.

use nix::sys::signal::Signal;
use nix::unistd::Pid;

use crate::signals::signal_child;

/// Stands for the processes that this one has adopted. Dropping it kills them.
pub(crate) struct Orphans;

impl Orphans {
    /// Has the orphans among this process's descendants become its children, if the system lets it.
    pub(crate) fn adopt() -> Option<Self> {
        match platform::adopt_orphans() {
            Ok(()) => Some(Self),
            Err(error) => {
                tracing::debug!(%error, "could not adopt orphans");
                None
            }
        }
    }

    /// Kills and reaps every child. Call it once init has exited, or is about to.
    pub(crate) fn kill_all(&self) {
        // The children of those that die become ours in turn.
        loop {
            let children = own_children();
            if children.is_empty() {
                return;
            }
            for &child in &children {
                signal_child(child, Signal::SIGKILL);
            }
            for &child in &children {
                if let Err(error) = nix::sys::wait::waitpid(child, None) {
                    tracing::debug!(%error, %child, "could not reap an orphan");
                }
            }
        }
    }
}

impl Drop for Orphans {
    fn drop(&mut self) {
        self.kill_all();
    }
}

pub(crate) fn own_children() -> Vec<Pid> {
    let children = platform::children_of(rustix::process::getpid());
    children.iter().map(|child| Pid::from_raw(child.as_raw_pid())).collect()
}
