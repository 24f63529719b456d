//! The several ways to spell one IP address.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;

use rustix::io::{Errno, Result};

/// The [`canonical`] address that an IP socket is bound to.
pub(super) fn local_address(socket: &OwnedFd) -> Result<SocketAddr> {
    Ok(canonical(SocketAddr::try_from(rustix::net::getsockname(socket)?)?))
}

/// Turns an IPv4 address that is mapped into IPv6 back into IPv4, so that addresses can be compared.
pub(super) fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

/// Where a packet for `requested` goes. The kernel takes `0.0.0.0` to mean this host.
pub(super) fn destination_of(requested: SocketAddr) -> SocketAddr {
    let mut destination = canonical(requested);
    if destination.ip().is_unspecified() {
        destination.set_ip(loopback_like(destination.ip()));
    }
    destination
}

/// Like [`destination_of`], with the error that a network with only a loopback interface would give.
pub(super) fn loopback_destination(requested: SocketAddr) -> Result<SocketAddr> {
    let destination = destination_of(requested);
    if !destination.ip().is_loopback() {
        tracing::debug!(%destination, "refused to send datagrams to another machine");
        return Err(Errno::NETUNREACH);
    }
    Ok(destination)
}

/// Spells `address` for a socket that was asked to reach `requested`. An IPv6 socket needs an IPv4
/// address in its mapped form.
pub(super) fn in_family_of(requested: SocketAddr, address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(ip) if requested.is_ipv6() => {
            SocketAddr::new(ip.to_ipv6_mapped().into(), address.port())
        }
        _ => address,
    }
}

/// The loopback address of the same family as `address`.
pub(super) fn loopback_like(address: IpAddr) -> IpAddr {
    if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() }
}

/// Refuses a source to which an answer would leave this machine. The kernel does that too, unless the
/// host has set `ip_nonlocal_bind`.
pub(super) fn check_source(address: IpAddr) -> Result<()> {
    let address = address.to_canonical();
    if address.is_unspecified() || address.is_loopback() || is_this_machines(address) {
        return Ok(());
    }
    Err(Errno::ADDRNOTAVAIL)
}

/// Whether one of the host's interfaces has this address.
pub(super) fn is_this_machines(address: IpAddr) -> bool {
    let Ok(interfaces) = nix::ifaddrs::getifaddrs() else { return false };
    interfaces.filter_map(|interface| interface.address).any(|own| {
        own.as_sockaddr_in().is_some_and(|own| own.ip() == address)
            || own.as_sockaddr_in6().is_some_and(|own| own.ip() == address)
    })
}
