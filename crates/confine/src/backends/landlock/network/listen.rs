//! Makes one of the sandbox's sockets listen, and works out where it can then be reached.

use std::os::fd::OwnedFd;

use nix::sys::socket::sockopt::{BindToDevice, PeerCredentials};
use nix::sys::socket::{getsockopt, setsockopt};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, sockopt};

use super::addresses::local_address;
use super::listeners::Listener;
use crate::linux::notification::{LastLink, Notification};
use crate::linux::unix_sockets::{FileId, connect_to_file};
use crate::process::sys::from_nix;

const LOOPBACK_DEVICE: &str = "lo";

/// Makes a TCP socket listen on the loopback device alone. Whatever address the sandbox has bound it
/// to, no other machine can then reach it.
pub(super) fn listen_tcp(socket: &OwnedFd, backlog: i32) -> Result<Listener> {
    bind_to_loopback_device(socket)?;
    net::listen(socket, backlog)?;

    let address = local_address(socket)?;
    let is_dual_stack = address.is_ipv6() && !sockopt::ipv6_v6only(socket)?;
    Ok(Listener::Tcp { address, is_dual_stack })
}

pub(super) fn bind_to_loopback_device(socket: &OwnedFd) -> Result<()> {
    // Without a capability, a socket can be bound to a device only once.
    if getsockopt(socket, BindToDevice).is_ok_and(|device| device == LOOPBACK_DEVICE) {
        return Ok(());
    }
    setsockopt(socket, BindToDevice, &LOOPBACK_DEVICE.into()).map_err(from_nix)
}

/// Makes a Unix socket listen. Returns `None` if the sandbox is not to connect to it.
pub(super) fn listen_unix(
    call: &Notification,
    socket: &OwnedFd,
    backlog: i32,
    is_writable: impl Fn(&OwnedFd) -> bool,
) -> Result<Option<Listener>> {
    let address = SocketAddrUnix::try_from(net::getsockname(socket)?)?;
    // Clients of X11 and D-Bus try such a name before the file that it spells, so the sandbox could
    // pose as the host's server.
    if address.abstract_name().is_some_and(|name| name.starts_with(b"/")) {
        tracing::debug!("refused to listen on an abstract name that looks like a path");
        return Err(Errno::ACCESS);
    }
    let socket_type = sockopt::socket_type(socket)?;
    net::listen(socket, backlog)?;

    let Some(path) = address.path_bytes() else {
        let name = address.abstract_name();
        return Ok(name.map(|name| Listener::Abstract { socket_type, name: name.into() }));
    };
    if let Ok(file) = call.open_path(libc::AT_FDCWD, path, LastLink::NoFollow)
        && is_writable(&file)
        && leads_to(&file, socket) == Ok(true)
    {
        return Ok(Some(Listener::File(FileId::of(&file)?)));
    }
    tracing::debug!(
        "a listener's file could not be confirmed, so the sandbox cannot connect to it"
    );
    Ok(None)
}

/// Whether a connection to `file` arrives at `listener`. Since it bound that socket, the sandbox could
/// have put one of the host's under the same name.
fn leads_to(file: &OwnedFd, listener: &OwnedFd) -> Result<bool> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let probe =
        net::socket_with(AddressFamily::UNIX, sockopt::socket_type(listener)?, flags, None)?;
    connect_to_file(&probe, file)?;

    // A listener's credentials are those of whoever made it listen, which here is the supervisor.
    let peer = getsockopt(&probe, PeerCredentials);
    let is_peer_ours = peer.is_ok_and(|peer| peer.pid().cast_unsigned() == std::process::id());

    let mut polled = [PollFd::new(listener, PollFlags::IN)];
    let has_connection = rustix::event::poll(&mut polled, Some(&Timespec::default()))? == 1;

    // The probe is accepted here, so that the sandbox never sees it.
    Ok(is_peer_ours && has_connection && net::accept_with(listener, SocketFlags::CLOEXEC).is_ok())
}
