//! The caller's handle to a running sandbox.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use rustix::net::{AddressFamily, SocketType};

use crate::backends::BackendState;
use crate::process::InitProcess;
use crate::process::descriptors::duplicate;
use crate::staging::StagedFiles;
use crate::{Error, Event, JoinId, Leftover, Policy, Recipient, Terminal};

/// A sandbox and its command. Dropping it kills every process inside.
///
/// Its descriptor becomes readable when [`next_event`](Self::next_event) has something to return.
#[derive(Debug)]
pub struct Child {
    /// This is the first field so that the sandbox has ended before the others are dropped.
    init: InitProcess,
    backend: BackendState,
    /// The sandbox's own files, if the backend has no mounts.
    staged: Option<StagedFiles>,
}

impl Child {
    pub(crate) fn new(
        init: InitProcess,
        backend: BackendState,
        staged: Option<StagedFiles>,
    ) -> Self {
        Self { init, backend, staged }
    }

    /// Starts the command of a [prepared](crate::Plan::prepare) sandbox. Call it once.
    pub fn start(&mut self) -> Result<(), Error> {
        let _span = tracing::debug_span!("start").entered();
        // The host may have replaced a hidden or protected file since the sandbox was built.
        self.restore_covers(false)?;
        let seccomp_listener = self.init.start_command()?;
        if let Err(cause) = self.backend.start_supervisor(seccomp_listener) {
            // The command is running, and nothing would answer its supervised calls.
            self.init.kill_and_wait();
            return Err(Error::step("start the seccomp supervisor")(cause));
        }
        Ok(())
    }

    /// Adds a grant while the sandbox runs, if its policy [allows that](Policy::allow_widening).
    ///
    /// `rules` has one call of [`read`](Policy::read) or [`write`](Policy::write), and any rules that
    /// are to hold inside that grant. What the sandbox's policy hides or protects stays so. Call
    /// [`covered`](Self::covered) again afterwards.
    pub fn widen(&mut self, rules: &Policy) -> Result<(), Error> {
        #[cfg(target_os = "linux")]
        if let BackendState::Namespaces(state) = &mut self.backend {
            return state.widen(&self.init, rules);
        }
        self.check_widening(rules)
    }

    /// Fails as [`widen`](Self::widen) would for a grant that cannot be made, and changes nothing.
    #[cfg_attr(target_os = "macos", expect(unused_variables))]
    pub fn check_widening(&self, rules: &Policy) -> Result<(), Error> {
        #[cfg(target_os = "linux")]
        if let BackendState::Namespaces(state) = &self.backend {
            return state.plan_widening(rules).map(drop);
        }
        Err(Error::Unchangeable { backend: self.backend.backend(), what: "add a path to" })
    }

    /// Starts the command's [joining program](crate::Command::allow_joining), under the same limits
    /// as the command, and in a session of its own. Its output and errors lead nowhere.
    /// [`Event::Left`] reports its exit. It is for Linux alone.
    pub fn join(&mut self, stdin: OwnedFd) -> Result<JoinId, Error> {
        self.check_joinable()?;
        let (id, seccomp_listener) = self.init.join(stdin)?;
        if let Err(cause) = self.backend.start_supervisor(seccomp_listener) {
            self.signal_joined(id, libc::SIGKILL, Recipient::Group)?;
            return Err(Error::step("start the seccomp supervisor")(cause));
        }
        Ok(id)
    }

    /// Opens a terminal for a process that is about to [join](Self::join).
    pub fn open_terminal(&mut self) -> Result<Terminal, Error> {
        self.check_joinable()?;
        let terminal = self.init.open_terminal().map_err(Error::step("open a terminal"))?;
        #[cfg(target_os = "linux")]
        if let BackendState::Landlock(supervisor) = &self.backend {
            supervisor.allow_terminal(&terminal).map_err(Error::step("allow a terminal"))?;
        }
        Ok(terminal)
    }

    /// Like [`signal`](Self::signal), for a process that has [joined](Self::join).
    pub fn signal_joined(
        &mut self,
        id: JoinId,
        signal: i32,
        recipient: Recipient,
    ) -> Result<(), Error> {
        self.init.signal_joined(id, signal, recipient)
    }

