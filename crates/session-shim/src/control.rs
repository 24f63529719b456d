//! The session's end of the channel on which its shim takes requests.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use confine::{JoinId, Policy, Recipient, Terminal};
use nix::sys::signal::Signal;
use records::{Code, Refusal};
use rustix::io::Errno;
use serde::Serialize;

use crate::after_kill::{AfterKill, KillWatch};
use crate::channel::Channel;
use crate::protocol::{Reply, Request, Setup};

/// Makes requests of a shim, one at a time. Threads can share it.
#[derive(Debug, Clone)]
pub struct SandboxControl {
    channel: Arc<Mutex<Channel>>,
    /// The shim waits for each of these to be disarmed before it exits.
    kill_watches: Arc<Mutex<Vec<KillWatch>>>,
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

    /// Asks the command to exit, even if it is stopped.
    pub fn terminate_and_continue(&self) {
        self.terminate();
        self.signal(Signal::SIGCONT, Recipient::Group);
    }

    /// Tells the command that its terminal is gone, which ends a shell.
    pub fn hang_up(&self) {
        self.signal(Signal::SIGHUP, Recipient::Group);
    }

    /// Kills every process inside.
    pub fn kill(&self) {
        self.notify(&Request::Kill, &[]);
    }

    /// Adds the one grant that `rules` has. See [`confine::Child::widen`].
    pub fn widen(&self, rules: Policy) -> Result<(), Refusal> {
        self.request(&Request::Widen(Box::new(rules)), &[])?;
        Ok(())
    }

    /// Refuses a grant that [`widen`](Self::widen) would, and changes nothing.
    pub fn check_widening(&self, rules: Policy) -> Result<(), Refusal> {
        self.request(&Request::CheckWidening(Box::new(rules)), &[])?;
        Ok(())
    }

    /// Like [`Shim::run_if_killed`](crate::Shim::run_if_killed), for a sandbox that is running.
    pub fn also_run_if_killed(
        &self,
        command: AfterKill,
        directory: BorrowedFd<'_>,
        time_of_death: OwnedFd,
    ) -> Result<(), Refusal> {
        self.watch_for_kill(|pipe| {
            let fds = [pipe, directory, time_of_death.as_fd()];
            self.request(&Request::RunIfKilled(command), &fds).map(drop)
        })?;
        Ok(())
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
        Self { channel: Arc::new(Mutex::new(channel)), kill_watches: Arc::default() }
    }

    /// Opens the pipe for one command that runs after a kill, and has `send` give it to the shim.
    pub(crate) fn watch_for_kill(
        &self,
        send: impl FnOnce(BorrowedFd<'_>) -> Result<(), Refusal>,
    ) -> Result<KillWatch, Refusal> {
        let (reader, writer) = io::pipe().map_err(Refusal::io("open a pipe"))?;
        let mut watches = self.kill_watches.lock().unwrap_or_else(PoisonError::into_inner);
        send(reader.as_fd())?;
        let watch = KillWatch::new(writer);
        watches.push(watch.clone());
        Ok(watch)
    }

    /// Tells the shim that the session is ending in order.
    pub(crate) fn disarm_kill_watches(&self) {
        for watch in self.kill_watches.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
            watch.disarm();
        }
    }

    /// A new terminal of the sandbox's.
    pub(crate) fn open_terminal(&self) -> Result<Terminal, Refusal> {
        let channel = self.lock();
        send(&channel, &Request::OpenTerminal, &[])?;
        let [device, controller] = <[OwnedFd; 2]>::try_from(receive_all(&channel)?)
            .map_err(|_| Refusal::io("open a terminal")(Errno::MFILE))?;
        Ok(Terminal { controller, device })
    }

    /// Starts the joining process. Its exit is reported on `changes`.
    pub(crate) fn join(&self, stdin: OwnedFd, changes: OwnedFd) -> Result<JoinId, Refusal> {
        let channel = self.lock();
        send(&channel, &Request::Join, &[stdin.as_fd(), changes.as_fd()])?;
        receive_reply(&channel)?;
        let (id, _) = channel.receive().map_err(no_answer)?;
        Ok(id)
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
    Ok(receive_all(channel)?.pop())
}

/// Receives a reply, and returns the descriptors that came with it.
fn receive_all(channel: &Channel) -> Result<Vec<OwnedFd>, Refusal> {
    let (reply, fds) = channel.receive::<Reply>().map_err(no_answer)?;
    reply?;
    Ok(fds)
}

/// The refusal for a shim that cannot be reached.
pub(crate) fn no_answer(error: io::Error) -> Refusal {
    let remedy = "Check that airlock and airlock-shim are from the same release, and try again.";
    Refusal::new(Code::ConfineUnavailable, format!("airlock-shim did not answer: {error}"), remedy)
}
