//! What every session offers on its two sockets, whether or not it runs the agent itself.

mod agent;
pub(crate) mod control;

use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Sender;

use records::{Refusal, Token};
use rustix::event::{PollFd, PollFlags};
use store::{AppDirs, Claim, PrivateDir};

use self::agent::Clients;
use self::control::{Kind, SecretStatus, Status};
use crate::assembly::Guarding;
use crate::mcp::Servers;
use crate::network::Wiring;
use crate::session::Running;
use crate::tools::Tools;
use project::Fingerprint;

pub(crate) const AGENT_SOCKET: &str = "agent.sock";
pub(crate) const CONTROL_SOCKET: &str = "control.sock";
pub(crate) const KEY_FILE: &str = "key";
pub(crate) const PID_FILE: &str = "pid";
pub(crate) const GUIDE: &str = include_str!("../../../../docs/agents.md");

/// A session's runtime directory, with its sockets listening. Clients wait until it is served.
#[derive(Debug)]
pub(crate) struct Seat {
    claim: Claim,
    sockets: [UnixListener; 2],
    key: Token,
    pub(crate) token: Token,
}

impl Seat {
    /// Takes the directory called `id`, unless a living session has it.
    pub(crate) fn take(places: &AppDirs, id: &str) -> Result<Option<Self>, Refusal> {
        let (key, token) = (Token::new(store::random_bytes()?), Token::new(store::random_bytes()?));
        let furnish = |directory: &PrivateDir| {
            directory.write_new(KEY_FILE, key.expose().as_bytes())?;
            directory.write_new(PID_FILE, format!("{}\n", std::process::id()).as_bytes())?;
            Ok([directory.listen(AGENT_SOCKET)?, directory.listen(CONTROL_SOCKET)?])
        };
        let claimed = PrivateDir::create(&places.runtime)?.claim(id, furnish)?;
        Ok(claimed.map(|(claim, sockets)| Self { claim, sockets, key, token }))
    }

    pub(crate) fn directory(&self) -> &PrivateDir {
        self.claim.directory()
    }

    pub(crate) fn id(&self) -> String {
        self.directory().path().file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// Serves both sockets on threads of their own. Block the process's signals first.
    pub(crate) fn serve(self, offer: Offer) -> Result<Serving, Refusal> {
        let id = self.id();
        let Self { claim, sockets, key, token } = self;
        offer.wiring.vault.keep_fresh()?;
        let service = Arc::new(Service { id, offer, key, token, clients: Clients::default() });
        let accepting = service.clone();
        let thread = std::thread::Builder::new().name("accept".into());
        thread
            .spawn(move || accept(&accepting, &sockets))
            .map_err(Refusal::io("start a thread"))?;
        Ok(Serving { service, _claim: claim })
    }
}

/// What a session has to offer.
#[derive(Debug)]
pub(crate) struct Offer {
    pub(crate) kind: Kind,
    pub(crate) root: PathBuf,
    pub(crate) fingerprint: Fingerprint,
    pub(crate) tools: Tools,
    pub(crate) servers: Servers,
    pub(crate) guarding: Guarding,
    pub(crate) wiring: Arc<Wiring>,
    /// The agent's own sandbox, unless this is a daemon.
    pub(crate) agent: Option<Arc<Running>>,
    /// Where clients find the guide for agents.
    pub(crate) guide: PathBuf,
    /// Told when the user asks the session to stop.
    pub(crate) stop: Option<Sender<()>>,
}

#[derive(Debug)]
struct Service {
    id: String,
    offer: Offer,
    key: Token,
    token: Token,
    clients: Clients,
}

/// Dropping this ends every call, then removes the runtime directory.
#[derive(Debug)]
pub(crate) struct Serving {
    service: Arc<Service>,
    _claim: Claim,
}

impl Serving {
    /// Ends every call, and takes no more.
    pub(crate) fn end_calls(&self) {
        self.service.clients.close();
    }

    /// Ends every call, and leaves the directory's name alone: it may be another session's by now.
    pub(crate) fn abandon(self) {
        self.service.clients.close();
        std::mem::forget(self);
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.service.clients.close();
    }
}

impl Service {
    fn why(&self, question: &session_shim::Question) -> Result<Vec<String>, Refusal> {
        match (question, &self.offer.agent) {
            (session_shim::Question::Latest, _) => {
                Ok(crate::why::latest(self.offer.wiring.log.latest_denials()))
            }
            (_, Some(agent)) => agent.explainer.answer(question, &agent.proxy.policy()),
            (_, None) => Err(Refusal::new(
                records::Code::SessionInvalid,
                "a daemon does not confine the agent, so it cannot say what that may do",
                "`airlock list` shows what its tools may do.",
            )),
        }
    }

    fn allow(&self, pattern: &records::HostPattern) -> Result<(), Refusal> {
        let Offer { wiring, agent, .. } = &self.offer;
        wiring.allow(pattern, agent.as_ref().map(|agent| &agent.proxy))
    }

    fn status(&self) -> Status {
        let Offer { kind, root, fingerprint, tools, wiring, .. } = &self.offer;
        let secrets =
            wiring.vault.health().into_iter().map(|(label, stale)| SecretStatus { label, stale });
        Status {
            id: self.id.clone(),
            kind: *kind,
            pid: std::process::id(),
            root: root.to_string_lossy().into(),
            config_files: fingerprint.config_files(),
            config_changed: fingerprint.has_changed(),
            tools: tools.listed().map(|tool| tool.name.clone()).collect(),
            secrets: secrets.collect(),
        }
    }
}

fn accept(service: &Arc<Service>, sockets: &[UnixListener; 2]) {
    let handlers = [agent::admit, control::admit];
    loop {
        let mut ready = sockets.each_ref().map(|socket| PollFd::new(socket, PollFlags::IN));
        let _ = rustix::event::poll(&mut ready, None);
        let waiting =
            sockets.iter().zip(handlers).zip(&ready).filter(|(_, fd)| !fd.revents().is_empty());
        for ((socket, admit), _) in waiting {
            match socket.accept() {
                Ok((client, _)) => admit(service, client),
                // Out of descriptors: the client stays queued until some are free.
                Err(_) => std::thread::sleep(std::time::Duration::from_millis(50)),
            }
        }
    }
}

/// Keeps other processes of the user out of this one's memory. Call it before reading any secret.
pub(crate) fn shield_process() -> Result<(), Refusal> {
    platform::shield().map_err(Refusal::io("shield the session from other processes"))
}

/// Call it after starting the agent's shim, which is to keep the user's own limits.
pub(crate) fn adjust_limits() {
    // Each connection costs two descriptors, and each call of a tool twenty.
    platform::raise_descriptor_limit();
    // For hosts that dump even an undumpable process.
    let _ = platform::forbid_core_dumps();
}

/// The directories of the sessions that are running.
pub(crate) fn seats(runtime: &Path) -> Result<Vec<PrivateDir>, Refusal> {
    PrivateDir::open(runtime)?.map_or(Ok(Vec::new()), |base| base.claims())
}