    /// Seatbelt knows a sandbox's processes by their session, and names its one terminal.
    fn check_joinable(&self) -> Result<(), Error> {
        if cfg!(target_os = "linux") {
            return Ok(());
        }
        Err(Error::Unchangeable { backend: self.backend.backend(), what: "add a process to" })
    }

    /// Where the command finds what the policy puts at `path`. With mounts, that is `path` itself.
    /// Without, temporary directories, substitutes and generated files are elsewhere.
    pub fn locate(&self, path: &Path) -> PathBuf {
        match &self.staged {
            Some(staged) => staged.locate(path),
            None => path.to_owned(),
        }
    }

    /// Waits until the command has exited and every other process inside has ended.
    pub fn wait(&mut self) -> Result<ExitStatus, Error> {
        loop {
            match self.next_event()? {
                Event::Exited(status) => return Ok(status),
                Event::Outlived => self.end_leftovers()?,
                Event::Stopped(_) | Event::Left(..) => {}
            }
        }
    }

    /// Waits until the command stops or exits.
    pub fn next_event(&mut self) -> Result<Event, Error> {
        self.init.next_event()
    }

    /// The processes that still run after [`Event::Outlived`]. Each comes after its parent.
    pub fn leftovers(&self) -> Vec<Leftover> {
        #[cfg(target_os = "linux")]
        return crate::leftovers::beneath(self.init.pid());
        #[cfg(not(target_os = "linux"))]
        Vec::new()
    }

    /// Kills those processes. [`Event::Exited`] follows, with the command's own status.
    pub fn end_leftovers(&mut self) -> Result<(), Error> {
        self.init.end_leftovers()
    }

    /// Kills every process inside. The command's status is then death by `SIGKILL`.
    pub fn kill(&mut self) -> Result<(), Error> {
        self.init.kill()
    }

    /// Sends the signal with this number. It does nothing once the command has exited.
    pub fn signal(&mut self, signal: i32, recipient: Recipient) -> Result<(), Error> {
        self.init.signal_command(signal, recipient)
    }

    /// The sandbox's table of mounts, if it has any.
    ///
    /// A path inside a grant is hidden or protected by a mount over it, which the kernel removes
    /// when the host replaces the file. The table then signals `POLLPRI`, and the caller should call
    /// [`restore_covers`](Self::restore_covers).
    pub fn mount_table(&mut self) -> Result<Option<OwnedFd>, Error> {
        match &mut self.backend {
            #[cfg(target_os = "linux")]
            BackendState::Namespaces(state) => state.overmounts.watch(&self.init).map(Some),
            _ => Ok(None),
        }
    }

    /// The host's paths, inside grants, that have a mount over them.
    pub fn covered(&self) -> Vec<PathBuf> {
        match &self.backend {
            #[cfg(target_os = "linux")]
            BackendState::Namespaces(state) => state.overmounts.paths(),
            _ => Vec::new(),
        }
    }

    /// Mounts over hidden and protected paths again, where the host has replaced them. Call it when
    /// the [mount table](Self::mount_table) signals, and when one of the
    /// [paths with a mount over them](Self::covered) may have been created again.
    ///
    /// Unless `has_table_signalled` is true, it acts only if the host has put something new at one
    /// of those paths since the last call.
    #[cfg_attr(target_os = "macos", expect(unused_variables))]
    #[expect(clippy::fn_params_excessive_bools, reason = "other programs rely on this signature")]
    pub fn restore_covers(&mut self, has_table_signalled: bool) -> Result<(), Error> {
        #[cfg(target_os = "linux")]
        if let BackendState::Namespaces(state) = &mut self.backend {
            // Asked in either case, because it also records what is at each path now.
            let is_any_replaced = state.overmounts.check_for_replacements();
            if is_any_replaced || has_table_signalled {
                return state.overmounts.restore(&self.init);
            }
        }
        Ok(())
    }

    /// How often the mount over `path` has been put back, up to the last call of
    /// [`restore_covers`](Self::restore_covers).
    #[cfg_attr(target_os = "macos", expect(unused_variables))]
    pub fn times_restored(&self, path: &Path) -> u64 {
        match &self.backend {
            #[cfg(target_os = "linux")]
            BackendState::Namespaces(state) => state.overmounts.times_restored(path),
            _ => 0,
        }
    }

