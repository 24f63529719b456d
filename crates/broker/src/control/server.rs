//! Accepts the clients of a session's two sockets.

use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use records::Refusal;
use rustix::event::{PollFd, PollFlags, poll};
use store::ClaimedDir;

use super::agent_socket::AgentSocket;
use super::control_socket::ControlSocket;
use super::handlers::SocketHandlers;
use super::session_dir::SessionDir;
use crate::requests::Requests;

/// How long to wait after a failure to accept. That happens while descriptors have run out, and the
/// client stays queued until some are free.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);

/// A session's sockets, while they are served. Dropping this ends every call, and then removes the
/// session's directory.
#[derive(Debug)]
pub(crate) struct SocketServer {
    agent_socket: Arc<AgentSocket>,
    requests: Arc<Requests>,
    _claim: ClaimedDir,
}

impl SocketServer {
    /// Serves both sockets, and refreshes the secrets, on new threads. Block the process's signals
    /// first, because those threads inherit the mask.
    pub(crate) fn start(
        session_dir: SessionDir,
        handlers: SocketHandlers,
    ) -> Result<Self, Refusal> {
        let SessionDir { id, claim, agent_listener, control_listener, key, token } = session_dir;
        handlers.services.vault.start_refreshing()?;

        let requests = handlers.services.requests.clone();
        let handlers = Arc::new(handlers);
        let agent_socket = Arc::new(AgentSocket::new(token.clone(), handlers.clone()));
        let control_socket =
            Arc::new(ControlSocket { session_id: id, key, agent_token: token, handlers });
        let acceptor = Acceptor {
            agent_listener,
            agent_socket: agent_socket.clone(),
            control_listener,
            control_socket,
        };
        let thread = thread::Builder::new().name("accept".into());
        thread.spawn(move || acceptor.run()).map_err(Refusal::io("start a thread"))?;
        Ok(Self { agent_socket, requests, _claim: claim })
    }

    /// Ends every call, and takes no more.
    pub(crate) fn end_calls(&self) {
        self.requests.close();
        self.agent_socket.close();
    }

    /// Ends every call, and does not remove the directory, whose name may be another session's by now.
    pub(crate) fn abandon(self) {
        self.end_calls();
        std::mem::forget(self);
    }
}

impl Drop for SocketServer {
    fn drop(&mut self) {
        self.end_calls();
    }
}

struct Acceptor {
    agent_listener: UnixListener,
    agent_socket: Arc<AgentSocket>,
    control_listener: UnixListener,
    control_socket: Arc<ControlSocket>,
}

impl Acceptor {
    /// Runs for as long as the process lives.
    fn run(&self) {
        loop {
            let mut listeners = [
                PollFd::new(&self.agent_listener, PollFlags::IN),
                PollFd::new(&self.control_listener, PollFlags::IN),
            ];
            if let Err(error) = poll(&mut listeners, None) {
                tracing::debug!(%error, "could not wait for clients");
                continue;
            }
            let [agent, control] = listeners;
            if !agent.revents().is_empty() {
                accept(&self.agent_listener, |client| self.agent_socket.start_client(client));
            }
            if !control.revents().is_empty() {
                accept(&self.control_listener, |client| self.control_socket.start_client(client));
            }
        }
    }
}

/// A client that cannot be started finds its connection closed, and reports that itself.
fn accept(listener: &UnixListener, start: impl FnOnce(UnixStream) -> io::Result<()>) {
    match listener.accept() {
        Ok((client, _)) => {
            if let Err(error) = start(client) {
                tracing::debug!(%error, "could not serve a client");
            }
        }
        Err(error) => {
            tracing::debug!(%error, "could not accept a client");
            thread::sleep(ACCEPT_RETRY_DELAY);
        }
    }
}
