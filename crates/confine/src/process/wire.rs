//! Fixed-size messages between the caller and the sandbox's init. Neither side allocates.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::{Errno, Result, retry_on_intr};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

/// One end of a socket that carries whole messages, each with at most one descriptor.
#[derive(Debug)]
pub(crate) struct Channel(OwnedFd);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Message {
    // Requests. Init answers each with `Done` or `Failed`.
    Start,
    Signal {
        signal: i32,
        group: bool,
    },
    Foreground,
    Socket {
        ipv6: bool,
        stream: bool,
    },
    /// One of [`OWN_FILES`].
    Open(usize),
    // Replies.
    Done,
    Failed(Failure),
    // Events.
    Stopped(i32),
    Exited(i32),
    /// The cover with this index has been mounted again.
    Restored(usize),
}

/// Which step failed inside the sandbox, and how.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Failure {
    pub(crate) stage: Stage,
    /// Which item of that stage, where it has a list.
    pub(crate) index: usize,
    pub(crate) errno: Errno,
}

impl Failure {
    pub(crate) fn error(self) -> crate::Error {
        crate::Error::step(self.stage.doing())(self.errno)
    }
}

macro_rules! stages {
    ($($name:ident => $doing:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Stage { $($name,)* }

        impl Stage {
            const ALL: &[Self] = &[$(Self::$name,)*];

            /// Completes the sentence "could not ...".
            pub(crate) fn doing(self) -> &'static str {
                match self { $(Self::$name => $doing,)* }
            }
        }
    };
}

stages! {
    Namespaces => "create namespaces",
    Descriptors => "close inherited descriptors",
    Identity => "map the user id",
    Loopback => "set up the loopback interface",
    Root => "create a new root",
    Mount => "mount",
    Proc => "mount /proc",
    Pivot => "enter the new root",
    Streams => "set up the standard streams",
    Privileges => "drop privileges",
    Directory => "enter the working directory",
    Landlock => "enforce the Landlock rules",
    Seccomp => "install the system call filter",
    Children => "list a process's children in /proc",
    Init => "run the sandbox's init",
    Exec => "execute the command",
}

impl Stage {
    pub(crate) fn failed(self) -> impl Fn(Errno) -> Failure {
        self.failed_at(0)
    }

    pub(crate) fn failed_at(self, index: usize) -> impl Fn(Errno) -> Failure {
        move |errno| Failure { stage: self, index, errno }
    }
}

/// What init opens for its caller, who may not look at it from outside.
pub(crate) const OWN_FILES: [&std::ffi::CStr; 3] =
    [c"/proc/self/mountinfo", c"/proc/self/ns/user", c"/proc/self/ns/mnt"];

type Words = [i32; 4];

impl Message {
    fn encode(self) -> Words {
        match self {
            Self::Start => [1, 0, 0, 0],
            Self::Signal { signal, group } => [2, signal, group.into(), 0],
            Self::Foreground => [3, 0, 0, 0],
            Self::Socket { ipv6, stream } => [4, ipv6.into(), stream.into(), 0],
            Self::Open(index) => [9, index as i32, 0, 0],
            Self::Done => [5, 0, 0, 0],
            Self::Failed(Failure { stage, index, errno }) => {
                [6, stage as i32, index as i32, errno.raw_os_error()]
            }
            Self::Stopped(signal) => [7, signal, 0, 0],
            Self::Exited(status) => [8, status, 0, 0],
            Self::Restored(index) => [10, index as i32, 0, 0],
        }
    }

    fn decode(words: Words) -> Option<Self> {
        Some(match words {
            [1, ..] => Self::Start,
            [2, signal, group, _] => Self::Signal { signal, group: group != 0 },
            [3, ..] => Self::Foreground,
            [4, ipv6, stream, _] => Self::Socket { ipv6: ipv6 != 0, stream: stream != 0 },
            [9, index, ..] => Self::Open(index.try_into().ok()?),
            [5, ..] => Self::Done,
            [6, stage, index, errno @ 1..4096] => Self::Failed(Failure {
                stage: *Stage::ALL.get(usize::try_from(stage).ok()?)?,
                index: index.try_into().ok()?,
                errno: Errno::from_raw_os_error(errno),
            }),
            [7, signal, ..] => Self::Stopped(signal),
            [8, status, ..] => Self::Exited(status),
            [10, index, ..] => Self::Restored(index.try_into().ok()?),
            _ => return None,
        })
    }
}

