//! Batches an HTTP/2 connection's writes. hyper writes and flushes one frame at a time, which would
//! cost a system call for each.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

const MAX_BATCH: usize = 128 << 10;

/// A stream that ignores `flush`. What is written goes out when the batch is full, or at the next
/// read. So it suits only a task that reads each time that it is polled, as an HTTP/2 connection does.
pub(super) struct BatchedWriter<S> {
    inner: S,
    batch: Vec<u8>,
    /// How much of the batch has been written to `inner`.
    sent: usize,
    needs_flush: bool,
}

impl<S: AsyncWrite + Unpin> BatchedWriter<S> {
    pub(super) fn new(inner: S) -> Self {
        Self { inner, batch: Vec::new(), sent: 0, needs_flush: false }
    }

    /// Writes out the whole batch, and flushes it.
    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let Some(rest) = self.batch.get(self.sent..)
            && !rest.is_empty()
        {
            match ready!(Pin::new(&mut self.inner).poll_write(cx, rest))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                length => self.sent += length,
            }
        }
        self.batch.clear();
        self.sent = 0;
        if self.needs_flush {
            ready!(Pin::new(&mut self.inner).poll_flush(cx))?;
            self.needs_flush = false;
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for BatchedWriter<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // If the batch cannot all be sent yet, the read must still go ahead.
        if let Poll::Ready(Err(error)) = self.poll_send(cx) {
            return Poll::Ready(Err(error));
        }
        Pin::new(&mut self.inner).poll_read(cx, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for BatchedWriter<S> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[io::IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if self.batch.len() >= MAX_BATCH {
            ready!(self.poll_send(cx))?;
        }
        let before = self.batch.len();
        if before == 0 {
            // Have the task polled once more, so that its read sends this batch.
            cx.waker().wake_by_ref();
        }
        for slice in slices {
            self.batch.extend_from_slice(slice);
        }
        self.needs_flush = true;
        Poll::Ready(Ok(self.batch.len() - before))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(cx))?;
        Pin::new(&mut self.inner).poll_shutdown(cx)
    }
}
