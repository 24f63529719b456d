//! Loopback ports that the user has opened between the host and the sandbox.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use records::Event;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tracing::debug;

use crate::client::Client;
use crate::gate::Gate;
use crate::listener::Listener;
use crate::network::{SandboxNetwork, connect_in_sandbox};
use crate::splice;
use crate::upstream::Upstream;

const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// A port that is being served. Dropping it closes its listeners, and ends its connections.
#[derive(Debug)]
pub struct OpenPort {
    /// Nothing is ever sent on either. Each task watches the first, and holds the second's other end.
    stop: watch::Sender<()>,
    stopped: mpsc::Receiver<()>,
}

impl OpenPort {
    /// Serves `port` on IPv4's loopback address, and on IPv6's if there is one.
    pub(crate) fn serve<H, F>(
        port: u16,
        listen: impl Fn(SocketAddr) -> io::Result<Listener>,
        handler: H,
    ) -> io::Result<Self>
    where
        H: FnOnce(Client) -> F + Clone + Send + 'static,
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let [ipv4, ipv6] = loopback_addresses(port);
        let mut listeners = vec![listen(ipv4)?];
        match listen(ipv6) {
            Ok(listener) => listeners.push(listener),
            // Many clients would reach the other program, since `localhost` is IPv6's first.
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => return Err(error),
            Err(error) => debug!(port, %error, "not listening on IPv6's loopback"),
        }

        let (stop, stopping) = watch::channel(());
        let (running, stopped) = mpsc::channel();
        let signals = StopSignals { stopping, _running: running };
        for listener in listeners {
            let handler = handler.clone();
            let for_clients = signals.clone();
            let serving = listener.serve(move |client| for_clients.run(handler(client), Ok(())));
            tokio::spawn(signals.clone().run(serving, ()));
        }
        Ok(Self { stop, stopped })
    }

    /// Returns once its listeners and connections are closed. Do not call it from a task.
    pub fn close(self) {
        drop(self.stop);
        if self.stopped.recv_timeout(CLOSE_TIMEOUT) == Err(mpsc::RecvTimeoutError::Timeout) {
            debug!("gave up waiting for a port to close");
        }
    }
}

/// A task's ends of the two channels of an [`OpenPort`].
#[derive(Clone)]
struct StopSignals {
    stopping: watch::Receiver<()>,
    _running: mpsc::Sender<()>,
}

impl StopSignals {
    /// Does `work`, unless the port is closed first.
    async fn run<T>(mut self, work: impl Future<Output = T>, if_closed: T) -> T {
        tokio::select! {
            result = work => result,
            _ = self.stopping.changed() => if_closed,
        }
    }
}

/// The IPv4 and IPv6 loopback addresses. A server on `localhost` may listen on either.
fn loopback_addresses(port: u16) -> [SocketAddr; 2] {
    [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]
}

/// Joins a client in the sandbox to `port` of the host's loopback.
pub(crate) async fn to_host(gate: Arc<Gate>, client: Client, port: u16) -> io::Result<()> {
    debug!(host = "localhost", port, rule = "host_ports", "allowed");
    gate.session.observe(Event::Connection {
        host: "localhost".into(),
        port,
        rule: Some("host_ports".into()),
    });
    let server = TcpStream::connect(loopback_addresses(port).as_slice()).await?;
    join(client, server).await
}

/// Joins a client on the host to `port` of the sandbox's loopback.
pub(crate) async fn to_sandbox(
    network: Arc<dyn SandboxNetwork>,
    client: Client,
    port: u16,
) -> io::Result<()> {
    let mut failure = io::ErrorKind::ConnectionRefused.into();
    for address in loopback_addresses(port) {
        // A sandbox that shares the host's network must not lead the user to another program.
        if !network.is_own_address(address) {
            continue;
        }
        match connect_in_sandbox(&*network, address).await {
            Ok(server) => return join(client, server).await,
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

async fn join(client: Client, server: TcpStream) -> io::Result<()> {
    server.set_nodelay(true)?;
    splice::join(client, Upstream::Tcp(server)).await
}
