//! Makes the host's network look like a private one to a sandbox that shares it.
//!
//! The supervisor makes every `connect` and `listen` on the sandbox's behalf. The sandbox can connect
//! only to what it listens on itself, to what the policy names, and to the caller's listeners. It
//! finds those at whatever addresses the caller chose.
//!
//! A datagram names its own peer, so where datagram sockets are allowed, the supervisor also sees
//! each `bind` and each send that can carry an address. `datagrams` has that part.

mod addresses;
mod bind;
mod control_messages;
mod created_sockets;
mod datagrams;
mod listen;
mod listeners;
mod messages;
mod open_sockets;
mod send;
mod socket_kind;
mod udp;

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, SocketAddrUnix, sockopt};

use self::addresses::{canonical, destination_of, in_family_of, local_address, loopback_like};
use self::created_sockets::CreatedSockets;
use self::listeners::{Listener, Listeners};
use self::socket_kind::SocketKind;
use self::udp::ReservedPorts;
use crate::SocketAddress;
use crate::linux::notification::{LastLink, Notification, Response};
use crate::linux::procfs;
use crate::linux::supervisor::lock;
use crate::linux::unix_sockets::{self, FileId, SocketFile};

/// How long a connection may wait to be accepted, and still be recognised as the sandbox's.
const ACCEPT_TIMEOUT: Duration = Duration::from_secs(60);
/// A listener of the caller's at this address gets the connections to this port of any address.
const DNS_SERVER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 53);

/// How the supervisor gets hold of the sandbox's sockets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SocketAccess {
    /// It copies each one out of its process, with `pidfd_getfd`.
    Copy,
    /// It creates each one and keeps a copy, because that call is forbidden, as under Docker. It
    /// cannot send for the sandbox then, so there are no datagram sockets.
    Create,
}

/// One sandbox's view of the network.
#[derive(Debug)]
pub(crate) struct Network {
    /// The host's Unix sockets that the policy allows.
    host_sockets: Vec<PathBuf>,
    /// The ports of the host's loopback that the policy allows.
    host_ports: Vec<u16>,
    listeners: Mutex<Listeners>,
    /// The source address of each connection to the caller, and when it was made.
    connections_to_caller: Mutex<HashMap<SocketAddr, Instant>>,
    /// It is present with [`SocketAccess::Create`].
    created_sockets: Option<Mutex<CreatedSockets>>,
    udp_ports: Mutex<ReservedPorts>,
    /// The sandbox's Landlock rules.
    pub(super) ruleset: OwnedFd,
    /// Whether two processes of the sandbox have ever shared one table of descriptors.
    has_shared_descriptors: AtomicBool,
}

impl Network {
    pub(super) fn new(
        host_sockets: Vec<PathBuf>,
        host_ports: Vec<u16>,
        socket_access: SocketAccess,
        ruleset: OwnedFd,
    ) -> Result<Self> {
        tracing::debug!(?host_sockets, ?host_ports, ?socket_access, "supervising the network");
        let created_sockets = match socket_access {
            SocketAccess::Copy => None,
            SocketAccess::Create => Some(Mutex::default()),
        };
        Ok(Self {
            host_sockets,
            host_ports,
            listeners: Mutex::new(Listeners::new()?),
            connections_to_caller: Mutex::default(),
            created_sockets,
            udp_ports: Mutex::new(ReservedPorts::new()?),
            ruleset,
            has_shared_descriptors: AtomicBool::new(false),
        })
    }

    /// A listener for the caller, on the host's loopback, which the sandbox finds at `address`.
    pub(crate) fn listen_for_caller(&self, address: SocketAddr) -> io::Result<TcpListener> {
        let socket = TcpListener::bind((loopback_like(address.ip()), 0))?;
        net::listen(&socket, libc::SOMAXCONN)?;
        let listener = Listener::Caller { apparent: address, real: socket.local_addr()? };
        lock(&self.listeners).add(socket.as_fd(), listener)?;
        Ok(socket)
    }