    /// Takes the controlling side of the terminal that [`Stdio::Terminal`](crate::Stdio) asked for.
    pub fn take_terminal(&mut self) -> Option<OwnedFd> {
        self.init.take_terminal()
    }

    /// Makes the command the foreground job of its terminal. It does not continue a stopped one.
    pub fn bring_to_foreground(&mut self) -> Result<(), Error> {
        self.init.bring_to_foreground()
    }

    /// Listens on an address of the sandbox's own network. The sandbox cannot reach the listener
    /// itself, only connect to it.
    ///
    /// With the `landlock` backend the listener is really on the host's loopback, so check each
    /// client with [`is_inside`](Self::is_inside). There, a listener at `127.0.0.1:53` answers for
    /// that port of any address. Seatbelt does not support this method: use
    /// [`Policy::host_port`](crate::Policy::host_port).
    pub fn listen_tcp(&mut self, address: SocketAddr) -> io::Result<TcpListener> {
        #[cfg(target_os = "linux")]
        if let BackendState::Landlock(supervisor) = &self.backend {
            return supervisor.network.listen_for_caller(address);
        }
        let socket = self.socket_in_namespace(address, SocketType::STREAM)?;
        rustix::net::sockopt::set_socket_reuseaddr(&socket, true)?;
        rustix::net::bind(&socket, &address)?;
        rustix::net::listen(&socket, libc::SOMAXCONN)?;
        Ok(socket.into())
    }

    /// Whether the client that a listener from [`listen_tcp`](Self::listen_tcp) has just accepted
    /// from `peer` is in the sandbox. Ask once for each connection.
    #[cfg_attr(target_os = "macos", expect(unused_variables))]
    pub fn is_inside(&self, peer: SocketAddr) -> bool {
        match &self.backend {
            // Nothing else can reach a listener in the sandbox's network namespace.
            #[cfg(target_os = "linux")]
            BackendState::Namespaces(_) => true,
            #[cfg(target_os = "linux")]
            BackendState::Landlock(supervisor) => supervisor.network.claim_connection(peer),
            #[cfg(target_os = "macos")]
            BackendState::Seatbelt => false,
        }
    }

    /// Whether a connection from a [`tcp_socket`](Self::tcp_socket) to this loopback `address` can
    /// reach nothing but the sandbox itself.
    #[cfg_attr(target_os = "macos", expect(unused_variables))]
    pub fn is_own_address(&self, address: SocketAddr) -> bool {
        match &self.backend {
            #[cfg(target_os = "linux")]
            BackendState::Namespaces(_) => true,
            #[cfg(target_os = "linux")]
            BackendState::Landlock(supervisor) => supervisor.network.sandbox_listens_at(address),
            #[cfg(target_os = "macos")]
            BackendState::Seatbelt => false,
        }
    }

    /// A TCP socket of the sandbox's network, to connect to `address` there.
    pub fn tcp_socket(&mut self, address: SocketAddr) -> io::Result<TcpStream> {
        if self.has_network_namespace() {
            return self.socket_in_namespace(address, SocketType::STREAM).map(Into::into);
        }
        let family = if address.is_ipv6() { AddressFamily::INET6 } else { AddressFamily::INET };
        let socket = rustix::net::socket(family, SocketType::STREAM, None)?;
        // macOS has no flag to create a socket that closes on exec, but a duplicate does.
        Ok(duplicate(socket)?.into())
    }

    /// Receives datagrams on an address of the sandbox's own network. It needs namespaces.
    pub fn bind_udp(&mut self, address: SocketAddr) -> io::Result<UdpSocket> {
        let socket = self.socket_in_namespace(address, SocketType::DGRAM)?;
        rustix::net::bind(&socket, &address)?;
        Ok(socket.into())
    }

    fn has_network_namespace(&self) -> bool {
        match self.backend {
            #[cfg(target_os = "linux")]
            BackendState::Namespaces(_) => true,
            _ => false,
        }
    }

    /// Has init create a socket. A socket stays in the network namespace in which it was created,
    /// whichever process holds it.
    fn socket_in_namespace(&self, address: SocketAddr, kind: SocketType) -> io::Result<OwnedFd> {
        if !self.has_network_namespace() {
            return Err(io::ErrorKind::Unsupported.into());
        }
        Ok(self.init.create_socket(address, kind)?)
    }
}

impl AsFd for Child {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.init.events()
    }
}
