//! What a session and its shim say to each other.
//!
//! The session sends [`VERSION`], then [`Opening`]s up to a [`Prepare`], then any [`Request`]s. The
//! shim answers the last two kinds with a [`Reply`], and reports [`Change`]s on a second channel.

use std::ffi::OsString;
use std::net::SocketAddr;

use confine::{Policy, Recipient};
use records::Refusal;
use serde::{Deserialize, Serialize};

use crate::AfterKill;

pub(crate) const VERSION: &str = records::VERSION;

#[derive(Serialize, Deserialize)]
pub(crate) enum Opening {
    /// Comes with the pipe that tells how the session ended, the command's working directory, and
    /// the file for the time of death.
    Watch(AfterKill),
    Prepare(Box<Prepare>),
}

/// Comes with the channel for changes, then one descriptor for each piped stream. The reply comes
/// with the terminal, if a stream asked for one.
#[derive(Serialize, Deserialize)]
pub(crate) struct Prepare {
    pub(crate) policy: Policy,
    pub(crate) program: OsString,
    pub(crate) args: Vec<OsString>,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) directory: OsString,
    pub(crate) streams: [StreamKind; 3],
    pub(crate) background: bool,
    pub(crate) holds_secrets: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum StreamKind {
    Null,
    Terminal,
    Pipe,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Start,
    Signal(i32, Recipient),
    Kill,
    Foreground,
    /// The reply comes with the socket.
    ListenTcp(SocketAddr),
    BindUdp(SocketAddr),
    TcpSocket(SocketAddr),
    /// Refused unless the connection from there is the sandbox's.
    Vouch(SocketAddr),
    /// Comes with the user's terminal, to be put back as it is now if the session dies.
    GuardTerminal,
    ReleaseTerminal,
    /// Puts back every cover that the host has taken away. A second message follows the reply: how
    /// often the one on this path has been put back.
    RestoreCovers(OsString),
}

pub(crate) type Reply = Result<(), Refusal>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Change {
    Stopped(i32),
    /// With a status as `wait(2)` gives it.
    Exited(i32),
}
