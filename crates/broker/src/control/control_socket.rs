//! The session's end of the control socket. It takes a key that no sandbox can read.

use std::io::{self, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use config_layers::HostDecision;
use records::{HostPattern, Refusal, Token};
use serde_json::Value;

use super::explain::Asker;
use super::handlers::{SessionKind, SocketHandlers};
use super::protocol::{ControlRequest, KeyedRequest, REQUEST_TIMEOUT, invalid_session};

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
            if let Err(error) = socket.serve(&client) {
                tracing::debug!(%error, "could not answer on the control socket");
            }
        })?;
        Ok(())
    }

    fn serve(&self, mut client: &UnixStream) -> io::Result<()> {
        client.set_read_timeout(Some(REQUEST_TIMEOUT))?;
        let reader = BufReader::new(client).take(MAX_REQUEST_SIZE);
        let response = match serde_json::from_reader(reader) {
            Ok(KeyedRequest { key, request }) if self.key.accepts(key.as_bytes()) => {
                self.respond(request)
            }
            _ => Err(invalid_session("this is not the session's key")),
        };
        client.write_all(&serde_json::to_vec(&response)?)
    }

    fn respond(&self, request: ControlRequest) -> Result<Value, Refusal> {
        let handlers = &self.handlers;
        match (request, &handlers.kind) {
            (ControlRequest::Status, _) => serde_json::to_value(handlers.status(&self.session_id))
                .map_err(Refusal::io("report")),
            (ControlRequest::CheckHosts(patterns), _) => {
                handlers.check_hosts(&parse_hosts(&patterns)?)?;
                Ok(Value::Null)
            }
            (ControlRequest::Hosts { decision, patterns, saved_in }, _) => {
                let hosts = parse_hosts(&patterns)?;
                let saved_in: Vec<PathBuf> = saved_in.into_iter().map(PathBuf::from).collect();
                match decision {
                    HostDecision::Allow => handlers.allow(&hosts, &saved_in)?,
                    HostDecision::Deny => handlers.deny(&hosts),
                }
                Ok(Value::Null)
            }
            (ControlRequest::Why(question), _) => {
                handlers.why(&question, Asker::User).map(Value::from)
            }
            (ControlRequest::Token, SessionKind::Daemon { .. }) => {
                Ok(self.agent_token.expose().into())
            }
            (ControlRequest::Stop, SessionKind::Daemon { stop }) => {
                Ok(stop.send(()).is_ok().into())
            }
            (ControlRequest::Token | ControlRequest::Stop, SessionKind::Run(_)) => {
                Err(invalid_session("this session is not a daemon"))
            }
        }
    }
}

fn parse_hosts(patterns: &[String]) -> Result<Vec<HostPattern>, Refusal> {
    let parse = |text: &String| text.parse().map_err(|_| invalid_session("that is not a host"));
    patterns.iter().map(parse).collect()
}
