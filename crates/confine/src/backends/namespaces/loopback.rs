//! Brings up the sandbox's loopback interface, over rtnetlink (see `rtnetlink(7)`).

use std::net::IpAddr;

use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

use crate::policy::LocalAddress;
use crate::process::message::MAX_ERRNO;

/// Loopback is the first interface of every network namespace.
const LOOPBACK_INDEX: u32 = 1;
/// The size of a `struct nlmsghdr`.
const HEADER_LENGTH: usize = 16;
/// The size of a `struct rtattr`.
const ATTRIBUTE_HEADER_LENGTH: u16 = 4;

/// One netlink message, ready to send.
#[derive(Debug, Clone)]
pub(super) struct Request {
    bytes: Vec<u8>,
    is_ipv6: bool,
}

/// The requests that bring the interface up, and give it `addresses`. Runs in the caller.
pub(super) fn requests(addresses: &[LocalAddress]) -> Vec<Request> {
    let mut requests = vec![bring_up()];
    requests.extend(addresses.iter().map(add_address));
    requests
}

fn bring_up() -> Request {
    // This is a `struct ifinfomsg`.
    let mut body = vec![0; 4]; // The family, padding and the device's type.
    body.extend(LOOPBACK_INDEX.to_ne_bytes());
    body.extend(libc::IFF_UP.to_ne_bytes()); // The new flags.
    body.extend(libc::IFF_UP.to_ne_bytes()); // Which flags to change.
    Request { bytes: message(libc::RTM_NEWLINK, 0, &body), is_ipv6: false }
}

fn add_address(local: &LocalAddress) -> Request {
    let (family, octets) = match local.address {
        IpAddr::V4(address) => (libc::AF_INET, address.octets().to_vec()),
        IpAddr::V6(address) => (libc::AF_INET6, address.octets().to_vec()),
    };

    // This is a `struct ifaddrmsg`.
    let mut body =
        vec![family as u8, local.prefix_length, libc::IFA_F_NODAD as u8, libc::RT_SCOPE_UNIVERSE];
    body.extend(LOOPBACK_INDEX.to_ne_bytes());
    // One attribute follows: its length, its type and the address.
    body.extend((ATTRIBUTE_HEADER_LENGTH + octets.len() as u16).to_ne_bytes());
    body.extend(libc::IFA_LOCAL.to_ne_bytes());
    body.extend(octets);

    let flags = libc::NLM_F_CREATE | libc::NLM_F_REPLACE;
    Request { bytes: message(libc::RTM_NEWADDR, flags, &body), is_ipv6: local.address.is_ipv6() }
}

/// Puts a `struct nlmsghdr` that asks for an acknowledgement before `body`.
fn message(kind: u16, flags: i32, body: &[u8]) -> Vec<u8> {
    let length = (HEADER_LENGTH + body.len()) as u32;
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_ACK | flags) as u16;

    let mut bytes = Vec::new();
    bytes.extend(length.to_ne_bytes());
    bytes.extend(kind.to_ne_bytes());
    bytes.extend(flags.to_ne_bytes());
    // The sequence number and the sender's port are zero.
    bytes.resize(HEADER_LENGTH, 0);
    bytes.extend(body);
    bytes
}

/// Sends each request and checks its acknowledgement. Runs in init, and does not allocate.
pub(super) fn configure(requests: &[Request]) -> Result<()> {
    let flags = SocketFlags::CLOEXEC;
    let socket = rustix::net::socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, None)?;
    for request in requests {
        rustix::net::send(&socket, &request.bytes, SendFlags::empty())?;

        // The reply is a header, and then a negated errno or zero.
        let mut reply = [0; HEADER_LENGTH + size_of::<i32>()];
        rustix::net::recv(&socket, &mut reply, RecvFlags::empty())?;
        let status = reply.last_chunk().ok_or(Errno::PROTO)?;
        match i32::from_ne_bytes(*status).saturating_neg() {
            0 => {}
            // IPv6 is switched off, or not in the kernel.
            libc::EACCES | libc::EOPNOTSUPP | libc::EAFNOSUPPORT if request.is_ipv6 => {}
            errno => return Err(Errno::from_raw_os_error(errno.clamp(1, MAX_ERRNO))),
        }
    }
    Ok(())
}
