//! Keeps a sandbox from the host's Unix sockets inside its grants, on kernels whose Landlock cannot.
//!
//! Mounts do not stop a connection, and a seccomp filter cannot see whose socket a path names. So a
//! supervisor makes each connection itself. It connects to a file only if the policy names it, or a
//! socket of the sandbox listens there.

mod allowed;

use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rustix::io::{Errno, Result as SysResult};
use rustix::net::AddressFamily;
use rustix::net::sockopt::socket_domain;
use rustix::thread::{ThreadNameSpaceType, move_into_thread_name_spaces};

use self::allowed::AllowedSockets;
use super::lookup;
use crate::layout::{Entry, Layout};
use crate::linux::bpf::Pattern;
use crate::linux::notification::{LastLink, Notification, Response};
use crate::linux::supervisor::{self, lock};
use crate::linux::unix_sockets::{self, SocketFile};
use crate::linux::{seccomp, sys};
use crate::process::channel::Channel;
use crate::process::message::Message;
use crate::process::sys::run_in_fork;
use crate::{Error, SocketAddress};

pub(super) fn supervised_calls() -> Vec<Pattern> {
    let mut patterns = Pattern::calls(&[libc::SYS_connect, libc::SYS_listen]);
    patterns.push(seccomp::datagram_socket_pair());
    patterns
}

/// The host's sockets that the policy allows.
pub(super) fn allowed_by(layout: &Layout) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for entry in layout.entries.values() {
        if let Entry::Alias { source, is_socket: true } = entry {
            paths.push(source.clone());
        }
    }
    paths
}

/// Answers the [`supervised_calls`].
#[derive(Debug)]
pub(super) struct SocketSupervisor {
    allowed: Mutex<AllowedSockets>,
}

impl SocketSupervisor {
    pub(super) fn new(allowed_paths: &[PathBuf]) -> Result<Self, Error> {
        let allowed =
            AllowedSockets::open(allowed_paths).map_err(Error::step("open an allowed socket"))?;
        Ok(Self { allowed: Mutex::new(allowed) })
    }

    pub(super) fn handle(self: &Arc<Self>, call: Notification) {
        match call.syscall {
            libc::SYS_connect => {
                let socket = call.copy_descriptor(0);
                let this = Arc::clone(self);
                supervisor::respond_to_connect(call, socket, move |call, socket| {
                    this.connect(call, &socket)
                });
            }
            libc::SYS_listen => call.respond(self.listen(&call)),
            // The only other call that the filter suspends is `socketpair`.
            _ => supervisor::respond_in_new_thread(call, |call| {
                call.return_socket_pair(socket_pair_in_sandbox(call)?)
            }),
        }
    }

    fn connect(&self, call: &Notification, socket: &OwnedFd) -> SysResult<Response> {
        let address = call.read_connect_address()?;
        match (socket_domain(socket)?, SocketAddress::parse(&address)) {
            (AddressFamily::UNIX, Ok(SocketAddress::Path(path))) => {
                let file = lookup::open_in_sandbox(call, libc::AT_FDCWD, &path, LastLink::Follow)?;
                let destination = SocketFile { path: &path, file: &file };
                let is_allowed = || lock(&self.allowed).contains(&file);
                unix_sockets::connect_if_allowed(call, socket, &destination, is_allowed)?;
            }
            // Any peer but the kernel needs a capability over the sandbox's network. This thread has
            // that, as the owner of its user namespace, and the sandbox does not.
            (AddressFamily::NETLINK, _) if !is_kernel_netlink_address(&address) => {
                return Err(Errno::PERM);
            }
            // Every other address belongs to the socket's own network namespace.
            _ => sys::connect(socket.as_fd(), &address)?,
        }
        Ok(Response::Success)
    }

    /// Records the socket's file, so that the sandbox can connect to it. Any socket may listen: one
    /// that is not recorded merely cannot be reached.
    fn listen(&self, call: &Notification) -> SysResult<Response> {
        let recorded = call.copy_descriptor(0).and_then(|socket| lock(&self.allowed).add(&socket));
        match recorded {
            Ok(()) => {}
            // It is the caller that is out of descriptors, and not the sandbox.
            Err(Errno::MFILE | Errno::NFILE) => return Err(Errno::NOBUFS),
            // A socket with an abstract name has no file.
            Err(error) => tracing::trace!(%error, "recorded no file for a listener"),
        }
        Ok(Response::Continue)
    }
}

/// Whether a `struct sockaddr_nl` names the kernel, and no multicast group.
fn is_kernel_netlink_address(address: &[u8]) -> bool {
    // The family and its padding come first, and then `nl_pid` and `nl_groups`.
    const PEER_OFFSET: usize = 4;
    const PEER_LENGTH: usize = 8;
    address.iter().skip(PEER_OFFSET).take(PEER_LENGTH).all(|byte| *byte == 0)
}

/// Creates the sockets for a call to `socketpair`. A socket stays in the network namespace in which
/// it was created, so a forked process joins the sandbox's, and sends them back.
fn socket_pair_in_sandbox(call: &Notification) -> SysResult<[OwnedFd; 2]> {
    let target = call.pidfd()?;
    let (from_fork, to_supervisor) = Channel::pair()?;
    run_in_fork(|| {
        let namespaces = ThreadNameSpaceType::USER | ThreadNameSpaceType::NETWORK;
        move_into_thread_name_spaces(target.as_fd(), namespaces)?;
        for socket in &unix_sockets::seqpacket_pair(call)? {
            to_supervisor.send(Message::Done, Some(socket.as_fd()))?;
        }
        Ok(())
    })?;

    // The kernel drops a descriptor for which we have no room.
    let receive_socket = || from_fork.receive()?.1.ok_or(Errno::MFILE);
    Ok([receive_socket()?, receive_socket()?])
}
