//! Pipes and Unix sockets.

use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::Mode;
use rustix::io::Result;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType};
use rustix::pipe::SpliceFlags;
use rustix::process::Pid;

use crate::types::Blocking;

/// Whether [`splice_pipe`] and [`tee`] work.
pub const HAS_SPLICE: bool = true;
/// The flags for sending to a socket whose peer may have gone, with no `SIGPIPE`.
pub const SEND_FLAGS: SendFlags = SendFlags::NOSIGNAL;
/// The flags for receiving descriptors as close-on-exec. If empty, the caller must set that.
pub const RECEIVE_FLAGS: RecvFlags = RecvFlags::CMSG_CLOEXEC;

/// Sets how many bytes a pipe can hold.
pub fn resize_pipe(pipe: impl AsFd, size: usize) -> Result<()> {
    rustix::pipe::fcntl_setpipe_size(pipe, size)?;
    Ok(())
}

/// Moves up to `length` bytes inside the kernel. One of the two ends must be a pipe.
pub fn splice_pipe(
    source: impl AsFd,
    sink: impl AsFd,
    length: usize,
    blocking: Blocking,
) -> Result<usize> {
    let flags = match blocking {
        Blocking::Yes => SpliceFlags::empty(),
        Blocking::No => SpliceFlags::NONBLOCK,
    };
    rustix::pipe::splice(source, None, sink, None, length, flags)
}

/// Copies between pipes without waiting, and leaves the bytes in `source`.
pub fn tee(source: impl AsFd, sink: impl AsFd, length: usize) -> Result<usize> {
    rustix::pipe::tee(source, sink, length, SpliceFlags::NONBLOCK)
}

/// Binds a new stream socket to `path`.
///
/// The file is created with `mode`, so it is never wider even for a moment, and the umask, which
/// all threads share, is left alone.
pub fn bind_unix(path: &Path, mode: Mode) -> Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC;
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    rustix::fs::fchmod(&socket, mode)?;
    rustix::net::bind(&socket, &SocketAddrUnix::new(path)?)?;
    Ok(socket)
}

/// The process at the other end of a Unix socket, as the kernel knows it.
pub fn peer_of(socket: impl AsFd) -> Result<Pid> {
    Ok(rustix::net::sockopt::socket_peercred(socket)?.pid)
}

/// Where this user's sockets go. It never comes from the environment, so every shell agrees.
pub fn runtime_directory() -> PathBuf {
    let user = rustix::process::geteuid().as_raw();
    let per_user = Path::new("/run/user").join(user.to_string());
    if per_user.is_dir() { per_user.join("airlock") } else { format!("/tmp/airlock-{user}").into() }
}
