//! The kinds of socket that the supervisor treats differently.

use std::os::fd::OwnedFd;

use rustix::io::Result;
use rustix::net::{AddressFamily, SocketType, sockopt};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SocketKind {
    Tcp,
    /// UDP, or the ICMP socket of `ping`.
    IpDatagram,
    UnixStream,
    UnixSeqpacket,
    UnixDatagram,
    /// Netlink, where only the kernel can be reached.
    Other,
}

impl SocketKind {
    pub(super) fn of(socket: &OwnedFd) -> Result<Self> {
        Ok(match (sockopt::socket_domain(socket)?, sockopt::socket_type(socket)?) {
            (AddressFamily::INET | AddressFamily::INET6, SocketType::STREAM) => Self::Tcp,
            (AddressFamily::INET | AddressFamily::INET6, _) => Self::IpDatagram,
            (AddressFamily::UNIX, SocketType::STREAM) => Self::UnixStream,
            (AddressFamily::UNIX, SocketType::SEQPACKET) => Self::UnixSeqpacket,
            (AddressFamily::UNIX, _) => Self::UnixDatagram,
            _ => Self::Other,
        })
    }

    /// Whether each message can name a peer of its own.
    pub(super) fn is_datagram(self) -> bool {
        matches!(self, Self::IpDatagram | Self::UnixDatagram)
    }

    pub(super) fn is_stream(self) -> bool {
        matches!(self, Self::Tcp | Self::UnixStream)
    }
}