    /// Whether the sandbox made the connection that came from `peer`. It is true only once for each,
    /// because a program of the host may get the same port afterwards.
    pub(crate) fn claim_connection(&self, peer: SocketAddr) -> bool {
        let connected_at = lock(&self.connections_to_caller).remove(&canonical(peer));
        connected_at.is_some_and(|time| time.elapsed() < ACCEPT_TIMEOUT)
    }

    pub(crate) fn sandbox_listens_at(&self, address: SocketAddr) -> bool {
        address.ip().is_loopback() && lock(&self.listeners).sandbox_listens_at(address)
    }

    /// Handles `socket`.
    pub(super) fn create_socket(&self, call: &Notification) -> Result<Response> {
        match &self.created_sockets {
            Some(created) => lock(created).create(call),
            None => udp::create_socket(call),
        }
    }

    /// Handles `bind`.
    pub(super) fn bind(&self, call: &Notification) -> Result<Response> {
        let Some(created) = &self.created_sockets else { return self.bind_any_socket(call) };
        // Our copy of a socket that the sandbox has closed must not keep its port taken.
        lock(created).forget_closed();
        Ok(Response::Continue)
    }

    /// Our own descriptor of the socket that the call's first argument names now.
    pub(super) fn socket_of(&self, call: &Notification) -> Result<OwnedFd> {
        match &self.created_sockets {
            Some(created) => lock(created).find(call),
            None => call.copy_descriptor(0),
        }
    }

    /// Handles `listen`. `is_writable` says whether a file is in one of the sandbox's write grants.
    pub(super) fn listen(
        &self,
        call: &Notification,
        is_writable: impl Fn(&OwnedFd) -> bool,
    ) -> Result<Response> {
        let socket = match self.socket_of(call) {
            // We have let go of this socket, so it is listening already.
            Err(Errno::ISCONN) => return Ok(Response::Success),
            result => result?,
        };
        let backlog = call.int_arg(1);
        // A second call only changes the backlog.
        if sockopt::socket_acceptconn(&socket)? {
            net::listen(&socket, backlog)?;
            return Ok(Response::Success);
        }

        let listener = if sockopt::socket_domain(&socket)? == AddressFamily::UNIX {
            listen::listen_unix(call, &socket, backlog, is_writable)?
        } else {
            // The caller passes such a port on to the host's server, perhaps with a credential. Our
            // sockets are on the host's loopback, so one of them could stand in for that server.
            let port = local_address(&socket)?.port();
            let forwarded = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
            if lock(&self.listeners).callers_real_address(forwarded).is_some() {
                return Err(Errno::ADDRINUSE);
            }
            Some(listen::listen_tcp(&socket, backlog)?)
        };
        if let Some(listener) = listener {
            lock(&self.listeners).add(socket.as_fd(), listener)?;
        }
        self.release(&socket);
        Ok(Response::Success)
    }

    /// Handles `connect`.
    pub(super) fn connect(&self, call: &Notification, socket: &OwnedFd) -> Result<Response> {
        let kind = SocketKind::of(socket)?;
        let address = call.read_connect_address()?;
        if kind == SocketKind::IpDatagram {
            return self.connect_datagram(socket, &address).map(|()| Response::Success);
        }
        let result = match SocketAddress::parse(&address)? {
            SocketAddress::Ip(address) if kind == SocketKind::Tcp => {
                self.connect_tcp(socket, address)
            }
            SocketAddress::Ip(_) => Err(Errno::AFNOSUPPORT),
            SocketAddress::Abstract(name) => {
                net::connect(socket, &self.own_abstract_address(socket, name)?)
            }
            SocketAddress::Path(path) => self.connect_path(call, socket, &path),
        };
        if matches!(result, Ok(()) | Err(Errno::INPROGRESS)) {
            self.release(socket);
        }
        result.map(|()| Response::Success)
    }

    /// The address of an abstract name, if the sandbox itself listens there with `socket`'s type.
    fn own_abstract_address(&self, socket: &OwnedFd, name: Vec<u8>) -> Result<SocketAddrUnix> {
        let address = SocketAddrUnix::new_abstract_name(&name)?;
        let wanted = Listener::Abstract { socket_type: sockopt::socket_type(socket)?, name };
        let is_sandboxs_own = lock(&self.listeners).contains(&wanted);
        if !is_sandboxs_own {
            tracing::debug!("refused a connection to an abstract socket that is not the sandbox's");
            return Err(Errno::CONNREFUSED);
        }
        Ok(address)
    }

