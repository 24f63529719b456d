//! What a question is about, and who asks it.

use config_layers::Network;
use confine::Policy;
use project::ApprovedProject;
use records::EgressPolicy;

use crate::workloads::AgentVariables;

/// The agent's sandbox, as it runs or as it would.
pub(crate) struct Sandbox<'a> {
    pub(crate) project: &'a ApprovedProject,
    /// Its `host_ports` and `publish` are the ports that are open.
    pub(crate) ports: &'a Network,
    pub(crate) policy: &'a Policy,
    pub(crate) egress: &'a EgressPolicy,
    pub(crate) variables: &'a AgentVariables,
    /// The process from which the sandbox's own descend, if it runs.
    pub(crate) shim_pid: Option<u32>,
}

/// Who asks. The agent is not told what runs on the host.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Asker {
    User,
    Agent,
}
