//! Decides which binds and sends the supervisor makes itself, and makes the binds.
//!
//! It must make those of every datagram socket. A call on another socket can go back to the kernel
//! only if nothing can put a datagram socket at that descriptor's number meanwhile, which means that
//! the process has one thread.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering;

use rustix::io::{Errno, Result};
use rustix::net::{self, SocketAddrUnix, SocketType};

use super::bind::Binding;
use super::listeners::Listener;
use super::send::Sending;
use super::socket_kind::SocketKind;
use super::{Network, addresses, bind, udp};
use crate::SocketAddress;
use crate::linux::notification::{LastLink, Notification, Response};
use crate::linux::supervisor::lock;
use crate::linux::{sys, unix_sockets};

impl Network {
    /// Handles a `clone` whose new process shares its parent's descriptors.
    pub(crate) fn note_shared_descriptors(&self) -> Response {
        self.has_shared_descriptors.store(true, Ordering::SeqCst);
        Response::Continue
    }

    /// Gives the host back the UDP ports that the sandbox has finished with.
    pub(crate) fn release_unused_ports(&self) {
        lock(&self.udp_ports).release_if_due();
    }

    /// Begins a call that sends. `None` means that the kernel can be left to make it.
    pub(crate) fn begin_send(&self, call: &Notification) -> Result<Option<Sending>> {
        Ok(self.socket_to_act_on(call)?.map(|(socket, kind)| Sending::new(socket, kind)))
    }

    /// The socket of `call`, unless the kernel can be left to make the call.
    fn socket_to_act_on(&self, call: &Notification) -> Result<Option<(OwnedFd, SocketKind)>> {
        // This comes first. A second thread could swap the socket after we had copied it, and exit.
        let is_alone =
            call.is_only_thread()? && !self.has_shared_descriptors.load(Ordering::SeqCst);
        let socket = call.copy_descriptor(0)?;
        let kind = SocketKind::of(&socket)?;
        if is_alone && !kind.is_datagram() {
            return Ok(None);
        }
        Ok(Some((socket, kind)))
    }

    pub(super) fn bind_any_socket(&self, call: &Notification) -> Result<Response> {
        let Some((socket, kind)) = self.socket_to_act_on(call)? else {
            return Ok(Response::Continue);
        };
        let bytes = call.read_connect_address()?;
        let address = SocketAddress::parse(&bytes);
        if kind == SocketKind::IpDatagram {
            let SocketAddress::Ip(address) = address? else { return Err(Errno::AFNOSUPPORT) };
            addresses::check_source(address.ip())?;
            if udp::is_udp(&socket)? {
                lock(&self.udp_ports).bind(&socket, address)?;
            } else {
                net::bind(&socket, &address)?;
            }
            return Ok(Response::Success);
        }

        if let Ok(SocketAddress::Path(path)) = address {
            let binding = Binding { socket: &socket, address: &bytes, ruleset: &self.ruleset };
            binding.bind_to_path(call, &path)?;
        } else {
            sys::bind(socket.as_fd(), &bytes)?;
        }
        if kind == SocketKind::UnixDatagram
            && let Err(error) = self.record_unix_datagram(call, &socket)
        {
            tracing::debug!(%error, "the sandbox will be unable to send to one of its sockets");
        }
        Ok(Response::Success)
    }

    fn record_unix_datagram(&self, call: &Notification, socket: &OwnedFd) -> Result<()> {
        let address = SocketAddrUnix::try_from(net::getsockname(socket)?)?;
        let listener = match (address.path_bytes(), address.abstract_name()) {
            (Some(path), _) => Listener::File(bind::confirmed_file(call, socket, path)?),
            (None, Some(name)) => {
                Listener::Abstract { socket_type: SocketType::DGRAM, name: name.into() }
            }
            (None, None) => return Ok(()),
        };
        lock(&self.listeners).add(socket.as_fd(), listener)
    }

    /// Handles `connect` for an IP datagram socket.
    pub(super) fn connect_datagram(&self, socket: &OwnedFd, address: &[u8]) -> Result<()> {
        if address.starts_with(&(libc::AF_UNSPEC as u16).to_ne_bytes()) {
            return udp::disconnect(socket);
        }
        let SocketAddress::Ip(requested) = SocketAddress::parse(address)? else {
            return Err(Errno::AFNOSUPPORT);
        };
        if udp::is_udp(socket)? {
            return lock(&self.udp_ports).connect(socket, requested);
        }
        let destination = addresses::loopback_destination(requested)?;
        net::connect(socket, &addresses::in_family_of(requested, destination))
    }

    /// Opens the file of a socket that the sandbox may send to.
    pub(super) fn allowed_socket_file(&self, call: &Notification, path: &[u8]) -> Result<OwnedFd> {
        let file = call.open_path(libc::AT_FDCWD, path, LastLink::Follow)?;
        if self.may_reach(&file)? {
            return Ok(file);
        }
        Err(if unix_sockets::is_stale(&file) { Errno::CONNREFUSED } else { Errno::ACCESS })
    }
}
