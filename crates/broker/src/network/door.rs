//! How a sandbox reaches its proxy, on each backend.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use confine::Backend;
use proxy_core::{Network, PROXY_ADDRESS};
use records::{Refusal, Token};
use session_shim::{Control, Launch};

use crate::sandbox::environment::PROXY_VARIABLES;

#[derive(Debug)]
pub(crate) enum Door {
    /// The sandbox has a network of its own.
    Own,
    /// It seems to have one, and the listeners are really on the host's loopback.
    Attended,
    /// One port of the host's loopback, with a password, since any program can connect to that.
    Port(TcpListener, String),
}

impl Door {
    /// Call it once for each launch, before the sandbox is built.
    pub(crate) fn open(Launch { policy, env, .. }: &mut Launch) -> Result<Self, Refusal> {
        match policy.chosen_backend() {
            Backend::Landlock => {
                // Has glibc ask for names over TCP.
                env.set("RES_OPTIONS", "use-vc");
                Ok(Self::Attended)
            }
            Backend::Seatbelt => {
                let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
                let (address, listener) = listener
                    .and_then(|it| Ok((it.local_addr()?, it)))
                    .map_err(Refusal::io("start the proxy"))?;
                let account = format!("airlock:{}{}", store::random_name()?, store::random_name()?);
                policy.host_port(address.port());
                PROXY_VARIABLES
                    .iter()
                    .for_each(|name| env.set(*name, format!("http://{account}@{address}")));
                Ok(Self::Port(listener, format!("Basic {}", STANDARD.encode(account))))
            }
            _ => Ok(Self::Own),
        }
    }
}

pub(super) struct Inside(pub(super) Door, pub(super) Control);

impl Network for Inside {
    fn is_inside(&self, peer: SocketAddr) -> bool {
        !matches!(self.0, Door::Attended) || self.1.is_inside(peer)
    }

    fn password(&self) -> Option<Token> {
        if let Door::Port(_, password) = &self.0 {
            Some(Token::from(password.clone()))
        } else {
            None
        }
    }

    fn listen_tcp(&self, address: SocketAddr) -> io::Result<TcpListener> {
        match &self.0 {
            Door::Port(listener, _) if address == PROXY_ADDRESS => listener.try_clone(),
            Door::Port(..) => Err(io::ErrorKind::Unsupported.into()),
            Door::Own | Door::Attended => self.1.listen_tcp(address),
        }
    }

    fn bind_udp(&self, address: SocketAddr) -> io::Result<UdpSocket> {
        match self.0 {
            Door::Own => self.1.bind_udp(address),
            _ => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    fn tcp_socket(&self, address: SocketAddr) -> io::Result<TcpStream> {
        self.1.tcp_socket(address)
    }
}
