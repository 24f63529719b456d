//! The names of a takeover's three processes.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// One of a takeover's processes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Owns the listening socket, keeps the other two processes running, and probes the worker.
    Supervisor,
    /// Serves proxy requests.
    Worker,
    /// Restores the settings when the supervisor has died.
    Guardian,
}

impl Role {
    pub(crate) const ALL: [Self; 3] = [Self::Supervisor, Self::Worker, Self::Guardian];

    fn name(self) -> &'static str {
        match self {
            Self::Supervisor => "supervisor",
            Self::Worker => "worker",
            Self::Guardian => "guardian",
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Role {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::ALL.into_iter().find(|role| role.name() == text).ok_or("there is no such role")
    }
}
