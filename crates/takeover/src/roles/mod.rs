//! The three processes.
//!
//! The supervisor leads a session, with the worker in its process group. The guardian has a group
//! of its own there, so the supervisor's id is not given to another process while it lives.

mod guardian;
mod keeper;
mod start;
mod supervisor;
mod worker;

use std::fmt;
use std::process::{Command, Stdio};
use std::str::FromStr;
use std::time::{Duration, Instant};

use records::{Event, Refusal};
use serde::{Deserialize, Serialize};

use crate::Takeover;
use crate::journal::{Ending, Journal};
use crate::reconcile::Health;

/// One of a takeover's processes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Owns the socket, keeps the other two running, and probes.
    Supervisor,
    /// Is the proxy.
    Worker,
    /// Restores the settings when the supervisor has gone.
    Guardian,
}

impl Role {
    pub(crate) fn command(self, site: &Takeover) -> Command {
        let [_, daemon] = &site.programs;
        let mut command = Command::new(daemon);
        command.arg(format!("--takeover={self}")).current_dir("/").stderr(Stdio::null());
        command
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl FromStr for Role {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let all = [Self::Supervisor, Self::Worker, Self::Guardian];
        all.into_iter().find(|role| role.to_string() == text).ok_or("there is no such role")
    }
}

impl Takeover {
    /// Makes this process the one with `role`, until its work is done. A worker tells `observe` of
    /// each connection.
    pub fn play(
        self,
        role: Role,
        observe: impl Fn(Event) + Send + Sync + 'static,
    ) -> Result<(), Refusal> {
        let journal =
            || self.read_journal()?.ok_or("it is gone").map_err(Refusal::io("read the journal"));
        match role {
            Role::Supervisor => supervisor::run(&self),
            Role::Worker => worker::run(&self, journal()?, Box::new(observe)),
            Role::Guardian => guardian::run(&self, journal()?),
        }
    }

    /// Ends the takeover, and tries for as long as `patience` to restore the settings.
    fn wind_up(&self, journal: &mut Journal, ending: Option<Ending>, patience: Duration) -> bool {
        let (began, mut pause) = (Instant::now(), Duration::from_millis(50));
        loop {
            let _ = self.reconcile(journal, Health::Failing, Some(ending));
            // With the home directory gone, there is nobody left to strand.
            if journal.is_over() || began.elapsed() >= patience || !self.tools.home.exists() {
                return journal.is_over();
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_secs(5));
        }
    }
}
