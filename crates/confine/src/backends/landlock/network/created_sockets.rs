//! The sockets that the supervisor has created for a sandbox, where it may not copy descriptors out
//! of a process. It keeps a copy of each until that socket connects or listens.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, Protocol, SocketFlags, SocketType};

use crate::linux::notification::{Notification, Response, SOCKET_TYPE_MASK};
use crate::linux::procfs;
use crate::linux::sys::NewDescriptor;
use crate::process::descriptors::duplicate;

/// With this many sockets, those that the sandbox has closed are looked for.
const PRUNE_AT: usize = 64;

#[derive(Debug, Default)]
pub(super) struct CreatedSockets {
    by_inode: BTreeMap<u64, CreatedSocket>,
}

#[derive(Debug)]
struct CreatedSocket {
    socket: OwnedFd,
    /// The process that asked for it.
    requester: i32,
}

impl CreatedSockets {
    /// Handles `socket(family, type, protocol)`. The filter has already checked all three.
    pub(super) fn create(&mut self, call: &Notification) -> Result<Response> {
        let family = AddressFamily::from_raw(call.int_arg(0) as u16);
        // The supervisor never connects a netlink socket, so it needs no copy.
        if family == AddressFamily::NETLINK {
            return Ok(Response::Continue);
        }
        if self.by_inode.len() >= PRUNE_AT {
            self.forget_closed();
        }

        let socket_type = SocketType::from_raw(call.int_arg(1).cast_unsigned() & SOCKET_TYPE_MASK);
        let flags = call.socket_flags();
        let protocol = NonZeroU32::new(call.int_arg(2).cast_unsigned()).map(Protocol::from_raw);
        let socket =
            rustix::net::socket_with(family, socket_type, flags | SocketFlags::CLOEXEC, protocol)?;

        let closes_on_exec = flags.contains(SocketFlags::CLOEXEC);
        let for_sandbox = NewDescriptor { source: duplicate(&socket)?, closes_on_exec };
        let inode = rustix::fs::fstat(&socket)?.st_ino;
        self.by_inode.insert(inode, CreatedSocket { socket, requester: call.process_id()? });
        Ok(Response::Descriptor(for_sandbox))
    }

    /// Our copy of the socket that the call's first argument names. Fails with `EISCONN` for one that
    /// has been released.
    pub(super) fn find(&self, call: &Notification) -> Result<OwnedFd> {
        let link = call.proc_path(format!("fd/{}", call.int_arg(0)));
        let inode = link.metadata().or(Err(Errno::BADF))?.ino();
        let created = self.by_inode.get(&inode).ok_or(Errno::ISCONN)?;
        let socket = duplicate(&created.socket)?;
        call.check_still_waiting()?;
        Ok(socket)
    }

    /// Closes our copy of `socket`.
    pub(super) fn release(&mut self, socket: &OwnedFd) {
        match rustix::fs::fstat(socket) {
            Ok(stat) => drop(self.by_inode.remove(&stat.st_ino)),
            Err(error) => tracing::debug!(%error, "could not release a socket"),
        }
    }

    /// Closes our copy of each socket that no other process has open any more.
    pub(super) fn forget_closed(&mut self) {
        let mut not_seen: BTreeSet<u64> = self.by_inode.keys().copied().collect();

        // A socket is most likely with the process that asked for it, but may have gone to a child.
        let requesters: BTreeSet<i32> =
            self.by_inode.values().map(|created| created.requester).collect();
        let others = procfs::all_pids().filter(|pid| pid.cast_unsigned() != std::process::id());
        for process in requesters.into_iter().chain(others) {
            if not_seen.is_empty() {
                return;
            }
            // This fails for a process that has exited, or is another user's.
            let Ok(descriptors) = std::fs::read_dir(format!("/proc/{process}/fd")) else {
                continue;
            };
            for inode in descriptors.filter_map(|entry| socket_inode(&entry.ok()?.path())) {
                not_seen.remove(&inode);
            }
        }
        self.by_inode.retain(|inode, _| !not_seen.contains(inode));
    }
}

/// The inode of the socket that a link in `/proc/<pid>/fd` leads to, if it leads to a socket.
fn socket_inode(link: &Path) -> Option<u64> {
    let target = link.read_link().ok()?;
    let inode = target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?;
    inode.parse().ok()
}
