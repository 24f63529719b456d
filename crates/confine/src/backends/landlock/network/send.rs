//! Sends the sandbox's messages for it, because each can name a peer in memory.

use std::os::fd::{AsFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::OFlags;
use rustix::io::{Errno, Result};
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{SocketAddrAny, SocketAddrUnix};
use rustix::process::Signal;

use super::control_messages::ControlMessages;
use super::messages::{self, Message};
use super::socket_kind::SocketKind;
use super::{Network, addresses, udp};
use crate::SocketAddress;
use crate::linux::notification::{Notification, Response};
use crate::linux::supervisor::lock;
use crate::linux::{procfs, sys};

/// The kernel's `ERESTARTSYS`. After the signal's handler, the call is made again or fails with
/// `EINTR`, as the handler asked.
const RESTART: Errno = Errno::from_raw_os_error(512);
/// How much of a stream is copied at a time.
const CHUNK_SIZE: usize = 256 * 1024;
/// No socket takes a longer datagram, unless root has raised the kernel's limit a hundredfold.
const MAX_DATAGRAM_SIZE: usize = 32 * 1024 * 1024;
/// How long a blocked send waits before it checks that its target is still there.
const WAIT_STEP: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// A Unix datagram socket cannot be polled for room at a peer that it is not connected to.
const DATAGRAM_RETRY_DELAY: std::time::Duration = std::time::Duration::from_millis(1);

/// One call to `sendto`, `sendmsg` or `sendmmsg`, and how far it has got.
#[derive(Debug)]
pub(crate) struct Sending {
    socket: OwnedFd,
    kind: SocketKind,
    messages_sent: usize,
    /// Of the current message. Only a stream takes part of one.
    bytes_sent: usize,
}

impl Sending {
    pub(super) fn new(socket: OwnedFd, kind: SocketKind) -> Self {
        Self { socket, kind, messages_sent: 0, bytes_sent: 0 }
    }

    /// Sends what can be sent at once. Returns `None` if the call must wait, in [`finish`].
    ///
    /// [`finish`]: Self::finish
    pub(crate) fn start(
        &mut self,
        network: &Network,
        call: &Notification,
    ) -> Option<Result<Response>> {
        match self.send_all(network, call) {
            Err(Errno::AGAIN) if self.is_blocking(call) => None,
            result => Some(self.response(call, result)),
        }
    }

    /// Sends the rest. It blocks, so it needs a thread of its own.
    pub(crate) fn finish(&mut self, network: &Network, call: &Notification) -> Result<Response> {
        let started = std::time::Instant::now();
        let timeout = sockopt::socket_timeout(&self.socket, Timeout::Send)?;
        loop {
            let mut polled = [PollFd::new(&self.socket, PollFlags::OUT)];
            rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, Some(&WAIT_STEP)))?;
            if self.kind == SocketKind::UnixDatagram {
                std::thread::sleep(DATAGRAM_RETRY_DELAY);
            }
            // The kernel would end the call for a signal, but cannot while it is ours.
            let result = match self.send_all(network, call) {
                Err(Errno::AGAIN) if call.has_pending_signal()? => Err(RESTART),
                Err(Errno::AGAIN) if timeout.is_none_or(|limit| started.elapsed() < limit) => {
                    continue;
                }
                result => result,
            };
            return self.response(call, result);
        }
    }

    fn is_blocking(&self, call: &Notification) -> bool {
        let status = rustix::fs::fcntl_getfl(&self.socket);
        messages::flags(call) & libc::MSG_DONTWAIT == 0
            && status.is_ok_and(|status| !status.contains(OFlags::NONBLOCK))
    }

    /// As in the kernel, an error is reported only if nothing was sent.
    fn response(&self, call: &Notification, result: Result<()>) -> Result<Response> {
        let mut count = self.bytes_sent;
        if call.syscall == libc::SYS_sendmmsg {
            count = self.messages_sent;
            if result.is_err() && self.bytes_sent > 0 {
                messages::report_length(call, count, self.bytes_sent)?;
                count += 1;
            }
        }
        let Err(errno) = result else { return Ok(Response::Count(count)) };
        if count > 0 {
            return Ok(Response::Count(count));
        }
        let wants_signal = messages::flags(call) & libc::MSG_NOSIGNAL == 0;
        if errno == Errno::PIPE && self.kind.is_stream() && wants_signal {
            rustix::process::pidfd_send_signal(call.pidfd()?, Signal::PIPE)?;
        }
        Err(errno)
    }

    /// It never blocks.
    fn send_all(&mut self, network: &Network, call: &Notification) -> Result<()> {
        while self.messages_sent < messages::count(call) {
            let message = Message::read(call, self.messages_sent)?;
            if self.kind.is_stream() {
                self.send_on_stream(call, &message)?;
            } else {
                self.send_whole(network, call, &message)?;
                self.bytes_sent = message.length();
            }
            if call.syscall == libc::SYS_sendmmsg {
                messages::report_length(call, self.messages_sent, self.bytes_sent)?;
                self.bytes_sent = 0;
            }
            self.messages_sent += 1;
        }
        Ok(())
    }

    /// A stream has its peer already, so any address is left out.
    fn send_on_stream(&mut self, call: &Notification, message: &Message) -> Result<()> {
        loop {
            let control = if self.bytes_sent == 0 { &message.control[..] } else { &[] };
            let control = ControlMessages::translate(call, control)?;
            let data = message.read_data(call, self.bytes_sent, CHUNK_SIZE)?;
            self.bytes_sent += self.send(call, &[], &data, &control)?;
            if self.bytes_sent >= message.length() {
                return Ok(());
            }
        }
    }

    fn send_whole(&self, network: &Network, call: &Notification, message: &Message) -> Result<()> {
        if message.length() > MAX_DATAGRAM_SIZE {
            return Err(Errno::MSGSIZE);
        }
        let data = message.read_data(call, 0, MAX_DATAGRAM_SIZE)?;
        let control = ControlMessages::translate(call, &message.control)?;
        let send = |address: &[u8]| self.send(call, address, &data, &control).map(drop);
        if message.address.is_empty() || !self.kind.is_datagram() {
            return send(&message.address);
        }

        let send_to = |address: SocketAddrAny| send(sys::address_bytes(&address));
        match (self.kind, SocketAddress::parse(&message.address)?) {
            (SocketKind::IpDatagram, SocketAddress::Ip(requested)) => {
                let destination = addresses::loopback_destination(requested)?;
                // The lock is held until the datagram has gone, so that its port stays reserved.
                let mut ports = lock(&network.udp_ports);
                if udp::is_udp(&self.socket)? {
                    ports.bind_if_unbound(&self.socket)?;
                    if !ports.is_reserved(destination.port()) {
                        // In a network of its own, nothing would be at that port.
                        tracing::debug!(%destination, "dropped a datagram");
                        return Ok(());
                    }
                }
                send_to(addresses::in_family_of(requested, destination).into())
            }
            (SocketKind::UnixDatagram, SocketAddress::Abstract(name)) => {
                send_to(network.own_abstract_address(&self.socket, name)?.into())
            }
            (SocketKind::UnixDatagram, SocketAddress::Path(path)) => {
                let file = network.allowed_socket_file(call, &path)?;
                send_to(SocketAddrUnix::new(procfs::magic_link(&file))?.into())
            }
            _ => Err(Errno::AFNOSUPPORT),
        }
    }

    fn send(
        &self,
        call: &Notification,
        address: &[u8],
        data: &[u8],
        control: &ControlMessages,
    ) -> Result<usize> {
        // With the first, the kernel would read our memory after the call. With the second, it would
        // send a datagram later, when its port may have become the host's.
        let mut flags = messages::flags(call) & !libc::MSG_ZEROCOPY;
        if self.kind.is_datagram() {
            flags &= !libc::MSG_MORE;
        }
        flags |= libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
        let message = sys::OutgoingMessage { address, data, control: &control.bytes };
        sys::send_message(self.socket.as_fd(), &message, flags)
    }
}
