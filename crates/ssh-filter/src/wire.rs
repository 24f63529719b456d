//! SSH's encoding of values (RFC 4251, section 5), and the framing of the agent's messages.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

/// The agent's reply to a request that it refuses: `SSH_AGENT_FAILURE`.
pub const FAILURE: u8 = 5;
/// The agent's reply to a request that needs no other answer: `SSH_AGENT_SUCCESS`.
pub const SUCCESS: u8 = 6;

/// OpenSSH's own limit.
const MAX_MESSAGE_SIZE: usize = 256 << 10;

/// Reads one message, and returns it without its length.
pub fn receive(mut socket: &UnixStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length) as usize;
    if length > MAX_MESSAGE_SIZE {
        return Err(io::ErrorKind::InvalidData.into());
    }

    let mut message = vec![0; length];
    socket.read_exact(&mut message)?;
    Ok(message)
}

/// Writes one message, with its length before it.
pub fn send(mut socket: &UnixStream, message: &[u8]) -> io::Result<()> {
    socket.write_all(&string(message))
}

/// Encodes `bytes` as a `string`: their length, and then themselves.
pub fn string(bytes: &[u8]) -> Vec<u8> {
    let length = bytes.len() as u32;
    [&length.to_be_bytes(), bytes].concat()
}

/// Reads values from the front of a message. Each method returns `None` if too little is left.
pub struct Reader<'a>(
    /// The bytes that have not been read yet.
    pub &'a [u8],
);

impl<'a> Reader<'a> {
    /// Reads a `string`, which may hold any bytes.
    pub fn string(&mut self) -> Option<&'a [u8]> {
        let length = self.uint32()?;
        self.0.split_off(..length as usize)
    }

    pub(crate) fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub(crate) fn uint32(&mut self) -> Option<u32> {
        let (bytes, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(u32::from_be_bytes(*bytes))
    }

    /// Reads a positive `mpint`, without the leading zero that keeps it from being negative.
    pub(crate) fn mpint(&mut self) -> Option<&'a [u8]> {
        let bytes = self.string()?;
        Some(bytes.strip_prefix(&[0]).unwrap_or(bytes))
    }
}
