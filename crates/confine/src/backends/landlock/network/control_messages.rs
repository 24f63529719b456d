//! The ancillary data of `sendmsg`. The sandbox's bytes are hostile, and descriptors in them are its
//! own numbers, so the kernel is only ever given a buffer that was built here.

use std::net::IpAddr;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::io::{Errno, Result};

use super::addresses::check_source;
use crate::linux::notification::Notification;

/// The size of `struct cmsghdr`: a length of 8 bytes, a level and a type.
const HEADER_SIZE: usize = 16;
const ALIGNMENT: usize = 8;
/// The kernel's `SCM_MAX_FD`.
const MAX_DESCRIPTORS: usize = 253;
/// The index that the loopback interface has in every network namespace.
const LOOPBACK_INDEX: u32 = 1;

/// The levels and types that cannot change where a packet goes.
const HARMLESS: [(i32, i32); 6] = [
    (libc::IPPROTO_IP, libc::IP_TOS),
    (libc::IPPROTO_IP, libc::IP_TTL),
    (libc::IPPROTO_IPV6, libc::IPV6_TCLASS),
    (libc::IPPROTO_IPV6, libc::IPV6_HOPLIMIT),
    (libc::IPPROTO_IPV6, libc::IPV6_DONTFRAG),
    (libc::IPPROTO_UDP, libc::UDP_SEGMENT),
];

/// Ancillary data that the supervisor can send.
#[derive(Debug, Default)]
pub(super) struct ControlMessages {
    pub(super) bytes: Vec<u8>,
    /// Our copies of the descriptors that `bytes` names.
    descriptors: Vec<OwnedFd>,
}

#[derive(Debug, PartialEq, Eq)]
struct ControlMessage<'a> {
    level: i32,
    kind: i32,
    data: &'a [u8],
}

impl ControlMessages {
    /// Translates the `buffer` that the target of `call` passed.
    pub(super) fn translate(call: &Notification, buffer: &[u8]) -> Result<Self> {
        let mut translated = Self::default();
        for message in parse(buffer)? {
            let data = match (message.level, message.kind) {
                (libc::SOL_SOCKET, libc::SCM_RIGHTS) => {
                    translated.copy_descriptors(call, message.data)?
                }
                (libc::SOL_SOCKET, libc::SCM_CREDENTIALS) => own_credentials(call, message.data)?,
                _ if keeps_to_loopback(&message) => message.data.to_vec(),
                _ => return Err(Errno::INVAL),
            };
            translated.push(&ControlMessage { data: &data, ..message });
        }
        Ok(translated)
    }

    fn copy_descriptors(&mut self, call: &Notification, data: &[u8]) -> Result<Vec<u8>> {
        let mut our_numbers = Vec::new();
        for number in data.as_chunks().0 {
            if self.descriptors.len() >= MAX_DESCRIPTORS {
                return Err(Errno::INVAL);
            }
            let copy = call.copy_numbered_descriptor(i32::from_ne_bytes(*number))?;
            our_numbers.extend(copy.as_raw_fd().to_ne_bytes());
            self.descriptors.push(copy);
        }
        Ok(our_numbers)
    }

    fn push(&mut self, message: &ControlMessage<'_>) {
        self.bytes.extend((HEADER_SIZE + message.data.len()).to_ne_bytes());
        self.bytes.extend(message.level.to_ne_bytes());
        self.bytes.extend(message.kind.to_ne_bytes());
        self.bytes.extend(message.data);
        self.bytes.resize(self.bytes.len().next_multiple_of(ALIGNMENT), 0);
    }
}

/// A process can vouch only for its own id, so the target's is replaced with ours.
fn own_credentials(call: &Notification, data: &[u8]) -> Result<Vec<u8>> {
    let (pid, user_and_group) = data.split_first_chunk().ok_or(Errno::INVAL)?;
    if i32::from_ne_bytes(*pid) != call.process_id()? {
        return Err(Errno::PERM);
    }
    Ok([&std::process::id().to_ne_bytes(), user_and_group].concat())
}

fn keeps_to_loopback(message: &ControlMessage<'_>) -> bool {
    let source_and_interface = match (message.level, message.kind) {
        (libc::IPPROTO_IP, libc::IP_PKTINFO) => split_ipv4_packet_info(message.data),
        (libc::IPPROTO_IPV6, libc::IPV6_PKTINFO) => split_ipv6_packet_info(message.data),
        other => return HARMLESS.contains(&other),
    };
    source_and_interface.is_some_and(|(source, interface)| {
        matches!(interface, 0 | LOOPBACK_INDEX) && check_source(source).is_ok()
    })
}

fn split_ipv4_packet_info(data: &[u8]) -> Option<(IpAddr, u32)> {
    let (interface, rest) = data.split_first_chunk()?;
    Some((IpAddr::from(*rest.first_chunk::<4>()?), u32::from_ne_bytes(*interface)))
}

fn split_ipv6_packet_info(data: &[u8]) -> Option<(IpAddr, u32)> {
    let (source, rest) = data.split_first_chunk::<16>()?;
    Some((IpAddr::from(*source), u32::from_ne_bytes(*rest.first_chunk()?)))
}

/// Splits a buffer as the kernel does: a tail that is too short for a header is ignored.
fn parse(mut buffer: &[u8]) -> Result<Vec<ControlMessage<'_>>> {
    let mut messages = Vec::new();
    while let Some((length, rest)) = buffer.split_first_chunk()
        && let Some((level, rest)) = rest.split_first_chunk()
        && let Some(kind) = rest.first_chunk()
    {
        let length = usize::from_ne_bytes(*length);
        let data = buffer.get(HEADER_SIZE..length).ok_or(Errno::INVAL)?;
        let level = i32::from_ne_bytes(*level);
        messages.push(ControlMessage { level, kind: i32::from_ne_bytes(*kind), data });
        buffer = buffer.get(length.next_multiple_of(ALIGNMENT)..).unwrap_or_default();
    }
    Ok(messages)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packet_info(data: &[u8]) -> ControlMessage<'_> {
        ControlMessage { level: libc::IPPROTO_IP, kind: libc::IP_PKTINFO, data }
    }

    #[test]
    fn what_is_built_is_read_back_and_a_wrong_length_is_refused() {
        let mut built = ControlMessages::default();
        built.push(&packet_info(b"abc"));
        built.push(&packet_info(b"defghijkl"));
        assert_eq!(parse(&built.bytes).unwrap(), [packet_info(b"abc"), packet_info(b"defghijkl")]);

        for length in [0, HEADER_SIZE - 1, built.bytes.len() + 1, usize::MAX] {
            built.bytes[..8].copy_from_slice(&length.to_ne_bytes());
            assert_eq!(parse(&built.bytes), Err(Errno::INVAL));
        }
    }

    #[test]
    fn a_message_cannot_choose_another_interface_or_a_route() {
        let is_kept = |interface: u32, source| {
            keeps_to_loopback(&packet_info(&[interface.to_ne_bytes(), source, [0; 4]].concat()))
        };
        assert!(is_kept(1, [127, 0, 0, 1]));
        assert!(!is_kept(2, [127, 0, 0, 1]));
        assert!(!is_kept(1, [192, 0, 2, 7]));
        assert!(!keeps_to_loopback(&ControlMessage { kind: libc::IP_RETOPTS, ..packet_info(b"") }));
    }
}
