//! What each step of planning the agent's sandbox adds to.

use agent_home::{PrivateHome, SandboxFiles};
use confine::Policy;
use records::Environment;

/// The agent's sandbox, as far as it has been planned.
pub(super) struct SandboxParts<'a, 's, 't> {
    pub(super) files: &'a mut SandboxFiles<'s, 't>,
    pub(super) home: &'a mut PrivateHome,
    pub(super) policy: &'a mut Policy,
    pub(super) env: &'a mut Environment,
}
