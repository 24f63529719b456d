//! A takeover's three background processes.
//!
//! The supervisor leads a session, and the worker is in its process group. The guardian has a group
//! of its own in that session, so the supervisor's id is not reused while the guardian lives.

mod guardian;
mod restarter;
mod shutdown;
mod startup;
mod supervisor;
mod worker;

use records::{Event, Refusal};

use crate::journal::Journal;
use crate::role::Role;
use crate::takeover::Takeover;

impl Takeover {
    /// Runs this process as `role`, until its work is done. A worker passes an event to `observe`
    /// for each connection.
    pub fn run_role(
        self,
        role: Role,
        observe: impl Fn(Event) + Send + Sync + 'static,
    ) -> Result<(), Refusal> {
        let result = match role {
            Role::Supervisor => supervisor::run(&self),
            Role::Worker => worker::run(&self, self.required_journal()?, Box::new(observe)),
            Role::Guardian => guardian::run(&self, self.required_journal()?),
        };
        tracing::debug!(%role, "a takeover's process is exiting");
        result
    }

    fn required_journal(&self) -> Result<Journal, Refusal> {
        self.read_journal()?.ok_or_else(|| Refusal::io("read the journal")("it is gone"))
    }
}
