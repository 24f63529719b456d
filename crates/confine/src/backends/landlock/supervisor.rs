//! Answers the calls that this backend's seccomp filter cannot judge.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::Pid;

use super::network::Network;
use super::plan::LandlockPlan;
use super::shared_memory::{self, SharedMemory};
use super::{metadata, processes};
use crate::landlock_abi::LandlockAbi;
use crate::linux::notification::{Notification, Response};
use crate::linux::sys::NewDescriptor;
use crate::linux::{procfs, supervisor, sys, unix_sockets};
use crate::process::Terminal;
use crate::staging::HostAccess;

/// What the supervisor's thread knows of one sandbox.
#[derive(Debug)]
pub(crate) struct SeccompSupervisor {
    init: Pid,
    abi: LandlockAbi,
    write_grants: Vec<PathBuf>,
    shared_memory: Mutex<SharedMemory>,
    pub(crate) network: Network,
}

impl SeccompSupervisor {
    pub(super) fn new(
        plan: &LandlockPlan,
        host_access: HostAccess,
        init: Pid,
        ruleset: OwnedFd,
    ) -> Result<Self> {
        let write_grants = host_access.write_grants().map(Path::to_owned).collect();
        let shared_memory = Mutex::new(SharedMemory::new(&host_access));
        let network = Network::new(
            host_access.sockets,
            plan.host_ports.clone(),
            plan.socket_access,
            ruleset,
        )?;
        Ok(Self { init, abi: plan.abi, write_grants, shared_memory, network })
    }

    /// Starts the thread that answers the calls which arrive at `listener`.
    pub(crate) fn start(self: &Arc<Self>, listener: OwnedFd) -> io::Result<()> {
        let this = Arc::clone(self);
        supervisor::spawn(listener, move |call| this.handle(call))
    }

    /// Lets the processes that join from now on open `terminal` by its name.
    pub(crate) fn allow_terminal(&self, terminal: &Terminal) -> Result<()> {
        let rights = self.abi.write_rights() & self.abi.file_rights();
        sys::landlock_allow(self.network.ruleset.as_fd(), terminal.device.as_fd(), rights.bits())
    }

    fn handle(self: &Arc<Self>, call: Notification) {
        self.network.release_unused_ports();
        match call.syscall {
            libc::SYS_connect => self.connect(call),
            libc::SYS_sendto | libc::SYS_sendmsg | libc::SYS_sendmmsg => self.send(call),
            _ => call.respond(self.response_to(&call)),
        }
    }

    fn send(self: &Arc<Self>, call: Notification) {
        let mut sending = match self.network.begin_send(&call) {
            Ok(Some(sending)) => sending,
            Ok(None) => return call.respond(Ok(Response::Continue)),
            Err(errno) => return call.respond(Err(errno)),
        };
        if let Some(response) = sending.start(&self.network, &call) {
            // The socket must be closed when the target closes it, and so before the target runs.
            drop(sending);
            return call.respond(response);
        }
        let this = Arc::clone(self);
        supervisor::respond_in_new_thread(call, move |call| sending.finish(&this.network, call));
    }

    fn connect(self: &Arc<Self>, call: Notification) {
        let socket = self.network.socket_of(&call);
        let this = Arc::clone(self);
        supervisor::respond_to_connect(call, socket, move |call, socket| {
            this.network.connect(call, &socket)
        });
    }

    /// Handles the calls that cannot block.
    fn response_to(&self, call: &Notification) -> Result<Response> {
        if let Some(request) = shared_memory::Request::of(call) {
            return supervisor::lock(&self.shared_memory).handle(call, request);
        }
        let is_writable = |file: &OwnedFd| self.is_writable(file);
        match call.syscall {
            libc::SYS_socketpair => call.return_socket_pair(unix_sockets::seqpacket_pair(call)?),
            libc::SYS_listen => self.network.listen(call, is_writable),
            libc::SYS_socket => self.network.create_socket(call),
            libc::SYS_bind => self.network.bind(call),
            libc::SYS_clone => Ok(self.network.note_shared_descriptors()),
            libc::SYS_ioctl => open_terminal_peer(call),
            syscall => match processes::target_argument(syscall) {
                Some(index) => processes::check_target(call, index, self.init),
                None => metadata::change(call, is_writable),
            },
        }
    }

    /// Whether the sandbox may change an open file. Nothing outside a grant can be moved or linked
    /// into one, so the file's path settles that.
    fn is_writable(&self, file: &OwnedFd) -> bool {
        let Ok(path) = procfs::current_path(file) else { return false };
        // The path of a pipe or a socket is not absolute.
        let is_anonymous =
            !path.is_absolute() || path.as_os_str().as_encoded_bytes().starts_with(b"/memfd:");
        is_anonymous || self.write_grants.iter().any(|grant| path.starts_with(grant))
    }
}

/// Handles `ioctl(controller, TIOCGPTPEER, flags)`, which opens the other side of a terminal that
/// the sandbox has created. No Landlock rule can name that device beforehand.
fn open_terminal_peer(call: &Notification) -> Result<Response> {
    let fdinfo = call.proc_path(format!("fdinfo/{}", call.int_arg(0)));
    let terminal_number = || procfs::numeric_field(&fdinfo, "tty-index:").or(Err(Errno::NOTTY));

    let number = terminal_number()?;
    let requested = OFlags::from_bits_retain(call.int_arg(2).cast_unsigned());
    let passed_on = requested & (OFlags::RWMODE | OFlags::NONBLOCK);
    let flags = passed_on | OFlags::NOCTTY | OFlags::CLOEXEC;
    let device = rustix::fs::open(format!("/dev/pts/{number}"), flags, Mode::empty())?;

    // The sandbox could have closed its terminal meanwhile, and one of the host's taken the number.
    // While we hold the device open the number is given to no other, so a second look settles it.
    if terminal_number()? != number {
        return Err(Errno::IO);
    }
    call.check_still_waiting()?;

    let closes_on_exec = requested.contains(OFlags::CLOEXEC);
    Ok(Response::Descriptor(NewDescriptor { source: device, closes_on_exec }))
}
