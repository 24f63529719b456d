//! Loopback ports that the user has opened between the host and the sandbox.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use records::Event;
use tokio::net::TcpStream;
use tracing::debug;

use crate::client::Client;
use crate::gate::Gate;
use crate::network::{SandboxNetwork, connect_in_sandbox};
use crate::splice;
use crate::upstream::Upstream;

/// The IPv4 and IPv6 loopback addresses. A server on `localhost` may listen on either.
pub(crate) fn loopback_addresses(port: u16) -> [SocketAddr; 2] {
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
    let [ipv4, ipv6] = loopback_addresses(port);
    let server = match connect_in_sandbox(&*network, ipv4).await {
        Ok(server) => server,
        Err(error) => {
            debug!(port, %error, "a published port has no server on IPv4, so trying IPv6");
            connect_in_sandbox(&*network, ipv6).await?
        }
    };
    join(client, server).await
}

async fn join(client: Client, server: TcpStream) -> io::Result<()> {
    server.set_nodelay(true)?;
    splice::join(client, Upstream::Tcp(server)).await
}
