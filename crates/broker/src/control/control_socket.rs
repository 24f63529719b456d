//! The session's end of the control socket. It takes a key that no sandbox can read.

use std::io::{self, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use config_layers::HostDecision;
use records::{Event, HostPattern, Refusal, Token, VERSION};
use rustix::event::{PollFd, PollFlags, poll};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use session_shim::JoiningCommand;

use super::explain::Asker;
use super::handlers::{SessionKind, SocketHandlers};
use super::protocol::{
    ControlRequest, KeyedRequest, REQUEST_TIMEOUT, invalid_session, only_a_daemon,
};
use crate::requests::{Attendance, PendingRequest};
use crate::steering::{self, RunningAgent, hosts};

const MAX_REQUEST_SIZE: u64 = 1 << 20;

#[derive(Debug)]
pub(super) struct ControlSocket {
    pub(super) session_id: String,
    pub(super) key: Token,
    /// The agent socket's token, which a daemon gives to `airlock daemon env`.
    pub(super) agent_token: Token,
    pub(super) handlers: Arc<SocketHandlers>,
}

impl ControlSocket {
    /// Serves a new client on a thread of its own.
    pub(super) fn start_client(self: &Arc<Self>, client: UnixStream) -> io::Result<()> {
        let socket = self.clone();
        thread::Builder::new().name("control".into()).spawn(move || {
            if let Err(error) = socket.serve(client) {
                tracing::debug!(%error, "could not answer on the control socket");
            }
        })?;
        Ok(())
    }

    fn serve(&self, client: UnixStream) -> io::Result<()> {
        client.set_read_timeout(Some(REQUEST_TIMEOUT))?;
        // The client sends nothing more before the response, so the buffer takes nothing else.
        let reader = BufReader::new(&client).take(MAX_REQUEST_SIZE);
        let request =
            match KeyedRequest::deserialize(&mut serde_json::Deserializer::from_reader(reader)) {
                Ok(KeyedRequest { key, request }) if self.key.accepts(key.as_bytes()) => request,
                _ => {
                    return send::<()>(
                        &client,
                        Err(invalid_session("this is not the session's key")),
                    );
                }
            };
        client.set_read_timeout(None)?;

        match (request, self.handlers.agent()) {
            (ControlRequest::Follow(attendance), _) => self.serve_follower(&client, attendance),
            (ControlRequest::Body(id), _) => match self.handlers.services.requests.body_of(&id) {
                Ok(body) => send(&client, Ok(())).and_then(|()| (&client).write_all(&body)),
                Err(refusal) => send::<()>(&client, Err(refusal)),
            },
            (ControlRequest::Join { version }, Some(agent)) if version == VERSION => {
                send(&client, Ok(agent.parts.project.config().agent.terminal.is_filtered()))?;
                self.handlers.services.log.record(Event::Join);
                agent.parts.control.serve_joiner(client, |command| keep_in_project(command, agent))
            }
            (ControlRequest::Stop, Some(agent)) => {
                send(&client, Ok(true))?;
                agent.stopping.stop(&agent.parts.control, client);
                Ok(())
            }
            (request, _) => send(&client, self.respond(request)),
        }
    }

    /// Answers a request that has one response, and nothing after it.
    fn respond(&self, request: ControlRequest) -> Result<Value, Refusal> {
        let handlers = &self.handlers;
        let services = &handlers.services;
        let agent = handlers.agent();
        let sandbox = || agent.ok_or_else(only_a_daemon);
        match request {
            ControlRequest::Status => json(handlers.status(&self.session_id)),
            ControlRequest::Listening => {
                json(agent.map(RunningAgent::listening_ports).unwrap_or_default())
            }
            ControlRequest::CheckHosts(patterns) => {
                hosts::check(services, &parse_hosts(&patterns)?).map(|()| Value::Null)
            }
            ControlRequest::Hosts { decision, patterns, saved_in } => {
                let patterns = parse_hosts(&patterns)?;
                let saved_in: Vec<PathBuf> = saved_in.into_iter().map(PathBuf::from).collect();
                match decision {
                    HostDecision::Allow => hosts::allow(services, agent, &patterns, &saved_in)?,
                    HostDecision::Deny => hosts::deny(services, &patterns, &saved_in),
                }
                Ok(Value::Null)
            }
            ControlRequest::Grant { grant, lifetime } => json(sandbox()?.grant(&grant, lifetime)?),
            ControlRequest::Revoke(what) => json(steering::revoke(services, agent, &what)?),
            ControlRequest::Reload => json(sandbox()?.reload()?),
            ControlRequest::Why(question) => json(handlers.why(&question, Asker::User)?),
            ControlRequest::Pending => json(self.pending()),
            ControlRequest::Approve { id, lifetime } => {
                json(steering::approve(services, agent, &id, lifetime)?)
            }
            ControlRequest::Refuse(id) => services.requests.refuse(&id).map(|()| Value::Null),
            ControlRequest::Join { .. } => {
                sandbox()?;
                Err(invalid_session("the session runs another release of Airlock"))
            }
            other => match (other, &handlers.kind) {
                (ControlRequest::Token, SessionKind::Daemon { .. }) => {
                    json(self.agent_token.expose())
                }
                (ControlRequest::Stop, SessionKind::Daemon { stop }) => json(stop.send(()).is_ok()),
                _ => Err(invalid_session("this session is not a daemon")),
            },
        }
    }

    fn pending(&self) -> Vec<PendingRequest> {
        let mut requests = self.handlers.services.requests.list();
        let root = self.handlers.project.bases().root.as_os_str();
        for request in &mut requests {
            request.session.clone_from(&self.session_id);
            request.root = records::escape_bytes(root.as_encoded_bytes());
        }
        requests
    }

    /// Sends the requests, now and after each change, until the client hangs up.
    fn serve_follower(&self, client: &UnixStream, attendance: Attendance) -> io::Result<()> {
        let mut follower = self.handlers.services.requests.follow(attendance)?;
        loop {
            send(client, Ok(self.pending()))?;
            let mut polled =
                [PollFd::new(client, PollFlags::IN), PollFd::new(&follower.changes, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut polled, None))?;
            let [hang_up, _] = polled.map(|fd| fd.revents());
            if !hang_up.is_empty() || follower.changes.read(&mut [0; 64])? == 0 {
                return Ok(());
            }
        }
    }
}

/// A command starts in the user's own directory only where the sandbox has the same files there.
fn keep_in_project(command: &mut JoiningCommand, agent: &RunningAgent) {
    let parts = &agent.parts;
    let is_draft_elsewhere = parts.is_on_draft && !parts.policy.chosen_backend().has_mounts();
    let root = &parts.project.bases().root;
    command.directory.take_if(|it| is_draft_elsewhere || !Path::new(it).starts_with(root));
}

fn send<T: Serialize>(mut client: &UnixStream, response: Result<T, Refusal>) -> io::Result<()> {
    client.write_all(&serde_json::to_vec(&response)?)
}

fn json(response: impl Serialize) -> Result<Value, Refusal> {
    serde_json::to_value(response).map_err(Refusal::io("report"))
}

fn parse_hosts(patterns: &[String]) -> Result<Vec<HostPattern>, Refusal> {
    patterns.iter().map(|text| steering::parse_host(text)).collect()
}
