//! Pipes and Unix sockets.

use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::sys::socket::{getsockopt, sockopt};
use rustix::fs::Mode;
use rustix::io::{Errno, FdFlags, Result};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketType};
use rustix::process::Pid;

use super::sys::{self, to_errno};
use crate::types::Blocking;

pub const HAS_SPLICE: bool = false;
/// No flag is needed, because Rust's own start-up has `SIGPIPE` ignored.
pub const SEND_FLAGS: SendFlags = SendFlags::empty();
pub const RECEIVE_FLAGS: RecvFlags = RecvFlags::empty();

/// A pipe's size cannot be set, so this does nothing.
pub fn resize_pipe(_pipe: impl AsFd, _size: usize) -> Result<()> {
    Ok(())
}

pub fn splice_pipe(_: impl AsFd, _: impl AsFd, _length: usize, _: Blocking) -> Result<usize> {
    Err(Errno::OPNOTSUPP)
}

pub fn tee(_source: impl AsFd, _sink: impl AsFd, _length: usize) -> Result<usize> {
    Err(Errno::OPNOTSUPP)
}

/// The mode is set after binding. The socket does not listen until then, and its directory is private.
pub fn bind_unix(path: &Path, mode: Mode) -> Result<OwnedFd> {
    let socket = rustix::net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?;
    rustix::io::fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
    rustix::net::bind(&socket, &SocketAddrUnix::new(path)?)?;
    rustix::fs::chmod(path, mode)?;
    Ok(socket)
}

pub fn peer_of(socket: impl AsFd) -> Result<Pid> {
    let id = getsockopt(&socket, sockopt::LocalPeerPid).map_err(to_errno)?;
    Pid::from_raw(id).ok_or(Errno::SRCH)
}

/// The path is left as `confstr` spells it, through the link at `/var`. That keeps a socket's path
/// short enough.
pub fn runtime_directory() -> PathBuf {
    match sys::temporary_directory() {
        Some(directory) => directory.join("airlock"),
        None => format!("/tmp/airlock-{}", rustix::process::geteuid().as_raw()).into(),
    }
}

/// macOS has no table of sockets that can be read without a private interface.
pub fn listening_ports(_ancestor: Option<u32>) -> Option<crate::types::ListeningPorts> {
    None
}
