//! Binds one of the sandbox's Unix sockets to a file, as the sandbox itself would have.

use std::os::fd::{AsFd, OwnedFd};

use nix::sched::{CloneFlags, unshare};
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

use crate::linux::notification::{LastLink, Notification};
use crate::linux::sys;
use crate::linux::unix_sockets::{FileId, connect_to_file};
use crate::process::sys::from_nix;

/// Binds `socket` from a new thread, which has the sandbox's Landlock `ruleset` and the target's
/// working directory and umask. So the kernel decides where the file may be made.
pub(super) fn bind_to_path(
    call: &Notification,
    socket: &OwnedFd,
    address: &[u8],
    ruleset: &OwnedFd,
) -> Result<()> {
    let working_directory = call.open_path(libc::AT_FDCWD, b"", LastLink::Follow)?;
    let umask = call.umask()?;
    let bind = || {
        unshare(CloneFlags::CLONE_FS).map_err(from_nix)?;
        rustix::process::fchdir(&working_directory)?;
        rustix::process::umask(umask);
        rustix::thread::set_no_new_privs(true)?;
        sys::landlock_restrict_self(ruleset.as_fd())?;
        sys::bind(socket.as_fd(), address)
    };
    std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().spawn_scoped(scope, bind).or(Err(Errno::NOBUFS))?;
        thread.join().unwrap_or(Err(Errno::IO))
    })
}

/// The file that the datagram `socket` has just been bound to at `path`. The sandbox could have put
/// one of the host's sockets there since, so an empty datagram must show where the file leads.
pub(super) fn confirmed_file(call: &Notification, socket: &OwnedFd, path: &[u8]) -> Result<FileId> {
    let file = call.open_path(libc::AT_FDCWD, path, LastLink::NoFollow)?;
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let probe = net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, flags, None)?;
    connect_to_file(&probe, &file)?;
    if net::getpeername(&probe)? != Some(net::getsockname(socket)?) {
        return Err(Errno::ACCESS);
    }

    // Nothing else of the sandbox's can have sent to the socket yet.
    net::send(&probe, &[], SendFlags::empty())?;
    net::recv(socket, &mut [0; 1], RecvFlags::DONTWAIT)?;
    FileId::of(&file)
}
