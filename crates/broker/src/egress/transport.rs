//! How a sandbox reaches its proxy, on each backend.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use confine::{Backend, Policy};
use proxy_core::{PROXY_ADDRESS, SandboxNetwork};
use records::{EgressPolicy, Refusal, Token};
use session_shim::{Launch, SandboxControl};

use crate::policy::environment::PROXY_VARIABLES;

/// How one sandbox reaches its proxy.
#[derive(Debug)]
pub(crate) enum ProxyTransport {
    /// The sandbox has a network namespace, and the proxy listens inside it.
    NetworkNamespace,
    /// The shim redirects the sandbox's connections, with seccomp, to the host's loopback.
    Redirected,
    /// The proxy has one port of the host's loopback. Any program can connect to that, so each
    /// request must carry this `Proxy-Authorization`.
    LoopbackPort { listener: TcpListener, authorization: Token },
}

impl ProxyTransport {
    /// Chooses the transport, and adds what it needs to `launch`. Call it once for each launch,
    /// before the sandbox is built.
    pub(crate) fn add_to(launch: &mut Launch) -> Result<Self, Refusal> {
        match launch.policy.chosen_backend() {
            Backend::Landlock => {
                // The name server has no UDP here, so glibc must ask for names over TCP.
                launch.env.set("RES_OPTIONS", "use-vc");
                Ok(Self::Redirected)
            }
            Backend::Seatbelt => Self::open_loopback_port(launch),
            _ => Ok(Self::NetworkNamespace),
        }
    }

    fn open_loopback_port(launch: &mut Launch) -> Result<Self, Refusal> {
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(Refusal::io("start the proxy"))?;
        let address = listener.local_addr().map_err(Refusal::io("start the proxy"))?;
        let account = format!("airlock:{}{}", store::random_name()?, store::random_name()?);

        launch.policy.host_port(address.port());
        for name in PROXY_VARIABLES {
            launch.env.set(name, format!("http://{account}@{address}"));
        }
        let authorization = Token::from(format!("Basic {}", STANDARD.encode(account)));
        Ok(Self::LoopbackPort { listener, authorization })
    }
}

/// Gives the sandbox's loopback interface the addresses that its proxy listens on.
pub(crate) fn add_proxy_addresses(policy: &mut Policy, egress: &EgressPolicy) {
    for (address, prefix_length) in proxy_core::local_addresses(egress) {
        policy.local_address(address, prefix_length);
    }
}

/// Opens sockets in one sandbox's network, for its proxy.
pub(super) struct ShimNetwork {
    pub(super) transport: ProxyTransport,
    pub(super) shim: SandboxControl,
}

impl SandboxNetwork for ShimNetwork {
    fn is_inside(&self, peer: SocketAddr) -> bool {
        match self.transport {
            // The listener is on the host, so only the shim knows whose connection this is.
            ProxyTransport::Redirected => self.shim.is_inside(peer),
            ProxyTransport::NetworkNamespace | ProxyTransport::LoopbackPort { .. } => true,
        }
    }

    fn is_own_address(&self, address: SocketAddr) -> bool {
        self.shim.is_own_address(address)
    }

    fn password(&self) -> Option<Token> {
        match &self.transport {
            ProxyTransport::LoopbackPort { authorization, .. } => Some(authorization.clone()),
            ProxyTransport::NetworkNamespace | ProxyTransport::Redirected => None,
        }
    }

    fn listen_tcp(&self, address: SocketAddr) -> io::Result<TcpListener> {
        match &self.transport {
            ProxyTransport::LoopbackPort { listener, .. } if address == PROXY_ADDRESS => {
                listener.try_clone()
            }
            ProxyTransport::LoopbackPort { .. } => Err(io::ErrorKind::Unsupported.into()),
            ProxyTransport::NetworkNamespace | ProxyTransport::Redirected => {
                self.shim.listen_tcp(address)
            }
        }
    }

    fn bind_udp(&self, address: SocketAddr) -> io::Result<UdpSocket> {
        match self.transport {
            ProxyTransport::NetworkNamespace => self.shim.bind_udp(address),
            _ => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    fn tcp_socket(&self, address: SocketAddr) -> io::Result<TcpStream> {
        self.shim.tcp_socket(address)
    }
}
