//! The handle to a running sandbox.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use rustix::net::{AddressFamily, SocketType};

use crate::Error;
use crate::process::Process;
use crate::stage::{Built, Stage};
#[cfg(target_os = "linux")]
use crate::{landlocked::Attendant, namespaces};

/// A sandbox and its command. Dropping it kills every process inside.
///
/// Its descriptor becomes readable when [`next_event`](Self::next_event) has something to return.
#[derive(Debug)]
pub struct Child {
    /// First, so that it has ended before the rest is dropped.
    process: Process,
    parts: Parts,
    stage: Option<(Stage, Built)>,
}

/// What one backend keeps for a sandbox.
#[derive(Debug)]
pub(crate) enum Parts {
    #[cfg(target_os = "linux")]
    Namespaces(namespaces::Covers, Option<std::sync::Arc<namespaces::Guard>>),
    #[cfg(target_os = "linux")]
    Landlock(std::sync::Arc<Attendant>),
    #[cfg(target_os = "macos")]
    Seatbelt,
}

impl Child {
    pub(crate) fn new(process: Process, parts: Parts, stage: Option<(Stage, Built)>) -> Self {
        Self { process, parts, stage }
    }

    /// Starts the command of a [prepared](crate::Plan::prepare) sandbox, once.
    pub fn start(&mut self) -> Result<(), Error> {
        let listener = self.process.start()?.ok_or(io::ErrorKind::NotFound.into());
        let started: io::Result<()> = match (&self.parts, listener) {
            #[cfg(target_os = "linux")]
            (Parts::Landlock(attendant), listener) => listener.and_then(|it| attendant.start(it)),
            #[cfg(target_os = "linux")]
            (Parts::Namespaces(_, Some(guard)), listener) => {
                listener.and_then(|it| guard.start(it))
            }
            (_, io::Result::Ok(_) | Err(_)) => Ok(()),
        };
        started.inspect_err(|_| self.process.end()).map_err(Error::step("start the attendant"))
    }

    /// Where the command finds what the policy puts at `path`. With mounts, that is `path` itself.
    /// Without, temporary directories, substitutes and generated files are elsewhere.
    pub fn locate(&self, path: &Path) -> PathBuf {
        self.stage.as_ref().map_or(path.into(), |(stage, built)| stage.locate(&built.root, path))
    }

    /// Waits until the command has exited and every other process inside has ended.
    pub fn wait(&mut self) -> Result<ExitStatus, Error> {
        loop {
            if let Event::Exited(status) = self.next_event()? {
                return Ok(status);
            }
        }
    }

    /// Waits until the command stops or exits.
    pub fn next_event(&mut self) -> Result<Event, Error> {
        self.process.next_event()
    }

    /// Kills every process inside. The command's status is then death by `SIGKILL`.
    pub fn kill(&mut self) -> Result<(), Error> {
        self.process.kill()
    }

    /// Sends the signal with this number. It does nothing once the command has exited.
    pub fn signal(&mut self, signal: i32, recipient: Recipient) -> Result<(), Error> {
        self.process.signal(signal, recipient)
    }