impl Channel {
    pub(crate) fn pair() -> Result<(Self, Self)> {
        let (a, b) = rustix::net::socketpair(AddressFamily::UNIX, host::KIND, host::SOCKET, None)?;
        Ok((Self(host::finish(a)?), Self(host::finish(b)?)))
    }

    /// The other end sees this as the end, whoever else holds a copy.
    pub(crate) fn hang_up(&self) -> Result<()> {
        rustix::net::shutdown(&self.0, rustix::net::Shutdown::Both)
    }

    pub(crate) fn send(&self, message: Message, fd: Option<BorrowedFd<'_>>) -> Result<()> {
        self.send_with(message, fd, SendFlags::empty())
    }

    /// Sends a message that may be lost, rather than wait for a reader that is behind.
    pub(crate) fn offer(&self, message: Message) {
        let _ = self.send_with(message, None, SendFlags::DONTWAIT);
    }

    fn send_with(
        &self,
        message: Message,
        fd: Option<BorrowedFd<'_>>,
        flags: SendFlags,
    ) -> Result<()> {
        let bytes = message.encode().map(i32::to_ne_bytes);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if fd.is_some() {
            control.push(SendAncillaryMessage::ScmRights(fd.as_slice()));
        }
        let (data, flags) = ([IoSlice::new(bytes.as_flattened())], flags | host::SEND);
        retry_on_intr(|| rustix::net::sendmsg(&self.0, &data, &mut control, flags)).map(drop)
    }

    /// Waits for the next message. Fails with `EPIPE` once the other end is gone.
    pub(crate) fn receive(&self) -> Result<(Message, Option<OwnedFd>)> {
        let mut bytes = [[0; 4]; 4];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let received = retry_on_intr(|| {
            let data = &mut [IoSliceMut::new(bytes.as_flattened_mut())];
            rustix::net::recvmsg(&self.0, data, &mut control, host::RECEIVE)
        });
        if matches!(received, Err(Errno::CONNRESET)) || received?.bytes == 0 {
            return Err(Errno::PIPE);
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

/// Moves a descriptor out of the three places that the command's streams will take. On macOS, that
/// is also what has it closed on exec.
pub(crate) fn above_stdio(fd: OwnedFd) -> Result<OwnedFd> {
    use std::os::fd::AsRawFd;
    let is_done = fd.as_raw_fd() > 2 && cfg!(target_os = "linux");
    if is_done { Ok(fd) } else { rustix::io::fcntl_dupfd_cloexec(&fd, 3) }
}

#[cfg(target_os = "linux")]
mod host {
    use rustix::net::{RecvFlags, SendFlags, SocketFlags, SocketType};

    pub(super) use super::above_stdio as finish;

    pub(super) const KIND: SocketType = SocketType::SEQPACKET;
    pub(super) const SOCKET: SocketFlags = SocketFlags::CLOEXEC;
    pub(super) const SEND: SendFlags = SendFlags::NOSIGNAL;
    pub(super) const RECEIVE: RecvFlags = RecvFlags::CMSG_CLOEXEC;
}

#[cfg(target_os = "macos")]
mod host {
    use std::os::fd::OwnedFd;

    use rustix::net::{RecvFlags, SendFlags, SocketFlags, SocketType};

    /// Each message is written whole, and all are of one size.
    pub(super) const KIND: SocketType = SocketType::STREAM;
    pub(super) const SOCKET: SocketFlags = SocketFlags::empty();
    pub(super) const SEND: SendFlags = SendFlags::empty();
    pub(super) const RECEIVE: RecvFlags = RecvFlags::WAITALL;

    pub(super) fn finish(socket: OwnedFd) -> rustix::io::Result<OwnedFd> {
        rustix::net::sockopt::set_socket_nosigpipe(&socket, true)?;
        super::above_stdio(socket)
    }
}
