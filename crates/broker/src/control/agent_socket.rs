//! The session's end of the agent socket: a bounded number of clients, each on a thread of its own.

use std::collections::BTreeMap;
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use records::{Code, Refusal, Token};
use session_shim::Connection;

use super::handlers::SocketHandlers;

const MAX_CLIENTS: usize = 256;
/// How long to wait for calls to end. A tool is killed at once, so only a caller that will not take
/// its output keeps a call open for this long.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct AgentSocket {
    token: Token,
    handlers: Arc<SocketHandlers>,
    clients: Mutex<Clients>,
    client_left: Condvar,
}

#[derive(Debug, Default)]
struct Clients {
    /// A second handle to each client's socket, by which to hang up on it.
    sockets: BTreeMap<RawFd, UnixStream>,
    is_closed: bool,
}

/// One client's entry among the [`Clients`]. It is removed when this is dropped.
struct Registration {
    socket: Arc<AgentSocket>,
    key: RawFd,
}

impl AgentSocket {
    pub(super) fn new(token: Token, handlers: Arc<SocketHandlers>) -> Self {
        Self { token, handlers, clients: Mutex::default(), client_left: Condvar::new() }
    }

    /// Serves a new client on a thread of its own, unless there are too many or the session is ending.
    pub(super) fn start_client(self: &Arc<Self>, stream: UnixStream) -> io::Result<()> {
        let handle = stream.try_clone()?;
        let client = Connection::new(stream);

        let mut clients = self.clients();
        if clients.sockets.len() >= MAX_CLIENTS {
            let cause = format!("the session is already serving {MAX_CLIENTS} calls");
            let refusal = Refusal::new(Code::LimitExceeded, cause, "Wait for some to end.");
            client.answer::<()>(&Err(refusal));
            return Ok(());
        }
        if clients.is_closed {
            return Ok(());
        }
        let registration = Registration { socket: self.clone(), key: handle.as_raw_fd() };
        clients.sockets.insert(registration.key, handle);
        // If the thread cannot start, dropping the registration takes this lock.
        drop(clients);

        thread::Builder::new().name("call".into()).spawn(move || registration.serve(&client))?;
        Ok(())
    }

    /// Hangs up on every client, which kills its tool, and waits for that. It takes no more clients.
    pub(super) fn close(&self) {
        let mut clients = self.clients();
        clients.is_closed = true;
        for socket in clients.sockets.values() {
            if let Err(error) = socket.shutdown(Shutdown::Both) {
                tracing::debug!(%error, "could not hang up on a client");
            }
        }
        let is_busy = |clients: &mut Clients| !clients.sockets.is_empty();
        let waited = self.client_left.wait_timeout_while(clients, CLOSE_TIMEOUT, is_busy);
        let (clients, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if !clients.sockets.is_empty() {
            tracing::debug!(count = clients.sockets.len(), "gave up waiting for calls to end");
        }
    }

    fn clients(&self) -> MutexGuard<'_, Clients> {
        self.clients.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Registration {
    fn serve(self, client: &Connection) {
        let AgentSocket { token, handlers, .. } = &*self.socket;
        let served =
            client.receive_request(token).and_then(|request| handlers.serve_agent(request, client));
        if let Err(refusal) = served {
            tracing::debug!(code = %refusal.code(), "refused a request of the agent's");
            handlers.services.log.record_refusal(&refusal);
            client.answer::<()>(&Err(refusal));
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.socket.clients().sockets.remove(&self.key);
        self.socket.client_left.notify_all();
    }
}
