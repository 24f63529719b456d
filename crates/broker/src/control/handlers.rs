//! What a session does for each request on its sockets, once the sender is known.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use confine::Policy;
use project::ApprovedProject;
use proxy_core::Proxy;
use records::{Code, HostPattern, Refusal};
use session_shim::{AgentRequest, Connection, ToolListing, WhyQuery};

use super::explain::{explain, explain_latest_denials};
use super::protocol::{Kind, SecretStatus, Status};
use crate::egress::SessionServices;
use crate::guard::WorkloadGuards;
use crate::history::DraftPaths;
use crate::workloads::Tools;
use crate::workloads::mcp::{Servers, Undeclared};

/// Everything that a session serves.
#[derive(Debug)]
pub(crate) struct SocketHandlers {
    pub(crate) kind: SessionKind,
    pub(crate) project: ApprovedProject,
    pub(crate) tools: Tools,
    pub(crate) servers: Servers,
    pub(crate) guards: WorkloadGuards,
    pub(crate) services: Arc<SessionServices>,
    /// Where clients find the guide for agents.
    pub(crate) guide_path: PathBuf,
}

/// What only one kind of session has.
#[derive(Debug)]
pub(crate) enum SessionKind {
    Run(Arc<RunningAgent>),
    /// `stop` is told when the user asks the daemon to stop.
    Daemon {
        stop: Sender<()>,
    },
}

/// The agent's sandbox, once it has been built.
pub(crate) struct RunningAgent {
    pub(crate) proxy: Proxy,
    pub(crate) policy: Policy,
    pub(crate) draft_paths: DraftPaths,
}

impl fmt::Debug for RunningAgent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunningAgent").field("policy", &self.policy).finish_non_exhaustive()
    }
}

impl SocketHandlers {
    /// Serves a request of the agent's to its end. An error means that it has not been answered.
    pub(super) fn serve_agent(
        &self,
        request: AgentRequest,
        client: &Connection,
    ) -> Result<(), Refusal> {
        match request {
            AgentRequest::Call(call) => {
                self.tools.call(&call, client, &self.services, &self.guards)?
            }
            AgentRequest::Server(name) => {
                let undeclared = match self.kind {
                    SessionKind::Run(_) => Undeclared::Relay,
                    SessionKind::Daemon { .. } => Undeclared::Decline,
                };
                self.servers.serve(name, client, &self.services, &self.guards, undeclared)?;
            }
            AgentRequest::Why(question) => client.answer(&self.why(&question)),
            AgentRequest::List => {
                let tools = self.tools.listed().cloned().collect();
                let guide = self.guide_path.to_string_lossy().into();
                client.answer(&Ok(ToolListing { tools, guide }));
            }
        }
        Ok(())
    }

    pub(super) fn why(&self, question: &WhyQuery) -> Result<Vec<String>, Refusal> {
        if let WhyQuery::Latest = question {
            return Ok(explain_latest_denials(&self.services.log.recent_denials()));
        }
        let SessionKind::Run(agent) = &self.kind else {
            return Err(Refusal::new(
                Code::SessionInvalid,
                "a daemon does not confine the agent, so it cannot say what that may do",
                "`airlock list` shows what its tools may do.",
            ));
        };
        let question = match question {
            WhyQuery::Path(path) => {
                &WhyQuery::Path(agent.draft_paths.in_project(path.as_ref()).into())
            }
            other => other,
        };
        explain(question, &self.project, &agent.policy, &agent.proxy.policy())
    }

    pub(super) fn allow(&self, pattern: &HostPattern) -> Result<(), Refusal> {
        let agent_proxy = match &self.kind {
            SessionKind::Run(agent) => Some(&agent.proxy),
            SessionKind::Daemon { .. } => None,
        };
        self.services.allow(pattern, agent_proxy)
    }

    pub(super) fn status(&self, session_id: &str) -> Status {
        let fingerprint = self.project.fingerprint();
        let mut secrets = Vec::new();
        for health in self.services.vault.secret_health() {
            secrets.push(SecretStatus { label: health.label, stale: health.refresh_error });
        }
        Status {
            id: session_id.into(),
            kind: match self.kind {
                SessionKind::Run(_) => Kind::Run,
                SessionKind::Daemon { .. } => Kind::Daemon,
            },
            pid: std::process::id(),
            root: self.project.bases().root.to_string_lossy().into(),
            config_files: fingerprint.config_files(),
            config_changed: fingerprint.has_changed(),
            tools: self.tools.listed().map(|tool| tool.name.clone()).collect(),
            secrets,
        }
    }
}
