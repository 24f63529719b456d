//! What the supervisors of both backends do with Unix sockets.

use std::os::fd::OwnedFd;

use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::notification::Notification;
use super::procfs;

/// The device and inode of a socket's file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    pub(crate) fn of(file: &OwnedFd) -> Result<Self> {
        let stat = rustix::fs::fstat(file)?;
        Ok(Self { device: stat.st_dev, inode: stat.st_ino })
    }
}

/// The file that a call to `connect` names.
pub(crate) struct SocketFile<'a> {
    /// The path as the sandbox spelled it.
    pub(crate) path: &'a [u8],
    /// What that path led to. This is what is judged and connected to, so a later rename is harmless.
    pub(crate) file: &'a OwnedFd,
}

/// Connects the sandbox's `socket` to `destination`, if `is_allowed` says so.
pub(crate) fn connect_if_allowed(
    call: &Notification,
    socket: &OwnedFd,
    destination: &SocketFile<'_>,
    is_allowed: impl Fn() -> Result<bool>,
) -> Result<()> {
    if is_allowed()? {
        return connect_to_file(socket, destination.file);
    }
    // Some programs remove a socket that refuses connections, and others try it again. So
    // `ECONNREFUSED` is the answer when it is true, and only then.
    if is_stale(destination.file) || is_bound_but_not_listening(call, destination.path) {
        return Err(Errno::CONNREFUSED);
    }
    // One of the sandbox's own sockets may have begun to listen since the first check.
    if is_allowed()? {
        return connect_to_file(socket, destination.file);
    }
    // The path that the sandbox gave is not logged, since it could spell a secret.
    tracing::debug!(
        path = ?super::procfs::current_path(destination.file),
        "refused a connection to a Unix socket of the host"
    );
    Err(Errno::ACCESS)
}

/// Connects `socket` to the socket that is bound to the open `file`.
pub(crate) fn connect_to_file(socket: &OwnedFd, file: &OwnedFd) -> Result<()> {
    rustix::net::connect(socket, &SocketAddrUnix::new(procfs::magic_link(file))?)
}

/// Whether no socket is bound to this file. A datagram socket finds that out and disturbs nobody.
pub(crate) fn is_stale(file: &OwnedFd) -> bool {
    let flags = SocketFlags::CLOEXEC;
    let probe = rustix::net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, flags, None);
    probe.and_then(|probe| connect_to_file(&probe, file)) == Err(Errno::CONNREFUSED)
}

/// Whether the target's network has a socket with the file name of `path` that has yet to listen.
fn is_bound_but_not_listening(call: &Notification, path: &[u8]) -> bool {
    // How `/proc/net/unix` writes a socket's flags, type and state.
    const NOT_LISTENING: &[u8] = b"00000000";
    const STREAM: &[u8] = b"0001";
    const SEQPACKET: &[u8] = b"0005";
    const UNCONNECTED: &[u8] = b"01";

    // Without the table the connection is still refused, only with another error.
    let Ok(table) = std::fs::read(call.proc_path("net/unix")) else { return false };
    for line in table.split(|byte| *byte == b'\n') {
        let columns: Vec<_> =
            line.split(|byte| *byte == b' ').filter(|column| !column.is_empty()).collect();
        if let [_, _, _, NOT_LISTENING, STREAM | SEQPACKET, UNCONNECTED, _, .., name] = columns[..]
            && file_name(name) == file_name(path)
        {
            return true;
        }
    }
    false
}

fn file_name(path: &[u8]) -> Option<&[u8]> {
    path.rsplit(|byte| *byte == b'/').next()
}

/// Stands in for the pair of datagram sockets that `call` asks for. These too keep each message
/// apart, but they can send only to each other. It does not allocate.
pub(crate) fn seqpacket_pair(call: &Notification) -> Result<[OwnedFd; 2]> {
    let flags = call.socket_flags() | SocketFlags::CLOEXEC;
    let pair = rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?;
    Ok(pair.into())
}
