//! The messages between the caller and the processes that it forks. All have the same size, and
//! neither side allocates.

use std::ffi::CStr;

use rustix::io::Errno;

use super::event::{JoinId, Recipient};
use super::failure::{Failure, LaunchStep};

/// A message as it is sent: a tag, and up to three values.
pub(super) type Words = [i32; 4];

/// The kernel's error numbers go no higher.
pub(crate) const MAX_ERRNO: i32 = 4095;

/// A request, a reply or an event. Each request is answered with `Done` or `Failed`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Message {
    /// Asks init to start the command.
    Start,
    /// Asks init to signal the command.
    Signal { signal: i32, recipient: Recipient },
    /// Asks init to make the command the foreground job of its terminal.
    Foreground,
    /// Asks init for a new socket of its network namespace.
    CreateSocket { is_ipv6: bool, is_stream: bool },
    /// Asks init for a descriptor of one of its files in `/proc`.
    Open(ProcFile),
    /// Asks the remounter to check every mount now.
    CheckMounts,
    /// Asks init to end the processes that have outlived the command.
    EndLeftovers,
    /// Asks init to start the joining program. Its standard input comes with this.
    Join(JoinId),
    /// Asks init to signal a process that has joined.
    SignalJoined { id: JoinId, signal: i32, recipient: Recipient },
    /// Asks init for the controlling side of a new terminal.
    OpenTerminal,
    /// A process that had joined has exited, with this status from `wait`.
    Left(JoinId, i32),
    /// The request succeeded. A descriptor may come with this.
    Done,
    /// The request, or the sandbox's set-up, failed.
    Failed(Failure),
    /// The signal with this number has stopped the command.
    Stopped(i32),
    /// The command has exited, and init waits for `EndLeftovers` or for the other processes to exit.
    Outlived,
    /// The command has exited, with this status from `wait`.
    Exited(i32),
    /// The remounter has put back the mount with this index.
    Remounted(usize),
}

/// A file that init opens for the caller, who may not open it from outside: init is undumpable.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ProcFile {
    MountTable,
    UserNamespace,
    MountNamespace,
}

impl ProcFile {
    /// Every file, at the index of its discriminant.
    const ALL: &[Self] = &[Self::MountTable, Self::UserNamespace, Self::MountNamespace];

    pub(super) fn path(self) -> &'static CStr {
        match self {
            Self::MountTable => c"/proc/self/mountinfo",
            Self::UserNamespace => c"/proc/self/ns/user",
            Self::MountNamespace => c"/proc/self/ns/mnt",
        }
    }
}

const START: i32 = 1;
const SIGNAL: i32 = 2;
const FOREGROUND: i32 = 3;
const CREATE_SOCKET: i32 = 4;
const OPEN: i32 = 5;
const CHECK_MOUNTS: i32 = 6;
const DONE: i32 = 7;
const FAILED: i32 = 8;
const STOPPED: i32 = 9;
const EXITED: i32 = 10;
const REMOUNTED: i32 = 11;
const END_LEFTOVERS: i32 = 12;
const OUTLIVED: i32 = 13;
const JOIN: i32 = 14;
const SIGNAL_JOINED: i32 = 15;
const OPEN_TERMINAL: i32 = 16;
const LEFT: i32 = 17;

