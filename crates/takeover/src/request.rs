//! The two messages, in JSON, between `airlock takeover on` and the supervisor that it starts.

use records::{HostPattern, Refusal};
use serde::{Deserialize, Serialize};

use crate::desktop::DesktopKind;

/// The takeover that the user asks for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Request {
    pub(crate) port: Option<u16>,
    pub(crate) desktop: Option<DesktopKind>,
    pub(crate) deny: Vec<String>,
    pub(crate) bypass: Vec<String>,
}

impl Request {
    /// Port 0 stands for any free port. If `desktop` is `None`, the desktop is detected.
    /// The proxy blocks the hosts in `deny`, and programs are told to reach those in `bypass` directly.
    pub fn new(
        port: Option<u16>,
        desktop: Option<DesktopKind>,
        deny: &[HostPattern],
        bypass: &[HostPattern],
    ) -> Self {
        Self {
            port,
            desktop,
            deny: deny.iter().map(ToString::to_string).collect(),
            bypass: bypass.iter().map(ToString::to_string).collect(),
        }
    }
}

/// The supervisor's answer to a [`Request`].
pub(crate) type Reply = Result<Outcome, Refusal>;

/// How a [`Request`] was met.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Outcome {
    /// The new supervisor has taken the settings over, and stays.
    Started,
    /// The same takeover was running already, so the new supervisor exits.
    AlreadyRunning,
}
