//! What a session does for each request on its sockets, once the sender is known.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Sender;

use project::ApprovedProject;
use records::{Code, Refusal};
use session_shim::{AgentRequest, Connection, DesktopRequest, ToolListing, WhyQuery};

use super::explain::{Asker, Sandbox, explain, explain_latest_denials};
use super::probes;
use super::protocol::{Kind, SecretStatus, Status};
use crate::briefing;
use crate::egress::SessionServices;
use crate::guard::WorkloadGuards;
use crate::steering::{self, RunningAgent};
use crate::workloads::Tools;
use crate::workloads::mcp::{Servers, Undeclared};

/// Everything that a session serves.
#[derive(Debug)]
pub(crate) struct SocketHandlers {
    pub(crate) kind: SessionKind,
    pub(crate) project: Arc<ApprovedProject>,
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

impl SocketHandlers {
    /// The agent's sandbox. A daemon has none.
    pub(super) fn agent(&self) -> Option<&RunningAgent> {
        match &self.kind {
            SessionKind::Run(agent) => Some(agent),
            SessionKind::Daemon { .. } => None,
        }
    }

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
            AgentRequest::Why(question) => client.answer(&self.why(&question, Asker::Agent)),
            AgentRequest::Desktop(request) => {
                client.answer(&Ok(self.use_desktop(&request)?));
            }
            AgentRequest::Briefing { guide } => client.answer(&Ok(self.briefing(guide.as_ref()))),
            AgentRequest::Probes => {
                let policy = self.agent().map(|agent| &agent.parts.policy);
                client.answer(&Ok(probes::list(&self.project, policy)));
            }
            AgentRequest::Ask(ask) => steering::ask(&self.services, self.agent(), ask, client)?,
            AgentRequest::List => {
                let tools = self.tools.listed().cloned().collect();
                let guide = self.guide_path.to_string_lossy().into();
                client.answer(&Ok(ToolListing { tools, guide }));
            }
        }
        Ok(())
    }

    fn use_desktop(&self, request: &DesktopRequest) -> Result<Vec<u8>, Refusal> {
        let SessionKind::Run(agent) = &self.kind else {
            let cause = "a daemon has no way to the desktop";
            return Err(Refusal::new(
                Code::SessionInvalid,
                cause,
                "Use the desktop's own command.",
            ));
        };
        let tell = |line: &str| self.services.tell_user(line);
        agent.parts.desktop.serve(request, &self.project, &agent.parts.proxy.policy(), &tell)
    }

    pub(super) fn why(&self, question: &WhyQuery, asker: Asker) -> Result<Vec<String>, Refusal> {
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
                &WhyQuery::Path(agent.parts.draft_paths.in_project(path.as_ref()).into())
            }
            other => other,
        };
        let policy = match question {
            WhyQuery::Path(path) => &agent.policy_for(path.as_ref()),
            _ => &agent.parts.policy,
        };
        let sandbox = Sandbox {
            project: &agent.project(),
            ports: &agent.config_with_open_ports().network,
            policy,
            egress: &agent.parts.proxy.policy(),
            variables: &agent.parts.variables,
            shim_pid: Some(agent.parts.shim_pid),
        };
        explain(question, &sandbox, asker)
    }

    /// What the agent is told of this session. It finds the guide at `guide`.
    fn briefing(&self, guide: &Path) -> String {
        let tools: Vec<_> = self.tools.listed().cloned().collect();
        let SessionKind::Run(agent) = &self.kind else {
            return briefing::for_daemon(&tools, guide);
        };
        let policy = agent.parts.proxy.policy();
        let mut hosts = briefing::reachable(&policy);
        // The list is cut short, so what the user has just allowed comes first.
        let added = self.services.added_hosts();
        hosts.sort_by_key(|host| !added.contains(host));
        briefing::for_sandbox(&tools, &hosts, policy.unlisted, Some(guide))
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
            config_changed: self
                .agent()
                .map_or_else(|| fingerprint.has_changed(), RunningAgent::has_config_changed),
            tools: self.tools.listed().map(|tool| tool.name.clone()).collect(),
            secrets,
            pending: self.services.requests.list().len(),
            listening: Vec::new(),
        }
    }
}
