//! Reads the arguments of `sendto`, `sendmsg` and `sendmmsg` out of the sandbox's memory.

use rustix::io::{Errno, Result};

use crate::linux::notification::Notification;

/// The kernel's `UIO_MAXIOV`, which bounds both a message's parts and a call's messages.
const MAX_COUNT: usize = 1024;
const MAX_CONTROL_LENGTH: u64 = 128 * 1024;
const MAX_ADDRESS_LENGTH: usize = size_of::<libc::sockaddr_storage>();
const WORD: usize = size_of::<u64>();

/// One message. Its data stays in the sandbox's memory until it is sent.
#[derive(Debug)]
pub(super) struct Message {
    /// The bytes of a `struct sockaddr`, or none.
    pub(super) address: Vec<u8>,
    pub(super) control: Vec<u8>,
    parts: Vec<Part>,
}

/// A `struct iovec`.
#[derive(Debug)]
struct Part {
    start: u64,
    length: usize,
}

/// How many messages `call` sends.
pub(super) fn count(call: &Notification) -> usize {
    if call.syscall == libc::SYS_sendmmsg { MAX_COUNT.min(call.arg(2) as u32 as usize) } else { 1 }
}

pub(super) fn flags(call: &Notification) -> i32 {
    call.int_arg(if call.syscall == libc::SYS_sendmsg { 2 } else { 3 })
}

/// Tells a caller of `sendmmsg` how much of the message at `index` was sent.
pub(super) fn report_length(call: &Notification, index: usize, length: usize) -> Result<()> {
    let address = header_address(call, index).wrapping_add(size_of::<libc::msghdr>() as u64);
    call.write_bytes(address, &(length as u32).to_ne_bytes())
}

fn header_address(call: &Notification, index: usize) -> u64 {
    call.arg(1).wrapping_add((index * size_of::<libc::mmsghdr>()) as u64)
}

impl Message {
    pub(super) fn read(call: &Notification, index: usize) -> Result<Self> {
        if call.syscall == libc::SYS_sendto {
            return Ok(Self {
                address: read_address(call, call.arg(4), call.arg(5))?,
                control: Vec::new(),
                parts: vec![Part::new(call.arg(1), call.arg(2))?],
            });
        }

        let header = read_words(call, header_address(call, index), 6)?;
        let &[address, address_length, parts, part_count, control, control_length] = &header[..]
        else {
            return Err(Errno::FAULT);
        };
        if part_count > MAX_COUNT as u64 {
            return Err(Errno::MSGSIZE);
        }
        if control_length > MAX_CONTROL_LENGTH {
            return Err(Errno::NOBUFS);
        }
        let parts = read_words(call, parts, part_count as usize * 2)?;
        let parts = parts.as_chunks().0.iter().map(|&[start, length]| Part::new(start, length));
        Ok(Self {
            address: read_address(call, address, address_length)?,
            control: call.read_bytes(control, control_length as usize)?,
            parts: parts.collect::<Result<_>>()?,
        })
    }

    pub(super) fn length(&self) -> usize {
        self.parts.iter().map(|part| part.length).sum()
    }

    /// Up to `limit` bytes of the data, from `offset` on.
    pub(super) fn read_data(
        &self,
        call: &Notification,
        mut offset: usize,
        limit: usize,
    ) -> Result<Vec<u8>> {
        let mut data = Vec::new();
        for part in &self.parts {
            let length = part.length.saturating_sub(offset).min(limit - data.len());
            if length > 0 {
                data.extend(call.read_bytes(part.start.wrapping_add(offset as u64), length)?);
            }
            offset = offset.saturating_sub(part.length);
        }
        Ok(data)
    }
}

impl Part {
    fn new(start: u64, length: u64) -> Result<Self> {
        let length = isize::try_from(length).or(Err(Errno::INVAL))?;
        // The kernel too sends no more than this in one call.
        Ok(Self { start, length: length.cast_unsigned().min(i32::MAX as usize) })
    }
}

/// `length` is a `socklen_t`, in the lower half of its word.
fn read_address(call: &Notification, address: u64, length: u64) -> Result<Vec<u8>> {
    if address == 0 {
        return Ok(Vec::new());
    }
    let length = usize::try_from(length as i32).or(Err(Errno::INVAL))?;
    call.read_bytes(address, length.min(MAX_ADDRESS_LENGTH))
}

fn read_words(call: &Notification, address: u64, count: usize) -> Result<Vec<u64>> {
    let bytes = call.read_bytes(address, count * WORD)?;
    Ok(bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect())
}
