//! Puts the filter for the Agent Client Protocol between an editor and the agent's streams.

use std::sync::Arc;

use records::{Code, Refusal};
use session_shim::Stream;

use crate::egress::SessionServices;
use crate::workloads::mcp::Servers;

/// The session's ends of the editor's and the agent's streams.
#[derive(Debug)]
pub(super) struct AcpRelay;

impl AcpRelay {
    /// Takes the standard input and output out of `streams`, and puts its own pipes in their place.
    pub(super) fn insert(
        _streams: &mut [Stream; 3],
        _launch: &session_shim::Launch,
        _session_dir: &crate::control::SessionDir,
    ) -> Result<Self, Refusal> {
        Err(Refusal::new(Code::Usage, "this build cannot serve an editor", "Leave out `--acp`."))
    }

    /// Starts to relay. The threads end when the streams do.
    pub(super) fn start(
        self,
        _project: &project::ApprovedProject,
        _servers: &Servers,
        _services: &Arc<SessionServices>,
    ) -> Result<(), Refusal> {
        Ok(())
    }
}
