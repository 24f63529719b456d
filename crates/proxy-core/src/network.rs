//! A sandbox's network, as the proxy sees it: its addresses, and how to open sockets in it.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4};

use records::{EgressPolicy, HostPattern, Token};
use tokio::net::{TcpSocket, TcpStream};

use crate::policy::host_prefix_length;

/// The proxy's own address. It is in 198.18.0.0/15, a range that is reserved for benchmarks and is
/// never routed. The synthetic addresses come from there too.
const OWN_IPV4: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
const OWN_IPV4_PREFIX_LENGTH: u8 = 15;

/// A unique local address. With an address of each family, `AI_ADDRCONFIG` lets lookups of both
/// succeed.
const OWN_IPV6: IpAddr = IpAddr::V6(Ipv6Addr::new(0xfda1, 0x710c, 0, 0, 0, 0, 0, 1));

/// Where `HTTPS_PROXY` points. The port is above the range that the kernel hands out by itself.
pub const PROXY_ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(OWN_IPV4, 61080));

/// The name server. Resolvers that find no `resolv.conf` look here too.
pub const DNS_ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 53));

/// Opens sockets inside a sandbox's network.
///
/// A backend that has no way to open some socket returns
/// [`Unsupported`](io::ErrorKind::Unsupported). The proxy then does without that listener.
pub trait SandboxNetwork: Send + Sync + 'static {
    /// Whether the client at `peer` is in the sandbox. A backend whose listeners other processes can
    /// reach must override this, or [`password`](Self::password).
    fn is_inside(&self, _peer: SocketAddr) -> bool {
        true
    }
    /// The `Proxy-Authorization` that clients must send, if that is the only way to tell the
    /// sandbox's processes from others.
    fn password(&self) -> Option<Token> {
        None
    }
    /// Whether a connection from a [`tcp_socket`](Self::tcp_socket) to this loopback address can
    /// reach nothing but the sandbox itself.
    fn is_own_address(&self, _address: SocketAddr) -> bool {
        false
    }
    /// A listening TCP socket.
    fn listen_tcp(&self, address: SocketAddr) -> io::Result<std::net::TcpListener>;
    /// A bound UDP socket.
    fn bind_udp(&self, address: SocketAddr) -> io::Result<std::net::UdpSocket>;
    /// A TCP socket of the same family as `address`, neither bound nor connected.
    fn tcp_socket(&self, address: SocketAddr) -> io::Result<std::net::TcpStream>;
}

pub(crate) async fn connect_in_sandbox(
    network: &dyn SandboxNetwork,
    address: SocketAddr,
) -> io::Result<TcpStream> {
    let socket = network.tcp_socket(address)?;
    socket.set_nonblocking(true)?;
    TcpSocket::from_std_stream(socket).connect(address).await
}

/// The addresses, with prefix lengths, that a sandbox's loopback interface needs for `policy`.
pub fn local_addresses(policy: &EgressPolicy) -> Vec<(IpAddr, u8)> {
    let mut addresses =
        vec![(OWN_IPV4.into(), OWN_IPV4_PREFIX_LENGTH), (OWN_IPV6, host_prefix_length(OWN_IPV6))];
    for address in allowed_addresses(policy) {
        addresses.push((address, host_prefix_length(address)));
    }
    addresses
}

/// The addresses in the allowlist. A client dials these with no lookup, so the proxy listens on them
/// inside the sandbox. Loopback addresses are left out, because the sandbox's loopback is its own.
pub(crate) fn allowed_addresses(policy: &EgressPolicy) -> BTreeSet<IpAddr> {
    let is_routable = |ip: &IpAddr| !(ip.is_loopback() || ip.is_unspecified() || ip.is_multicast());
    policy.allow.iter().filter_map(HostPattern::address).filter(is_routable).collect()
}
