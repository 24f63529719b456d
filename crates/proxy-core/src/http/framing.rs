//! Notices a request that has both `Content-Length` and `Transfer-Encoding`.
//!
//! Servers disagree about where such a request ends, so it can smuggle a second one past a route's
//! rules. hyper settles the conflict silently, so it can only be seen in the bytes on their way in.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use hyper::HeaderMap;
use hyper::header::TRANSFER_ENCODING;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::client::Stream;

const CONTENT_LENGTH_LINE: &[u8] = b"content-length:";
const TRANSFER_ENCODING_LINE: &[u8] = b"transfer-encoding:";

/// How much of each line is kept. It is enough for the longer of those two.
const MAX_LINE_START: usize = TRANSFER_ENCODING_LINE.len();

/// Whether one connection has ever sent both headers in one block of lines. Clones share the answer.
#[derive(Debug, Clone, Default)]
pub struct FramingConflict(Arc<AtomicBool>);

impl FramingConflict {
    /// Whether servers could disagree about where the request with these headers ends.
    pub fn is_ambiguous(&self, headers: &HeaderMap) -> bool {
        let mut codings = headers.get_all(TRANSFER_ENCODING).iter();
        let Some(first) = codings.next() else {
            return false;
        };
        let is_only_chunked =
            first.as_bytes().eq_ignore_ascii_case(b"chunked") && codings.next().is_none();
        !is_only_chunked || self.0.load(Ordering::Relaxed)
    }
}

/// Looks for the two headers in a connection's input. It does not parse HTTP, so it reads bodies too.
#[derive(Debug)]
pub struct FramingScanner {
    conflict: FramingConflict,
    /// The start of the current line.
    line: Vec<u8>,
    /// Whether each header has come since the last blank line.
    saw_content_length: bool,
    saw_transfer_encoding: bool,
}

impl FramingScanner {
    /// A scanner that reports what it finds to `conflict`.
    pub fn new(conflict: FramingConflict) -> Self {
        Self { conflict, line: Vec::new(), saw_content_length: false, saw_transfer_encoding: false }
    }

    /// Takes the next bytes of the input.
    pub fn scan(&mut self, mut bytes: &[u8]) {
        while let Some(line_end) = memchr::memchr(b'\n', bytes) {
            self.extend_line(bytes.get(..line_end).unwrap_or_default());
            self.end_line();
            bytes = bytes.get(line_end + 1..).unwrap_or_default();
        }
        self.extend_line(bytes);
    }

    fn extend_line(&mut self, bytes: &[u8]) {
        let room = MAX_LINE_START - self.line.len();
        self.line.extend(bytes.iter().take(room));
    }

    fn end_line(&mut self) {
        self.line.make_ascii_lowercase();
        if self.line.trim_ascii().is_empty() {
            self.saw_content_length = false;
            self.saw_transfer_encoding = false;
        } else if self.line.starts_with(CONTENT_LENGTH_LINE) {
            self.saw_content_length = true;
        } else if self.line.starts_with(TRANSFER_ENCODING_LINE) {
            self.saw_transfer_encoding = true;
        }
        if self.saw_content_length && self.saw_transfer_encoding {
            self.conflict.0.store(true, Ordering::Relaxed);
        }
        self.line.clear();
    }
}

/// A stream that shows its input to a scanner, if it has one.
pub(crate) struct ScannedStream<S> {
    stream: S,
    scanner: Option<FramingScanner>,
}

impl<S> ScannedStream<S> {
    pub(crate) fn new(stream: S, scanner: Option<FramingScanner>) -> Self {
        Self { stream, scanner }
    }

    pub(crate) fn into_inner(self) -> S {
        self.stream
    }
}

impl<S: Stream> AsyncRead for ScannedStream<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        if let Some(scanner) = &mut self.scanner {
            scanner.scan(buffer.filled().get(before..).unwrap_or_default());
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: Stream> AsyncWrite for ScannedStream<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
