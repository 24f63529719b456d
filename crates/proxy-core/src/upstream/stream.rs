//! A connection to a server or an upstream proxy, with or without TLS.

use std::error::Error;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use hyper_util::client::legacy::connect::{Connected, Connection};
use tokio::io::{AsyncRead, AsyncWrite, BufReader, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;

use crate::client::Stream;
use crate::tls::ALPN_HTTP2;

const TLS_READ_BUFFER_SIZE: usize = 128 << 10;

pub(crate) enum Upstream {
    Tcp(TcpStream),
    /// TLS may run over TCP, or inside the TLS of an upstream proxy.
    Tls(Box<TlsStream<BufReader<Upstream>>>),
}

impl Upstream {
    /// Adds a buffer for TLS to read from. rustls by itself would ask the kernel for a few
    /// kilobytes at a time.
    pub(super) fn buffered(self) -> BufReader<Self> {
        BufReader::with_capacity(TLS_READ_BUFFER_SIZE, self)
    }

    fn inner(self: Pin<&mut Self>) -> Pin<&mut dyn Stream> {
        Pin::new(match self.get_mut() {
            Self::Tcp(tcp) => tcp as &mut dyn Stream,
            Self::Tls(tls) => &mut **tls,
        })
    }
}

/// Tells hyper's pool which version of HTTP the server agreed to.
impl Connection for Upstream {
    fn connected(&self) -> Connected {
        let Self::Tls(tls) = self else { return Connected::new() };
        let (_, session) = tls.get_ref();
        if session.alpn_protocol() == Some(ALPN_HTTP2) {
            Connected::new().negotiated_h2()
        } else {
            Connected::new()
        }
    }
}

/// The innermost source of `error`. hyper's pool wraps the error of a connection in several of its own.
pub(crate) fn root_cause<'a>(mut error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    while let Some(source) = error.source() {
        error = source;
    }
    error
}

impl AsyncRead for Upstream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut filled = buffer.filled().len();
        ready!(self.as_mut().inner().poll_read(cx, buffer))?;

        // rustls returns one record at a time, and each piece costs a whole trip through the proxy.
        // So keep reading for as long as that adds anything without waiting.
        while matches!(*self, Self::Tls(_))
            && buffer.remaining() > 0
            && buffer.filled().len() > filled
        {
            filled = buffer.filled().len();
            // What has been read must be returned first. An error comes again at the next read.
            let Poll::Ready(Ok(())) = self.as_mut().inner().poll_read(cx, buffer) else { break };
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Upstream {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.inner().poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.inner().poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.inner().poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.inner().poll_shutdown(cx)
    }
}