    /// The sandbox's table of mounts, if it has any. It signals `POLLPRI` when the host's replacing
    /// of a hidden or protected file has taken its cover away.
    pub fn mount_table(&mut self) -> Result<Option<OwnedFd>, Error> {
        match &mut self.parts {
            #[cfg(target_os = "linux")]
            Parts::Namespaces(covers, _) => {
                namespaces::mount_table(&self.process, covers).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// The host's paths that mounts cover, inside grants.
    pub fn covered(&self) -> Vec<std::path::PathBuf> {
        match &self.parts {
            #[cfg(target_os = "linux")]
            Parts::Namespaces(covers, _) => covers.paths(),
            _ => Vec::new(),
        }
    }

    /// Covers hidden and protected paths again, where the host has replaced them. Call it when the
    /// [table](Self::mount_table) has `signalled`, and when one that is [covered](Self::covered) may
    /// have been made anew.
    pub fn restore_covers(&mut self, signalled: bool) -> Result<(), Error> {
        match (&mut self.parts, signalled) {
            #[cfg(target_os = "linux")]
            (Parts::Namespaces(covers, _), _) => {
                namespaces::restore_covers(&self.process, covers, signalled)
            }
            _ => Ok(()),
        }
    }

    /// How often the cover on `path` has been put back, up to the last call of
    /// [`restore_covers`](Self::restore_covers).
    pub fn times_restored(&self, path: &Path) -> u64 {
        match (&self.parts, path) {
            #[cfg(target_os = "linux")]
            (Parts::Namespaces(covers, _), _) => covers.times_restored(path),
            _ => 0,
        }
    }

    /// Takes the controlling side of the terminal that [`Stdio::Terminal`](crate::Stdio) asked for.
    pub fn take_terminal(&mut self) -> Option<OwnedFd> {
        self.process.terminal.take()
    }

    /// Makes the command the foreground job of its terminal. It does not continue a stopped one.
    pub fn bring_to_foreground(&mut self) -> Result<(), Error> {
        self.process.bring_to_foreground()
    }

    /// Listens on an address of the sandbox's own network. The sandbox cannot reach the listener
    /// itself, only connect to it.
    ///
    /// With the `landlock` backend it is really on the host's loopback, so check each client with
    /// [`is_inside`](Self::is_inside); and one at `127.0.0.1:53` answers for that port of any address.
    /// Seatbelt does not support it: use [`Policy::host_port`](crate::Policy::host_port).
    pub fn listen_tcp(&mut self, address: SocketAddr) -> io::Result<TcpListener> {
        #[cfg(target_os = "linux")]
        if let Parts::Landlock(attendant) = &self.parts {
            return attendant.network.serve(address);
        }
        let socket = self.own_socket(address, SocketType::STREAM)?;
        rustix::net::sockopt::set_socket_reuseaddr(&socket, true)?;
        rustix::net::bind(&socket, &address)?;
        rustix::net::listen(&socket, libc::SOMAXCONN)?;
        Ok(socket.into())
    }

    /// Whether the client that such a listener has just accepted from `peer` is in the sandbox.
    /// Ask once for each.
    pub fn is_inside(&self, peer: SocketAddr) -> bool {
        match (&self.parts, peer) {
            #[cfg(target_os = "linux")]
            (Parts::Landlock(attendant), _) => attendant.network.vouch_for(peer),
            _ => self.stage.is_none(),
        }
    }

    /// A TCP socket of the sandbox's network, to connect to `address` there.
    pub fn tcp_socket(&mut self, address: SocketAddr) -> io::Result<TcpStream> {
        if self.stage.is_none() {
            return self.own_socket(address, SocketType::STREAM).map(Into::into);
        }
        let family = if address.is_ipv6() { AddressFamily::INET6 } else { AddressFamily::INET };
        let socket = rustix::net::socket(family, SocketType::STREAM, None)?;
        Ok(rustix::io::fcntl_dupfd_cloexec(socket, 3)?.into())
    }

    /// Receives datagrams on an address of the sandbox's own network. It needs namespaces.
    pub fn bind_udp(&mut self, address: SocketAddr) -> io::Result<UdpSocket> {
        let socket = self.own_socket(address, SocketType::DGRAM)?;
        rustix::net::bind(&socket, &address)?;
        Ok(socket.into())
    }

    fn own_socket(&self, address: SocketAddr, kind: SocketType) -> io::Result<OwnedFd> {
        match (&self.parts, address, kind) {
            #[cfg(target_os = "linux")]
            (Parts::Namespaces(..), ..) => namespaces::socket(&self.process, address, kind),
            _ => Err(io::ErrorKind::Unsupported.into()),
        }
    }
}

impl AsFd for Child {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.process.events()
    }
}

/// A change in the command's state.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The signal with this number stopped the command.
    Stopped(i32),
    /// The command has exited, and no process is left inside.
    Exited(ExitStatus),
}

/// Who receives a signal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Recipient {
    /// The command alone.
    Command,
    /// The command's process group, as when a terminal sends the signal.
    Group,
}
