//! Accepts connections for one sandbox's proxy, up to a limit that all its listeners share.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tracing::debug;

use crate::client::{self, Client};
use crate::gate::Gate;
use crate::network::SandboxNetwork;

/// How many connections one sandbox may have open at once.
const MAX_CONNECTIONS: usize = 8192;

/// Opens the listeners of one proxy.
#[derive(Clone)]
pub(crate) struct Listeners {
    gate: Arc<Gate>,
    pub(crate) network: Arc<dyn SandboxNetwork>,
    /// Each open connection holds one permit.
    permits: Arc<Semaphore>,
}

/// A socket that is listening already. Its clients queue until [`serve`](Self::serve) runs.
pub(crate) struct Listener {
    socket: TcpListener,
    clients: Clients,
    shared: Listeners,
}

/// Who may connect to a listener.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Clients {
    SandboxOnly,
    Anyone,
}

impl Listeners {
    pub(crate) fn new(gate: Arc<Gate>, network: Arc<dyn SandboxNetwork>) -> Self {
        Self { gate, network, permits: Arc::new(Semaphore::new(MAX_CONNECTIONS)) }
    }

    /// Listens in the sandbox's network, for the sandbox's own processes.
    pub(crate) fn in_sandbox(&self, address: SocketAddr) -> io::Result<Listener> {
        self.register(self.network.listen_tcp(address)?, Clients::SandboxOnly)
    }

    /// Listens in the host's network.
    pub(crate) fn on_host(&self, address: SocketAddr) -> io::Result<Listener> {
        self.register(std::net::TcpListener::bind(address)?, Clients::Anyone)
    }

    fn register(&self, socket: std::net::TcpListener, clients: Clients) -> io::Result<Listener> {
        socket.set_nonblocking(true)?;
        Ok(Listener { socket: TcpListener::from_std(socket)?, clients, shared: self.clone() })
    }
}

impl Listener {
    /// Runs `handler` for each client, in a task of its own. An error ends only that connection.
    pub(crate) async fn serve<H, F>(self, handler: H)
    where
        H: FnOnce(Client) -> F + Clone + Send + 'static,
        F: Future<Output = io::Result<()>> + Send,
    {
        loop {
            let (stream, peer) = client::accept(&self.socket).await;
            if self.clients == Clients::SandboxOnly && !self.shared.network.is_inside(peer) {
                debug!(%peer, "closed a connection from outside the sandbox");
                continue;
            }
            let Ok(permit) = self.shared.permits.clone().try_acquire_owned() else {
                debug!(limit = MAX_CONNECTIONS, "closed a connection that was over the limit");
                continue;
            };

            let client = Client::new(stream, Some(permit));
            let handler = handler.clone();
            let gate = self.shared.gate.clone();
            tokio::spawn(async move {
                if let Err(error) = handler(client).await {
                    debug!(%peer, error = gate.redact(&error), "a connection ended with an error");
                }
            });
        }
    }
}
