//! The messages of the control socket.
//!
//! Each side sends one JSON value and closes, unless its request says otherwise. It is JSON, and no name in it may change, so that a
//! newer `airlock` can still stop an older daemon.

use std::ffi::OsString;
use std::time::Duration;

use config_layers::HostDecision;
use records::{Code, Refusal};
use serde::{Deserialize, Serialize};
use session_shim::WhyQuery;

use crate::requests::{Attendance, RequestId};
use crate::steering::{Grant, Lifetime, ListeningPort, Revocation};

/// How long either side waits for the other's message.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// How long a client waits for a grant or a reload, which may have to survey a large directory.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(120);

/// What the user's command asks of a session.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ControlRequest {
    /// Asks for its [`Status`].
    Status,
    /// Asks a daemon for the token of its agent socket.
    Token,
    /// Asks it to stop. A session of `run` keeps the connection open until it has ended.
    Stop,
    /// Asks whether it would allow these host patterns, and changes nothing.
    CheckHosts(Vec<String>),
    /// Allows or denies host patterns. `saved_in` are the config files that now say the same.
    Hosts { decision: HostDecision, patterns: Vec<String>, saved_in: Vec<OsString> },
    /// Asks whether its agent may use a path or a host.
    Why(WhyQuery),
    /// Asks for the [`ListeningPort`]s of its sandbox.
    Listening,
    /// Gives the agent a path or a port. The response is what the user should know about that.
    Grant { grant: Grant, lifetime: Lifetime },
    /// Takes back a host or a port. The response says whether that was open.
    Revoke(Revocation),
    /// Applies the config as it is now.
    Reload,
    /// Asks to run a command in its sandbox, for a client of this release. The response says whether
    /// its terminal is filtered. After that, the connection carries the messages of [`session_shim::join`].
    Join { version: String },
    /// Asks for the requests that wait for the user.
    Pending,
    /// Likewise, and for a new list after each change.
    Follow(Attendance),
    /// Asks for the whole body of a request. Its bytes follow the response.
    Body(RequestId),
    /// Says yes to a request.
    Approve { id: RequestId, lifetime: Lifetime },
    /// Says no to a request.
    Refuse(RequestId),
}

impl ControlRequest {
    pub(super) fn timeout(&self) -> Duration {
        match self {
            Self::Grant { .. } | Self::Reload | Self::Approve { .. } => CHANGE_TIMEOUT,
            _ => REQUEST_TIMEOUT,
        }
    }
}

/// A request, with the key that proves that it is the user's.
#[derive(Serialize, Deserialize)]
pub(super) struct KeyedRequest {
    pub(super) key: String,
    #[serde(rename = "order")]
    pub(super) request: ControlRequest,
}

/// A running session.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// The name of its runtime directory.
    pub id: String,
    /// How it was started.
    pub kind: Kind,
    /// Its process.
    pub pid: u32,
    /// Its project.
    pub root: String,
    /// The config files that it looked for.
    pub config_files: Vec<String>,
    /// Whether a config file, or a program that one names, differs from what it started with.
    pub config_changed: bool,
    /// The names of its tools.
    pub tools: Vec<String>,
    /// Its secrets.
    pub secrets: Vec<SecretStatus>,
    /// How many of its requests wait for the user.
    #[serde(default)]
    pub pending: usize,
    /// The ports on which its sandbox listens. Only [`Sessions::with_ports`](super::Sessions) asks.
    #[serde(default)]
    pub listening: Vec<ListeningPort>,
}

/// How a session was started.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    /// By `airlock run`.
    Run,
    /// By `airlock daemon`.
    Daemon,
}

/// A secret of a running session.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SecretStatus {
    /// Its label.
    pub label: String,
    /// Why its last refresh failed, if it did.
    pub stale: Option<String>,
}

pub(super) fn invalid_session(cause: &str) -> Refusal {
    Refusal::new(Code::SessionInvalid, cause, "`airlock status` lists the running sessions.")
}

/// The refusal of what needs an agent's sandbox.
pub(crate) fn only_a_daemon() -> Refusal {
    let remedy = "`airlock daemon restart` applies its config. `airlock run` starts a sandbox.";
    Refusal::new(Code::SessionInvalid, "that session is a daemon, which confines no agent", remedy)
}
