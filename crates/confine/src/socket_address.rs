//! Parses a Linux `struct sockaddr` that was copied out of a sandbox's memory. The bytes are hostile.

use std::net::{IpAddr, SocketAddr};

use rustix::io::{Errno, Result};

/// Where the address starts in a `sockaddr_in`, after the family and the port.
const IPV4_OFFSET: usize = 4;
/// Where the address starts in a `sockaddr_in6`, after the family, the port and the flow label.
const IPV6_OFFSET: usize = 8;
const PORT_OFFSET: usize = 2;

/// The address that a sandboxed process passed to `connect`.
#[derive(Debug, PartialEq, Eq)]
pub enum SocketAddress {
    /// An IPv4 or IPv6 address, with its port.
    Ip(SocketAddr),
    /// The path of a Unix socket.
    Path(Vec<u8>),
    /// The abstract name of a Unix socket, without its leading NUL.
    Abstract(Vec<u8>),
}

impl SocketAddress {
    /// Fails with `EINVAL` if `bytes` is too short, and with `EAFNOSUPPORT` for any other family.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let (family, after_family) = bytes.split_first_chunk().ok_or(Errno::INVAL)?;
        match i32::from(u16::from_ne_bytes(*family)) {
            libc::AF_INET => Self::with_port(field::<4>(bytes, IPV4_OFFSET)?.into(), bytes),
            libc::AF_INET6 => Self::with_port(field::<16>(bytes, IPV6_OFFSET)?.into(), bytes),
            libc::AF_UNIX => match after_family {
                [] => Err(Errno::INVAL),
                [0, name @ ..] => Ok(Self::Abstract(name.into())),
                path => {
                    let before_nul = path.iter().copied().take_while(|byte| *byte != 0);
                    Ok(Self::Path(before_nul.collect()))
                }
            },
            _ => Err(Errno::AFNOSUPPORT),
        }
    }

    fn with_port(address: IpAddr, bytes: &[u8]) -> Result<Self> {
        let port = u16::from_be_bytes(field(bytes, PORT_OFFSET)?);
        Ok(Self::Ip(SocketAddr::new(address, port)))
    }
}

/// The `N` bytes at `offset`.
fn field<const N: usize>(bytes: &[u8], offset: usize) -> Result<[u8; N]> {
    let rest = bytes.get(offset..).ok_or(Errno::INVAL)?;
    rest.first_chunk().copied().ok_or(Errno::INVAL)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_family_is_read_and_a_short_one_is_refused() {
        let parse = |family: i32, rest: &[u8]| {
            SocketAddress::parse(&[&(family as u16).to_ne_bytes(), rest].concat())
        };
        assert_eq!(
            parse(libc::AF_INET, &[0, 80, 10, 0, 0, 1]),
            Ok(SocketAddress::Ip(([10, 0, 0, 1], 80).into()))
        );
        assert_eq!(parse(libc::AF_UNIX, b"/a\0junk"), Ok(SocketAddress::Path(b"/a".into())));
        assert_eq!(parse(libc::AF_UNIX, b"\0a\0b"), Ok(SocketAddress::Abstract(b"a\0b".into())));
        assert_eq!(parse(libc::AF_INET6, &[0; 21]), Err(Errno::INVAL));
        assert_eq!(parse(libc::AF_UNSPEC, &[0; 14]), Err(Errno::AFNOSUPPORT));
    }
}
