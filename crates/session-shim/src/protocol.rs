//! What a session and its shim say to each other.
//!
//! The session sends a [`Handshake`], then [`Setup`] messages up to a [`Setup::Build`], then any
//! [`Request`]s. The shim answers the last two kinds with a [`Reply`], and reports each
//! [`StateChange`] on a second channel.

use std::ffi::OsString;
use std::net::SocketAddr;

use confine::{JoinId, Policy, Recipient};
use records::Refusal;
use serde::{Deserialize, Serialize};

use crate::after_kill::AfterKill;

/// The session's first message.
#[derive(Serialize, Deserialize)]
pub(crate) struct Handshake {
    /// The session's release. It stays the first field, so that a shim of any release can read it.
    pub(crate) version: String,
    /// The session's filter of diagnostics. It is not passed in the shim's environment or arguments,
    /// because the sandbox's init is a copy of the shim, and would take those inside.
    pub(crate) log_filter: Option<String>,
}

/// What the session may send before there is a sandbox.
#[derive(Serialize, Deserialize)]
pub(crate) enum Setup {
    /// Comes with the pipe that tells how the session ended, the command's working directory, and
    /// the file for the time of death.
    RunIfKilled(AfterKill),
    /// Comes with the channel for state changes, then one descriptor for each piped stream. The
    /// reply comes with the sandbox's terminal, if a stream asked for one.
    Build(Box<SandboxSpec>),
}

/// The sandbox to build, and the command to run in it.
#[derive(Serialize, Deserialize)]
pub(crate) struct SandboxSpec {
    pub(crate) policy: Policy,
    pub(crate) program: OsString,
    pub(crate) args: Vec<OsString>,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) directory: OsString,
    /// Standard input, output and error.
    pub(crate) streams: [StreamKind; 3],
    pub(crate) job_position: JobPosition,
    pub(crate) holds_secrets: bool,
    /// Whether to report the background jobs that the command's exit ends.
    pub(crate) reports_jobs: bool,
    /// Where the sandbox finds `airlock-shim`, if other commands may join it.
    pub(crate) joiner: Option<OsString>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum StreamKind {
    Null,
    Terminal,
    Pipe,
}

/// How a command starts on the sandbox's terminal, if it has one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobPosition {
    /// It has the keyboard.
    Foreground,
    /// It stops when it first tries to use the keyboard.
    Background,
}

/// What the session may ask once the sandbox is built.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Start,
    Signal(i32, Recipient),
    Kill,
    BringToForeground,
    /// For this and the next two, the reply comes with a socket of the sandbox's network.
    ListenTcp(SocketAddr),
    BindUdp(SocketAddr),
    TcpSocket(SocketAddr),
    /// Refused unless the connection from this address is the sandbox's.
    CheckPeer(SocketAddr),
    /// Refused unless nothing but the sandbox can answer at this address.
    CheckOwnAddress(SocketAddr),
    /// Comes with the user's terminal, to be put back as it is now if the session dies.
    GuardTerminal,
    ReleaseTerminal,
    /// Mounts again each file whose mount the host has undone by replacing it. A second message
    /// follows the reply: how often the mount on this path has been restored.
    RestoreMounts(OsString),
    /// Adds the one grant that this policy has, with its other rules.
    Widen(Box<Policy>),
    /// Refused if `Widen` would be.
    CheckWidening(Box<Policy>),
    /// Like [`Setup::RunIfKilled`], for one more command.
    RunIfKilled(AfterKill),
    /// The reply comes with the device of a new terminal, and then its controlling side.
    OpenTerminal,
    /// Comes with the joining process's standard input, and the channel for its exit. If it has
    /// started, its [`JoinId`] follows the reply.
    Join,
    SignalJoined(JoinId, i32, Recipient),
}

pub(crate) type Reply = Result<(), Refusal>;

/// What the shim sends on the second channel.
#[derive(Serialize, Deserialize)]
pub(crate) struct StateReport {
    pub(crate) change: StateChange,
    /// With an exit, the programs of the background jobs that it has ended.
    pub(crate) ended_jobs: Vec<String>,
}

/// What has happened to the command.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum StateChange {
    /// It was stopped by this signal.
    Stopped(i32),
    /// It has exited, with this status as `wait(2)` gives it.
    Exited(i32),
}
