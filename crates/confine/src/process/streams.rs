//! The command's standard streams. [`check`] runs in the caller. The rest runs in init, and does not
//! allocate.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::Result as SysResult;
use rustix::net::{self, AddressFamily, SocketType};

use super::descriptors::above_stdio;
use super::terminal::Terminal;
use crate::{Error, Stdio};

/// Refuses a stream that would be a way out of the sandbox. Moves each descriptor above the standard
/// three, so that setting one stream cannot overwrite the source of another.
pub(super) fn check(mut stdio: [Stdio; 3]) -> Result<[Stdio; 3], Error> {
    let inherited = [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()];
    for (stream, inherited) in stdio.iter_mut().zip(inherited) {
        *stream = match std::mem::replace(stream, Stdio::Null) {
            Stdio::Inherit => {
                check_descriptor(inherited)?;
                Stdio::Inherit
            }
            Stdio::Fd(fd) => {
                check_descriptor(fd.as_fd())?;
                Stdio::Fd(above_stdio(fd).map_err(Error::step("copy a stream"))?)
            }
            other @ (Stdio::Null | Stdio::Terminal) => other,
        };
    }
    Ok(stdio)
}

/// A directory would be a way out of the new root, and most sockets a way into the host's network.
pub(super) fn check_descriptor(fd: BorrowedFd<'_>) -> Result<(), Error> {
    // This fails for a stream that the caller has closed, which leads nowhere.
    let Ok(stat) = rustix::fs::fstat(fd) else { return Ok(()) };
    match FileType::from_raw_mode(stat.st_mode) {
        FileType::Directory => Err(Error::InvalidCommand("a standard stream is a directory")),
        FileType::Socket if !has_fixed_peer(fd) => {
            Err(Error::InvalidCommand("a standard stream is a socket that could reach other peers"))
        }
        _ => Ok(()),
    }
}

/// Whether a socket can only ever talk to the peer that it has now. That is not so for TCP: even a
/// connected socket can be disconnected, and used again.
fn has_fixed_peer(socket: BorrowedFd<'_>) -> bool {
    net::getsockname(socket).is_ok_and(|name| name.address_family() == AddressFamily::UNIX)
        && net::sockopt::socket_type(socket).is_ok_and(|kind| kind != SocketType::DGRAM)
        && net::getpeername(socket).is_ok()
}

/// Sets the streams for which the caller gave a descriptor.
pub(super) fn set_given_descriptors(stdio: &[Stdio; 3]) -> SysResult<()> {
    for (number, stream) in stdio.iter().enumerate() {
        if let Stdio::Fd(fd) = stream {
            set(number, fd)?;
        }
    }
    Ok(())
}

/// Makes `terminal` the controlling terminal of this session, and sets the streams that lead to it
/// or to `/dev/null`.
pub(super) fn attach(stdio: &[Stdio; 3], terminal: Option<&Terminal>) -> SysResult<()> {
    if let Some(terminal) = terminal {
        rustix::process::ioctl_tiocsctty(&terminal.device)?;
    }
    for (number, stream) in stdio.iter().enumerate() {
        match (stream, terminal) {
            (Stdio::Terminal, Some(terminal)) => set(number, &terminal.device)?,
            (Stdio::Null, _) => set(number, open_null()?)?,
            _ => {}
        }
    }
    Ok(())
}

/// Points all three of this process's streams at `/dev/null`.
pub(super) fn detach() -> SysResult<()> {
    let null = open_null()?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    rustix::stdio::dup2_stderr(&null)
}

fn open_null() -> SysResult<OwnedFd> {
    above_stdio(rustix::fs::open(c"/dev/null", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?)
}

/// Makes the standard stream with this number a copy of `fd`.
fn set(number: usize, fd: impl AsFd) -> SysResult<()> {
    match number {
        0 => rustix::stdio::dup2_stdin(fd),
        1 => rustix::stdio::dup2_stdout(fd),
        _ => rustix::stdio::dup2_stderr(fd),
    }
}
