//! Binds one of the sandbox's Unix sockets to a file, as the sandbox itself would have.

use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::sched::{CloneFlags, unshare};
use rustix::fs::Mode;
use rustix::io::{Errno, Result, fcntl_dupfd_cloexec};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

use crate::linux::notification::{LastLink, Notification, split_descriptor_path};
use crate::linux::sys;
use crate::linux::unix_sockets::{FileId, connect_to_file};
use crate::process::sys::{close_all_except, from_nix, run_in_fork};

/// A bind that is made under the sandbox's Landlock rules, so that the kernel decides where the file
/// may be made.
pub(super) struct Binding<'a> {
    pub(super) socket: &'a OwnedFd,
    pub(super) address: &'a [u8],
    pub(super) ruleset: &'a OwnedFd,
}

impl Binding<'_> {
    /// `path` is the one in the address.
    pub(super) fn bind_to_path(&self, call: &Notification, path: &[u8]) -> Result<()> {
        let umask = call.umask()?;
        if let Some((number, _)) = split_descriptor_path(Path::new(OsStr::from_bytes(path))) {
            let directory = call.open_path(number, b"", LastLink::Follow)?;
            return self.bind_beneath_descriptor(&directory, number, umask);
        }

        let working_directory = call.open_path(libc::AT_FDCWD, b"", LastLink::Follow)?;
        let bind = || {
            unshare(CloneFlags::CLONE_FS).map_err(from_nix)?;
            rustix::process::fchdir(&working_directory)?;
            self.restrict_self_and_bind(umask)
        };
        std::thread::scope(|scope| {
            let thread =
                std::thread::Builder::new().spawn_scoped(scope, bind).or(Err(Errno::NOBUFS))?;
            thread.join().unwrap_or(Err(Errno::IO))
        })
    }

    /// Programs shorten a long path as `/proc/self/fd/N/name`. That needs a process which has
    /// `directory` at the same `number`.
    fn bind_beneath_descriptor(&self, directory: &OwnedFd, number: i32, umask: Mode) -> Result<()> {
        run_in_fork(|| {
            let above = |descriptor| fcntl_dupfd_cloexec(descriptor, number.saturating_add(1));
            let socket = above(self.socket)?;
            let ruleset = above(self.ruleset)?;
            let directory = above(directory)?;
            close_all_except([&socket, &ruleset, &directory].map(|kept| Some(kept.as_fd())))?;
            let _at_number = fcntl_dupfd_cloexec(&directory, number)?;
            let binding = Binding { socket: &socket, address: self.address, ruleset: &ruleset };
            binding.restrict_self_and_bind(umask)
        })
    }

    /// Call it only in a thread or a process that does nothing else.
    fn restrict_self_and_bind(&self, umask: Mode) -> Result<()> {
        rustix::process::umask(umask);
        rustix::thread::set_no_new_privs(true)?;
        sys::landlock_restrict_self(self.ruleset.as_fd())?;
        sys::bind(self.socket.as_fd(), self.address)
    }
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
