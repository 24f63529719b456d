//! A connection from a client. It counts against the limit for as long as it lives, and it cannot
//! stay idle for ever.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, Sleep};
use tracing::{debug, trace};

/// A connection is closed once a whole period passes with no byte in either direction. So it may
/// have been idle for up to two periods by then.
pub(crate) const IDLE_PERIOD: Duration = Duration::from_secs(3600);

const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);

/// Any connection that a task can own.
pub(crate) trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for S {}

pub(crate) struct Client {
    pub(crate) tcp: TcpStream,
    /// Bytes that were read and then put back. The next reads return these first.
    pub(crate) unread: Bytes,
    /// Fires at the end of each idle period.
    idle_timer: Pin<Box<Sleep>>,
    /// Whether any read or write has completed in this period.
    was_active: bool,
    /// This connection's share of the limit on connections, if there is a limit.
    _permit: Option<OwnedSemaphorePermit>,
}

/// Waits for the next client.
///
/// Accepting fails when the process is out of descriptors. The client then stays queued in the
/// kernel, so this tries again until some are free.
pub(crate) async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) => debug!(%error, "could not accept a connection"),
        }
        tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
    }
}

/// Runs the copying for an upgraded connection in a task of its own. No HTTP response can report an
/// error any more, so that is only logged.
pub(crate) fn spawn_relay(relay: impl Future<Output = io::Result<()>> + Send + 'static) {
    tokio::spawn(async move {
        if let Err(error) = relay.await {
            debug!(%error, "an upgraded connection ended with an error");
        }
    });
}

impl Client {
    pub(crate) fn new(tcp: TcpStream, permit: Option<OwnedSemaphorePermit>) -> Self {
        if let Err(error) = tcp.set_nodelay(true) {
            trace!(%error, "could not set TCP_NODELAY on a client's socket");
        }
        let idle_timer = Box::pin(tokio::time::sleep(IDLE_PERIOD));
        Self { tcp, unread: Bytes::new(), idle_timer, was_active: false, _permit: permit }
    }

    /// Makes `bytes` the next to be read.
    pub(crate) fn put_back(&mut self, mut bytes: Vec<u8>) {
        bytes.extend_from_slice(&self.unread);
        self.unread = bytes.into();
    }

    /// Passes on the result of a read or a write. If that has to wait, and the connection has been
    /// idle for a whole period, it becomes an error.
    fn fail_if_idle<T>(
        &mut self,
        cx: &mut Context<'_>,
        poll: Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if poll.is_ready() {
            self.was_active = true;
            return poll;
        }
        // After a reset, the timer must be polled again so that it wakes this task.
        while self.idle_timer.as_mut().poll(cx).is_ready() {
            if !self.was_active {
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
            self.was_active = false;
            self.idle_timer.as_mut().reset(Instant::now() + IDLE_PERIOD);
        }
        Poll::Pending
    }
}

impl AsyncRead for Client {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.unread.has_remaining() {
            let length = self.unread.len().min(buffer.remaining());
            buffer.put_slice(&self.unread.split_to(length));
            return Poll::Ready(Ok(()));
        }
        let poll = Pin::new(&mut self.tcp).poll_read(cx, buffer);
        self.fail_if_idle(cx, poll)
    }
}

impl AsyncWrite for Client {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.tcp).poll_write_vectored(cx, slices);
        self.fail_if_idle(cx, poll)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_shutdown(cx)
    }
}
