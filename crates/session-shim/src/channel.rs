//! Typed, length-prefixed messages over a Unix socket, with descriptors alongside.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Instant;

use rustix::io::{Errno, FdFlags, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::fd::{poll, readable};

/// The most descriptors that travel with one message.
const MAX_FDS: usize = 5;
/// Room for the largest command line and policy, approved programs included.
const MAX_MESSAGE: usize = 80 << 20;

/// The length of a message's body, in little-endian order.
type LengthPrefix = [u8; 4];

#[derive(Debug)]
pub(crate) struct Channel {
    socket: UnixStream,
}

impl Channel {
    pub(crate) fn new(socket: UnixStream) -> Self {
        Self { socket }
    }

    pub(crate) fn send(&self, message: &impl Serialize, fds: &[BorrowedFd<'_>]) -> io::Result<()> {
        let body = postcard::to_stdvec(message).map_err(io::Error::other)?;
        let length = u32::try_from(body.len()).map_err(io::Error::other)?;
        let frame = [&length.to_le_bytes()[..], &body].concat();

        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        if !fds.is_empty() && !ancillary.push(SendAncillaryMessage::ScmRights(fds)) {
            return Err(io::ErrorKind::InvalidInput.into());
        }

        // The descriptors go with the first bytes, and whatever did not fit follows.
        let data = [IoSlice::new(&frame)];
        let sent = retry_on_intr(|| {
            rustix::net::sendmsg(&self.socket, &data, &mut ancillary, platform::SEND_FLAGS)
        })?;
        let mut socket = &self.socket;
        socket.write_all(frame.get(sent..).unwrap_or_default())
    }

    /// Waits for a message from a trusted peer, and returns it with its descriptors.
    pub(crate) fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        let (body, fds) = self.receive_encoded()?;
        Ok((decode(&body)?, fds))
    }

    /// Like [`receive`](Self::receive), and leaves the message for the caller to [`decode`].
    pub(crate) fn receive_encoded(&self) -> io::Result<(Vec<u8>, Vec<OwnedFd>)> {
        let mut prefix = LengthPrefix::default();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let received = retry_on_intr(|| {
            let data = &mut [IoSliceMut::new(&mut prefix)];
            rustix::net::recvmsg(&self.socket, data, &mut ancillary, platform::RECEIVE_FLAGS)
        })?;

        let mut fds = Vec::new();
        for message in ancillary.drain() {
            if let RecvAncillaryMessage::ScmRights(rights) = message {
                fds.extend(rights);
            }
        }
        if platform::RECEIVE_FLAGS.is_empty() {
            for fd in &fds {
                rustix::io::fcntl_setfd(fd, FdFlags::CLOEXEC)?;
            }
        }

        let mut socket = &self.socket;
        socket.read_exact(prefix.get_mut(received.bytes..).unwrap_or_default())?;
        let mut body = allocate_body(prefix, MAX_MESSAGE)?;
        socket.read_exact(&mut body)?;
        Ok((body, fds))
    }

    /// For a hostile peer: takes at most `limit` bytes by `deadline`, and drops any descriptors.
    pub(crate) fn receive_within<T: DeserializeOwned>(
        &self,
        limit: usize,
        deadline: Instant,
    ) -> io::Result<T> {
        let mut prefix = LengthPrefix::default();
        self.read_exact_by(&mut prefix, deadline)?;
        let mut body = allocate_body(prefix, limit)?;
        self.read_exact_by(&mut body, deadline)?;
        decode(&body)
    }

    fn read_exact_by(&self, mut buffer: &mut [u8], deadline: Instant) -> io::Result<()> {
        while !buffer.is_empty() {
            let Some(time_left) = deadline.checked_duration_since(Instant::now()) else {
                return Err(io::ErrorKind::TimedOut.into());
            };
            match rustix::net::recv(&self.socket, &mut *buffer, RecvFlags::DONTWAIT) {
                Ok((0, _)) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok((length, _)) => buffer = buffer.get_mut(length..).unwrap_or_default(),
                Err(Errno::AGAIN) => {
                    poll([readable(self)], Some(time_left))?;
                }
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Decodes a `T` from the start of `body`, and ignores any bytes after it.
pub(crate) fn decode<T: DeserializeOwned>(body: &[u8]) -> io::Result<T> {
    postcard::from_bytes(body).map_err(|_| io::ErrorKind::InvalidData.into())
}

fn allocate_body(prefix: LengthPrefix, limit: usize) -> io::Result<Vec<u8>> {
    let length = u32::from_le_bytes(prefix) as usize;
    if length > limit {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(vec![0; length])
}
