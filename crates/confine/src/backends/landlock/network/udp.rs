//! UDP between the programs of one sandbox, on the loopback that it shares with the host.
//!
//! A sandbox sends only to ports that are reserved for it. A reservation is a socket of the
//! supervisor's, bound to that port of every address, so that no program of the host can have it.
//! It lasts as long as one of the sandbox's sockets is bound or connected to the port, because a
//! connected socket sends without asking.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::num::NonZeroU32;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, Protocol, SocketFlags, SocketType, ipproto, sockopt};

use super::addresses::{in_family_of, local_address, loopback_destination};
use super::listen::bind_to_loopback_device;
use super::open_sockets::OpenSockets;
use crate::linux::notification::{Notification, Response};
use crate::linux::sys::{self, NewDescriptor};

/// Each reservation holds one of the supervisor's descriptors.
const MAX_RESERVATIONS: usize = 256;
/// How often, at most, ports that nothing uses any more are given back to the host.
const RELEASE_INTERVAL: Duration = Duration::from_millis(100);

/// Handles `socket` for a datagram socket of IP. The filter has checked the protocol. No packet from
/// another machine can reach the socket, even if the kernel gives it a port unasked.
pub(super) fn create_socket(call: &Notification) -> Result<Response> {
    let family = AddressFamily::from_raw(call.int_arg(0) as u16);
    let flags = call.socket_flags();
    let protocol = NonZeroU32::new(call.int_arg(2).cast_unsigned()).map(Protocol::from_raw);
    let source =
        net::socket_with(family, SocketType::DGRAM, flags | SocketFlags::CLOEXEC, protocol)?;
    bind_to_loopback_device(&source)?;
    let closes_on_exec = flags.contains(SocketFlags::CLOEXEC);
    Ok(Response::Descriptor(NewDescriptor { source, closes_on_exec }))
}

/// Handles a `connect` to `AF_UNSPEC`, which also unbinds the socket from its device.
pub(super) fn disconnect(socket: &OwnedFd) -> Result<()> {
    sys::connect(socket.as_fd(), &[0; size_of::<libc::sockaddr>()])?;
    bind_to_loopback_device(socket)
}

/// Whether this IP datagram socket is for UDP. The only other kind is the one that `ping` uses,
/// which the kernel itself answers.
pub(super) fn is_udp(socket: &OwnedFd) -> Result<bool> {
    Ok(sockopt::socket_protocol(socket)? == Some(ipproto::UDP))
}

#[derive(Debug)]
pub(super) struct ReservedPorts {
    by_port: BTreeMap<u16, Reservation>,
    /// Every socket that uses a reservation, by its cookie.
    sockets: OpenSockets,
    last_release: Instant,
}

#[derive(Debug)]
struct Reservation {
    /// It is never read. The kernel prefers the sandbox's sockets to it, since they name a device.
    holder: OwnedFd,
    /// The cookies of the sockets that are bound to the port.
    bound: BTreeSet<u64>,
    /// The cookies of the sockets that were ever connected to it.
    connected: BTreeSet<u64>,
}

impl ReservedPorts {
    pub(super) fn new() -> Result<Self> {
        let sockets = OpenSockets::new()?;
        Ok(Self { by_port: BTreeMap::new(), sockets, last_release: Instant::now() })
    }

    pub(super) fn bind(&mut self, socket: &OwnedFd, mut address: SocketAddr) -> Result<()> {
        let cookie = self.follow(socket)?;
        let (port, reservation) = self.reserve(address.port())?;
        address.set_port(port);

        // Two sockets can share a port only if both allow that at the time of the second `bind`.
        let was_reusable = sockopt::socket_reuseaddr(socket)?;
        sockopt::set_socket_reuseaddr(socket, true)?;
        sockopt::set_socket_reuseaddr(&reservation.holder, true)?;
        let result = net::bind(socket, &address);
        sockopt::set_socket_reuseaddr(&reservation.holder, false)?;
        sockopt::set_socket_reuseaddr(socket, was_reusable)?;

        result?;
        reservation.bound.insert(cookie);
        Ok(())
    }

    pub(super) fn connect(&mut self, socket: &OwnedFd, requested: SocketAddr) -> Result<()> {
        let destination = loopback_destination(requested)?;
        // The C library connects to port 0 to sort addresses. Nothing can be bound there.
        if destination.port() != 0 {
            let cookie = self.follow(socket)?;
            let (_, reservation) = self.reserve(destination.port()).or(Err(Errno::CONNREFUSED))?;
            reservation.connected.insert(cookie);
        }
        self.bind_if_unbound(socket)?;
        net::connect(socket, &in_family_of(requested, destination))
    }

    pub(super) fn is_reserved(&self, port: u16) -> bool {
        self.by_port.contains_key(&port)
    }

    /// Does what the kernel would at a first send, so that an answer can be sent to the socket.
    pub(super) fn bind_if_unbound(&mut self, socket: &OwnedFd) -> Result<()> {
        if local_address(socket)?.port() != 0 {
            return Ok(());
        }
        self.bind(socket, SocketAddr::try_from(net::getsockname(socket)?)?)
    }

    /// Gives back unused ports, unless that was done a moment ago.
    pub(super) fn release_if_due(&mut self) {
        if !self.by_port.is_empty() && self.last_release.elapsed() >= RELEASE_INTERVAL {
            self.release_unused();
        }
    }

    fn release_unused(&mut self) {
        self.last_release = Instant::now();
        let open = match self.sockets.still_open() {
            Ok(open) => open,
            // Every port stays reserved, which is safe.
            Err(error) => return tracing::debug!(%error, "could not list the open UDP sockets"),
        };
        self.by_port.retain(|_, reservation| {
            reservation.bound.retain(|cookie| open.contains(cookie));
            reservation.connected.retain(|cookie| open.contains(cookie));
            !reservation.bound.is_empty() || !reservation.connected.is_empty()
        });
    }

    fn follow(&self, socket: &OwnedFd) -> Result<u64> {
        let cookie = sockopt::socket_cookie(socket)?;
        self.sockets.add(socket.as_fd(), cookie)?;
        Ok(cookie)
    }

    /// Reserves `port`, or any free one for 0. It fails if a program of the host has the port.
    fn reserve(&mut self, mut port: u16) -> Result<(u16, &mut Reservation)> {
        if !self.is_reserved(port) {
            if self.by_port.len() >= MAX_RESERVATIONS {
                self.release_unused();
            }
            if self.by_port.len() >= MAX_RESERVATIONS {
                return Err(Errno::NOBUFS);
            }
            let holder = hold_port(port)?;
            port = local_address(&holder)?.port();
            let unused = Reservation { holder, bound: BTreeSet::new(), connected: BTreeSet::new() };
            self.by_port.insert(port, unused);
        }
        Ok((port, self.by_port.get_mut(&port).ok_or(Errno::NOBUFS)?))
    }
}

fn hold_port(port: u16) -> Result<OwnedFd> {
    let create = |family| net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, None);
    let (holder, any_address) = match create(AddressFamily::INET6) {
        Ok(holder) => {
            sockopt::set_ipv6_v6only(&holder, false)?;
            (holder, IpAddr::from(Ipv6Addr::UNSPECIFIED))
        }
        // This host has no IPv6.
        Err(Errno::AFNOSUPPORT) => (create(AddressFamily::INET)?, Ipv4Addr::UNSPECIFIED.into()),
        Err(errno) => return Err(errno),
    };
    sockopt::set_socket_recv_buffer_size(&holder, 0)?;
    net::bind(&holder, &SocketAddr::new(any_address, port))?;
    Ok(holder)
}
