//! The thread that serves every proxy of a session.

use std::io;

use tokio::runtime::{Builder, EnterGuard, Handle};

/// A tokio runtime on a thread of its own. It runs for as long as the process lives.
#[derive(Debug)]
pub(super) struct Reactor(Handle);

impl Reactor {
    pub(super) fn start() -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        let run_for_ever = move || runtime.block_on(std::future::pending::<()>());
        std::thread::Builder::new().name("reactor".into()).spawn(run_for_ever)?;
        Ok(Self(handle))
    }

    /// While the result lives, this thread's new tasks and sockets belong to the reactor.
    pub(super) fn enter(&self) -> EnterGuard<'_> {
        self.0.enter()
    }
}
