//! The session's end of the channel on which its shim takes requests.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use confine::Recipient;
use nix::sys::signal::Signal;
use records::{Code, Refusal};
use rustix::io::Errno;
use serde::Serialize;

use crate::channel::Channel;
use crate::protocol::{Reply, Request, Setup};

/// Makes requests of a shim, one at a time. Threads can share it.
#[derive(Debug, Clone)]
pub struct SandboxControl {
    channel: Arc<Mutex<Channel>>,
}

impl SandboxControl {
    /// Starts the command.
    pub fn start(&self) -> Result<(), Refusal> {
        self.request(&Request::Start, &[])?;
        tracing::debug!("started the command");
        Ok(())
    }

    /// Asks the command to exit.
    pub fn terminate(&self) {
        self.signal(Signal::SIGTERM, Recipient::Group);
    }

    /// Mounts again each file whose mount the host has undone by replacing it. Returns how often
    /// the mount on `path` has been restored since the launch.
    pub fn restore_mounts(&self, path: &Path) -> Result<u64, Refusal> {
        let channel = self.lock();
        send(&channel, &Request::RestoreMounts(path.into()), &[])?;
        // The count follows even a refusal, and must be read to keep the channel in step.
        let restored = receive_reply(&channel);
        let (count, _) = channel.receive().map_err(no_answer)?;
        restored?;
        Ok(count)
    }

    /// Listens on an address of the sandbox's network.
    pub fn listen_tcp(&self, address: SocketAddr) -> io::Result<TcpListener> {
        Ok(self.request_socket(&Request::ListenTcp(address))?.into())
    }

    /// Receives datagrams on an address of the sandbox's network.
    pub fn bind_udp(&self, address: SocketAddr) -> io::Result<UdpSocket> {
        Ok(self.request_socket(&Request::BindUdp(address))?.into())
    }

    /// A TCP socket of the sandbox's network, to connect to `address` there.
    pub fn tcp_socket(&self, address: SocketAddr) -> io::Result<TcpStream> {
        Ok(self.request_socket(&Request::TcpSocket(address))?.into())
    }

    /// Whether the client that one of those listeners has just accepted is in the sandbox.
    pub fn is_inside(&self, peer: SocketAddr) -> bool {
        self.request(&Request::CheckPeer(peer), &[]).is_ok()
    }

    /// Whether nothing but the sandbox can answer at this loopback address.
    pub fn is_own_address(&self, address: SocketAddr) -> bool {
        self.request(&Request::CheckOwnAddress(address), &[]).is_ok()
    }

    pub(crate) fn new(channel: Channel) -> Self {
        Self { channel: Arc::new(Mutex::new(channel)) }
    }

    /// Sends a message from before the sandbox is built, and waits for no reply.
    pub(crate) fn send_setup(
        &self,
        message: &Setup,
        fds: &[BorrowedFd<'_>],
    ) -> Result<(), Refusal> {
        send(&self.lock(), message, fds)
    }

    /// Waits for the reply to [`Setup::Build`], and returns the sandbox's terminal, if it has one.
    pub(crate) fn wait_until_built(&self) -> Result<Option<OwnedFd>, Refusal> {
        receive_reply(&self.lock())
    }

    pub(crate) fn signal(&self, signal: Signal, recipient: Recipient) {
        tracing::debug!(%signal, ?recipient, "sending a signal into the sandbox");
        self.notify(&Request::Signal(signal as i32, recipient), &[]);
    }

    /// For a request that fails only when the sandbox is gone, which its next state change will say.
    pub(crate) fn notify(&self, request: &Request, fds: &[BorrowedFd<'_>]) {
        if let Err(refusal) = self.request(request, fds) {
            tracing::debug!(cause = %refusal.cause(), "the shim did not carry out a request");
        }
    }

    fn request_socket(&self, request: &Request) -> io::Result<OwnedFd> {
        match self.request(request, &[]) {
            Ok(Some(socket)) => Ok(socket),
            // The kernel drops a descriptor that the receiver has no room for.
            Ok(None) => Err(Errno::MFILE.into()),
            Err(refusal) => Err(io::Error::other(refusal.cause())),
        }
    }

    fn request(
        &self,
        request: &Request,
        fds: &[BorrowedFd<'_>],
    ) -> Result<Option<OwnedFd>, Refusal> {
        let channel = self.lock();
        send(&channel, request, fds)?;
        receive_reply(&channel)
    }

    fn lock(&self) -> MutexGuard<'_, Channel> {
        self.channel.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn send(
    channel: &Channel,
    message: &impl Serialize,
    fds: &[BorrowedFd<'_>],
) -> Result<(), Refusal> {
    match channel.send(message, fds) {
        // A shim that has hung up may have said why first, which the next receive will show.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        sent => sent.map_err(no_answer),
    }
}

fn receive_reply(channel: &Channel) -> Result<Option<OwnedFd>, Refusal> {
    let (reply, mut fds) = channel.receive::<Reply>().map_err(no_answer)?;
    reply?;
    Ok(fds.pop())
}

/// The refusal for a shim that cannot be reached.
pub(crate) fn no_answer(error: io::Error) -> Refusal {
    let remedy = "Check that airlock and airlock-shim are from the same release, and try again.";
    Refusal::new(Code::ConfineUnavailable, format!("airlock-shim did not answer: {error}"), remedy)
}