    /// Whether the sandbox itself listens at a socket's file, or the policy names it.
    fn may_reach(&self, file: &OwnedFd) -> Result<bool> {
        let is_sandboxs_own = lock(&self.listeners).contains(&Listener::File(FileId::of(file)?));
        Ok(is_sandboxs_own || self.host_sockets.contains(&procfs::current_path(file)?))
    }

    fn connect_path(&self, call: &Notification, socket: &OwnedFd, path: &[u8]) -> Result<()> {
        let file = call.open_path(libc::AT_FDCWD, path, LastLink::Follow)?;
        let is_allowed = || self.may_reach(&file);
        unix_sockets::connect_if_allowed(
            call,
            socket,
            &SocketFile { path, file: &file },
            is_allowed,
        )
    }

    /// Connects to one of the caller's listeners, or to an allowed port of loopback.
    fn connect_tcp(&self, socket: &OwnedFd, requested: SocketAddr) -> Result<()> {
        addresses::check_source(local_address(socket)?.ip())?;
        let mut destination = destination_of(requested);
        let mut listeners = lock(&self.listeners);
        // The machine's name may lead to its address on a real network. The sandbox's servers are
        // on loopback alone, so they answer for it there.
        let on_loopback = SocketAddr::new(loopback_like(destination.ip()), destination.port());
        if !destination.ip().is_loopback()
            && listeners.sandbox_listens_at(on_loopback)
            && addresses::is_this_machines(destination.ip())
        {
            destination = on_loopback;
        }
        let is_loopback = destination.ip().is_loopback();

        let mut callers_address = listeners.callers_real_address(destination);
        if callers_address.is_none() && destination.port() == DNS_SERVER.port() {
            callers_address = listeners.callers_real_address(DNS_SERVER);
        }
        let is_allowed_port = is_loopback
            && (listeners.sandbox_listens_at(destination)
                || self.host_ports.contains(&destination.port()));
        // A connection may block, and other calls must not wait for it.
        drop(listeners);

        if let Some(real) = callers_address {
            return self.connect_to_caller(socket, in_family_of(requested, real));
        }
        if is_allowed_port {
            return net::connect(socket, &in_family_of(requested, destination));
        }
        tracing::debug!(%destination, "refused a TCP connection");
        // These are the errors that a network with only a loopback interface would give.
        Err(if is_loopback { Errno::CONNREFUSED } else { Errno::NETUNREACH })
    }

    /// Connects to the caller's listener at `real`, and records where from, for
    /// [`claim_connection`](Self::claim_connection).
    fn connect_to_caller(&self, socket: &OwnedFd, real: SocketAddr) -> Result<()> {
        // The source port must be on record before the caller can accept the connection, so it is
        // chosen now. This fails if the sandbox has bound the socket itself, which does as well.
        if let Err(error) = net::bind(socket, &SocketAddr::new(real.ip(), 0)) {
            tracing::trace!(%error, "did not bind a socket of the sandbox");
        }
        let mut source = local_address(socket)?;
        if source.ip().is_unspecified() {
            source.set_ip(real.ip().to_canonical());
        }

        let mut connections = lock(&self.connections_to_caller);
        connections.retain(|_, connected_at| connected_at.elapsed() < ACCEPT_TIMEOUT);
        connections.insert(source, Instant::now());
        drop(connections);

        let result = net::connect(socket, &real);
        let is_under_way =
            matches!(result, Ok(()) | Err(Errno::INPROGRESS | Errno::ALREADY | Errno::ISCONN));
        if !is_under_way {
            lock(&self.connections_to_caller).remove(&source);
        }
        result
    }

    /// Lets go of a socket that the supervisor will not need again, so that the sandbox can close it.
    fn release(&self, socket: &OwnedFd) {
        if let Some(created) = &self.created_sockets {
            lock(created).release(socket);
        }
    }
}
