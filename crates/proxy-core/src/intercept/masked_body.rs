//! A response body that is decompressed and masked as it streams, along with its trailers.

use std::io::{self, Write};
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use flate2::write::{MultiGzDecoder, ZlibDecoder};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::header::{HeaderMap, HeaderValue};
use records::StreamFilter;
use tokio::time::{Sleep, sleep};

use crate::http::NextFrame;

/// How many compressed bytes are decoded at a time. Deflate expands at most about a thousandfold, so
/// this bounds the memory that one step needs.
const DECODE_STEP: usize = 4096;

pub(super) struct MaskedBody {
    upstream: Incoming,
    decoder: Option<Decoder>,
    /// Bytes that have been received, and not yet decoded.
    compressed: Bytes,
    filter: Box<dyn StreamFilter>,
    /// Runs while the server is idle and the filter is holding bytes back.
    idle_timer: Option<Pin<Box<Sleep>>>,
    /// The server's trailers, until they have been sent on.
    trailers: Option<HeaderMap>,
    upstream_ended: bool,
}

impl MaskedBody {
    pub(super) fn new(
        upstream: Incoming,
        decoder: Option<Decoder>,
        filter: Box<dyn StreamFilter>,
    ) -> Self {
        Self {
            upstream,
            decoder,
            compressed: Bytes::new(),
            filter,
            idle_timer: None,
            trailers: None,
            upstream_ended: false,
        }
    }

    /// Makes some progress, which may or may not add to `output`.
    fn poll_step(&mut self, cx: &mut Context<'_>, output: &mut Vec<u8>) -> Poll<io::Result<()>> {
        if let Some(decoder) = &mut self.decoder
            && !self.compressed.is_empty()
        {
            let step = self.compressed.split_to(self.compressed.len().min(DECODE_STEP));
            self.filter.push(&decoder.decode(&step)?, output);
            return Poll::Ready(Ok(()));
        }

        let Poll::Ready(frame) = Pin::new(&mut self.upstream).poll_frame(cx) else {
            return self.poll_idle(cx, output).map(Ok);
        };
        self.idle_timer = None;
        match frame {
            Some(frame) => self.take_frame(frame.map_err(io::Error::other)?, output),
            None => self.upstream_ended = true,
        }

        if self.upstream_ended {
            self.finish(output)?;
        }
        Poll::Ready(Ok(()))
    }

    /// Releases what the filter holds back, once the server has been idle for long enough.
    fn poll_idle(&mut self, cx: &mut Context<'_>, output: &mut Vec<u8>) -> Poll<()> {
        let Some(idle_timeout) = self.filter.idle_timeout() else {
            return Poll::Pending;
        };
        let timer = self.idle_timer.get_or_insert_with(|| Box::pin(sleep(idle_timeout)));
        ready!(timer.as_mut().poll(cx));
        self.filter.release(output);
        self.idle_timer = None;
        Poll::Ready(())
    }

    fn take_frame(&mut self, frame: Frame<Bytes>, output: &mut Vec<u8>) {
        match frame.into_data() {
            Ok(data) if self.decoder.is_some() => self.compressed = data,
            Ok(data) => {
                self.filter.push(&data, output);
                self.upstream_ended = self.upstream.is_end_stream();
            }
            // A frame that is not data holds the trailers, and is the last.
            Err(frame) => {
                self.trailers = frame.into_trailers().ok();
                self.upstream_ended = true;
            }
        }
    }

    fn finish(&mut self, output: &mut Vec<u8>) -> io::Result<()> {
        self.filter.finish(output);
        if let Some(trailers) = &mut self.trailers {
            mask_headers(trailers, &mut *self.filter);
        }
        match &mut self.decoder {
            Some(decoder) => decoder.check_complete(),
            None => Ok(()),
        }
    }
}

impl Body for MaskedBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let mut output = Vec::new();
        while output.is_empty() {
            if self.upstream_ended {
                let trailers = self.trailers.take();
                return Poll::Ready(trailers.map(|trailers| Ok(Frame::trailers(trailers))));
            }
            ready!(self.poll_step(cx, &mut output))?;
        }
        Poll::Ready(Some(Ok(Frame::data(output.into()))))
    }

    fn is_end_stream(&self) -> bool {
        let has_no_more_data =
            self.upstream_ended || (self.decoder.is_none() && self.upstream.is_end_stream());
        has_no_more_data && self.trailers.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        // Masking keeps the length, and decompressing does not.
        if self.decoder.is_some() { SizeHint::default() } else { self.upstream.size_hint() }
    }
}

/// Undoes a `Content-Encoding`.
pub(super) enum Decoder {
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
    Zlib(Box<ZlibDecoder<Vec<u8>>>),
}

impl Decoder {
    /// The decoder for a coding, given in lower case, if there is one.
    pub(super) fn for_coding(coding: &[u8]) -> Option<Self> {
        match coding {
            b"gzip" | b"x-gzip" => Some(Self::Gzip(Box::new(MultiGzDecoder::new(Vec::new())))),
            b"deflate" => Some(Self::Zlib(Box::new(ZlibDecoder::new(Vec::new())))),
            _ => None,
        }
    }

    pub(super) fn decode(&mut self, input: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::Gzip(gzip) => {
                gzip.write_all(input)?;
                gzip.flush()?;
                Ok(mem::take(gzip.get_mut()))
            }
            Self::Zlib(zlib) => {
                zlib.write_all(input)?;
                zlib.flush()?;
                Ok(mem::take(zlib.get_mut()))
            }
        }
    }

    /// Fails if the input was cut short, so that the client does not take the body for a whole one.
    fn check_complete(&mut self) -> io::Result<()> {
        match self {
            Self::Gzip(gzip) => gzip.try_finish(),
            // The only sign that a zlib stream is complete is that it takes no more input.
            Self::Zlib(zlib) => match zlib.write(&[0])? {
                0 => Ok(()),
                _ => Err(io::ErrorKind::UnexpectedEof.into()),
            },
        }
    }
}

/// Masks the secrets in headers or trailers. One that has a secret in its name is removed.
pub(super) fn mask_headers(headers: &mut HeaderMap, filter: &mut dyn StreamFilter) {
    let mut mask = |text: &[u8]| {
        let mut masked = Vec::with_capacity(text.len());
        filter.push(text, &mut masked);
        filter.finish(&mut masked);
        masked
    };

    // Search them all at once first, because nearly always there is nothing to find.
    let mut pieces: Vec<&[u8]> = Vec::with_capacity(4 * headers.len());
    for (name, value) in &*headers {
        pieces.extend([name.as_str().as_bytes(), b"\0", value.as_bytes(), b"\0"]);
    }
    let joined = pieces.concat();
    if mask(&joined) == joined {
        return;
    }

    let mut masked_headers = HeaderMap::new();
    for (name, value) in &*headers {
        // A marker holds a secret's label, which might not be valid in a header. It is then left out.
        let Ok(masked_value) = HeaderValue::from_bytes(&mask(value.as_bytes())) else { continue };
        let name_bytes = name.as_str().as_bytes();
        if mask(name_bytes) == name_bytes {
            masked_headers.append(name, masked_value);
        }
    }
    *headers = masked_headers;
}
