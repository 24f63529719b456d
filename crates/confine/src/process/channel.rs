//! A socket pair that carries [`Message`]s. Nothing here allocates.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::{Errno, Result, retry_on_intr};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

use super::descriptors::above_stdio;
use super::message::{Message, Words};

/// One end of a socket that carries whole messages, each with at most one descriptor.
#[derive(Debug)]
pub(crate) struct Channel(OwnedFd);

impl Channel {
    pub(crate) fn pair() -> Result<(Self, Self)> {
        let (first, second) =
            rustix::net::socketpair(AddressFamily::UNIX, os::SOCKET_TYPE, os::SOCKET_FLAGS, None)?;
        Ok((Self::new(first)?, Self::new(second)?))
    }

    fn new(socket: OwnedFd) -> Result<Self> {
        // macOS has this option in place of `MSG_NOSIGNAL`.
        #[cfg(target_os = "macos")]
        rustix::net::sockopt::set_socket_nosigpipe(&socket, true)?;
        above_stdio(socket).map(Self)
    }

    /// Makes the other end see this one as closed, even if another process holds a copy of it.
    pub(super) fn shut_down(&self) -> Result<()> {
        rustix::net::shutdown(&self.0, rustix::net::Shutdown::Both)
    }

    pub(crate) fn send(&self, message: Message, fd: Option<BorrowedFd<'_>>) -> Result<()> {
        self.send_with_flags(message, fd, SendFlags::empty())
    }

    /// Sends a message without waiting. It is lost if the reader is gone, or far behind.
    #[expect(
        clippy::let_underscore_must_use,
        reason = "this runs after a fork, and the only process to tell is the one that does not read"
    )]
    pub(crate) fn send_best_effort(&self, message: Message) {
        let _ = self.send_with_flags(message, None, SendFlags::DONTWAIT);
    }

    fn send_with_flags(
        &self,
        message: Message,
        fd: Option<BorrowedFd<'_>>,
        flags: SendFlags,
    ) -> Result<()> {
        let bytes = message.encode().map(i32::to_ne_bytes);
        let flags = flags | os::SEND_FLAGS;
        // No filter suspends this call, so the command's process can always report a failure.
        if fd.is_none() {
            retry_on_intr(|| rustix::net::send(&self.0, bytes.as_flattened(), flags))?;
            return Ok(());
        }

        let data = [IoSlice::new(bytes.as_flattened())];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(fd.as_slice()));
        retry_on_intr(|| rustix::net::sendmsg(&self.0, &data, &mut control, flags))?;
        Ok(())
    }

    /// Waits for the next message. Fails with `EPIPE` once the other end is gone.
    pub(crate) fn receive(&self) -> Result<(Message, Option<OwnedFd>)> {
        let mut bytes = Words::default().map(i32::to_ne_bytes);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let received = retry_on_intr(|| {
            let data = &mut [IoSliceMut::new(bytes.as_flattened_mut())];
            rustix::net::recvmsg(&self.0, data, &mut control, os::RECEIVE_FLAGS)
        });
        match received {
            Ok(received) if received.bytes > 0 => {}
            Ok(_) | Err(Errno::CONNRESET) => return Err(Errno::PIPE),
            Err(errno) => return Err(errno),
        }

        let fd = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
            _ => None,
        });
        let message = Message::decode(bytes.map(i32::from_ne_bytes)).ok_or(Errno::PROTO)?;
        Ok((message, fd.map(above_stdio).transpose()?))
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

#[cfg(target_os = "linux")]
mod os {
    use rustix::net::{RecvFlags, SendFlags, SocketFlags, SocketType};

    pub(super) const SOCKET_TYPE: SocketType = SocketType::SEQPACKET;
    pub(super) const SOCKET_FLAGS: SocketFlags = SocketFlags::CLOEXEC;
    pub(super) const SEND_FLAGS: SendFlags = SendFlags::NOSIGNAL;
    pub(super) const RECEIVE_FLAGS: RecvFlags = RecvFlags::CMSG_CLOEXEC;
}

#[cfg(target_os = "macos")]
mod os {
    use rustix::net::{RecvFlags, SendFlags, SocketFlags, SocketType};

    /// A stream will do, because each message is written whole and all have the same size.
    pub(super) const SOCKET_TYPE: SocketType = SocketType::STREAM;
    pub(super) const SOCKET_FLAGS: SocketFlags = SocketFlags::empty();
    pub(super) const SEND_FLAGS: SendFlags = SendFlags::empty();
    pub(super) const RECEIVE_FLAGS: RecvFlags = RecvFlags::WAITALL;
}