impl Message {
    pub(super) fn encode(self) -> Words {
        match self {
            Self::Start => [START, 0, 0, 0],
            Self::Signal { signal, recipient } => {
                [SIGNAL, signal, (recipient == Recipient::Group).into(), 0]
            }
            Self::Foreground => [FOREGROUND, 0, 0, 0],
            Self::CreateSocket { is_ipv6, is_stream } => {
                [CREATE_SOCKET, is_ipv6.into(), is_stream.into(), 0]
            }
            Self::Open(file) => [OPEN, file as i32, 0, 0],
            Self::CheckMounts => [CHECK_MOUNTS, 0, 0, 0],
            Self::EndLeftovers => [END_LEFTOVERS, 0, 0, 0],
            Self::Outlived => [OUTLIVED, 0, 0, 0],
            Self::Join(id) => [JOIN, id.0, 0, 0],
            Self::SignalJoined { id, signal, recipient } => {
                [SIGNAL_JOINED, id.0, signal, (recipient == Recipient::Group).into()]
            }
            Self::OpenTerminal => [OPEN_TERMINAL, 0, 0, 0],
            Self::Left(id, status) => [LEFT, id.0, status, 0],
            Self::Done => [DONE, 0, 0, 0],
            Self::Failed(Failure { step, index, errno }) => {
                [FAILED, step as i32, index as i32, errno.raw_os_error()]
            }
            Self::Stopped(signal) => [STOPPED, signal, 0, 0],
            Self::Exited(status) => [EXITED, status, 0, 0],
            Self::Remounted(index) => [REMOUNTED, index as i32, 0, 0],
        }
    }

    pub(super) fn decode(words: Words) -> Option<Self> {
        Some(match words {
            [START, ..] => Self::Start,
            [SIGNAL, signal, 0, _] => Self::Signal { signal, recipient: Recipient::Command },
            [SIGNAL, signal, ..] => Self::Signal { signal, recipient: Recipient::Group },
            [FOREGROUND, ..] => Self::Foreground,
            [CREATE_SOCKET, is_ipv6, is_stream, _] => {
                Self::CreateSocket { is_ipv6: is_ipv6 != 0, is_stream: is_stream != 0 }
            }
            [OPEN, file, ..] => Self::Open(*ProcFile::ALL.get(usize::try_from(file).ok()?)?),
            [CHECK_MOUNTS, ..] => Self::CheckMounts,
            [END_LEFTOVERS, ..] => Self::EndLeftovers,
            [OUTLIVED, ..] => Self::Outlived,
            [JOIN, id, ..] => Self::Join(JoinId(id)),
            [SIGNAL_JOINED, id, signal, is_group] => {
                let recipient = if is_group == 0 { Recipient::Command } else { Recipient::Group };
                Self::SignalJoined { id: JoinId(id), signal, recipient }
            }
            [OPEN_TERMINAL, ..] => Self::OpenTerminal,
            [LEFT, id, status, _] => Self::Left(JoinId(id), status),
            [DONE, ..] => Self::Done,
            [FAILED, step, index, errno @ 1..=MAX_ERRNO] => Self::Failed(Failure {
                step: *LaunchStep::ALL.get(usize::try_from(step).ok()?)?,
                index: index.try_into().ok()?,
                errno: Errno::from_raw_os_error(errno),
            }),
            [STOPPED, signal, ..] => Self::Stopped(signal),
            [EXITED, status, ..] => Self::Exited(status),
            [REMOUNTED, index, ..] => Self::Remounted(index.try_into().ok()?),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_message_survives_encoding() {
        let mut messages = vec![
            Message::Start,
            Message::Signal { signal: 15, recipient: Recipient::Command },
            Message::Signal { signal: 2, recipient: Recipient::Group },
            Message::Foreground,
            Message::CreateSocket { is_ipv6: true, is_stream: false },
            Message::CheckMounts,
            Message::EndLeftovers,
            Message::Outlived,
            Message::Join(JoinId(2)),
            Message::SignalJoined { id: JoinId(2), signal: 1, recipient: Recipient::Group },
            Message::OpenTerminal,
            Message::Left(JoinId(2), 256),
            Message::Done,
            Message::Stopped(19),
            Message::Exited(256),
            Message::Remounted(3),
        ];
        for file in ProcFile::ALL {
            messages.push(Message::Open(*file));
        }
        for step in LaunchStep::ALL {
            messages.push(Message::Failed(step.failed_at(7)(Errno::PERM)));
        }
        for message in messages {
            assert_eq!(Message::decode(message.encode()), Some(message));
        }
    }
}
