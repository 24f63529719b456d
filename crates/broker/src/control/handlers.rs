//! What a session does for each request on its sockets, once the sender is known.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Sender;

use confine::Policy;
use project::ApprovedProject;
use proxy_core::Proxy;
use records::{Code, Event, HostPattern, Refusal};
use session_shim::{AgentRequest, Connection, DesktopRequest, ToolListing, WhyQuery};

use super::explain::{Asker, Sandbox, explain, explain_latest_denials};
use super::probes;
use super::protocol::{Kind, SecretStatus, Status};
use crate::briefing;
use crate::egress::SessionServices;
use crate::guard::WorkloadGuards;
use crate::history::DraftPaths;
use crate::workloads::mcp::{Servers, Undeclared};
use crate::workloads::{AgentVariables, Desktop, Tools};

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
    pub(crate) desktop: Desktop,
    pub(crate) variables: AgentVariables,
    /// The sandbox's processes descend from this one.
    pub(crate) shim_pid: u32,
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
            AgentRequest::Why(question) => client.answer(&self.why(&question, Asker::Agent)),
            AgentRequest::Desktop(request) => {
                client.answer(&Ok(self.use_desktop(&request)?));
            }
            AgentRequest::Briefing { guide } => client.answer(&Ok(self.briefing(guide.as_ref()))),
            AgentRequest::Probes => {
                let policy = match &self.kind {
                    SessionKind::Run(agent) => Some(&agent.policy),
                    SessionKind::Daemon { .. } => None,
                };
                client.answer(&Ok(probes::list(&self.project, policy)));
            }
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
        agent.desktop.serve(request, &self.project, &agent.proxy.policy(), &tell)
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
                &WhyQuery::Path(agent.draft_paths.in_project(path.as_ref()).into())
            }
            other => other,
        };
        let sandbox = Sandbox {
            project: &self.project,
            policy: &agent.policy,
            egress: &agent.proxy.policy(),
            variables: &agent.variables,
            shim_pid: Some(agent.shim_pid),
        };
        explain(question, &sandbox, asker)
    }

    /// Refuses if a denial would keep one of `hosts` closed.
    pub(super) fn check_hosts(&self, hosts: &[HostPattern]) -> Result<(), Refusal> {
        project::rules_left_after_allowing(self.services.decisions().denials(), hosts, &[])?;
        Ok(())
    }

    /// Allows hosts for the agent, and for later calls of the tools that share its allowlist.
    pub(super) fn allow(&self, hosts: &[HostPattern], saved_in: &[PathBuf]) -> Result<(), Refusal> {
        self.services.decisions().allow(hosts, saved_in)?;
        for host in hosts {
            tracing::debug!(%host, reason = "airlock allow", "grant");
            self.services.log.record(Event::Allow { host: host.to_string() });
            if let SessionKind::Run(agent) = &self.kind {
                let _reactor = self.services.enter_reactor();
                agent.proxy.allow(host);
            }
        }
        Ok(())
    }

    /// Denies hosts to every sandbox of the session.
    pub(super) fn deny(&self, hosts: &[HostPattern]) {
        for host in hosts {
            self.services.log.record(Event::Deny { host: host.to_string() });
        }
        self.services.decisions().deny(hosts);
    }

    /// What the agent is told of this session. It finds the guide at `guide`.
    fn briefing(&self, guide: &Path) -> String {
        let tools: Vec<_> = self.tools.listed().cloned().collect();
        let SessionKind::Run(agent) = &self.kind else {
            return briefing::for_daemon(&tools, guide);
        };
        let policy = agent.proxy.policy();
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
            config_changed: fingerprint.has_changed(),
            tools: self.tools.listed().map(|tool| tool.name.clone()).collect(),
            secrets,
        }
    }
}
