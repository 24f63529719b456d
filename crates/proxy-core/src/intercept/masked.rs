//! Masks a credential that the server echoes: in headers, bodies, trailers and WebSocket frames.

use std::io::{self, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use flate2::write::{MultiGzDecoder, ZlibDecoder};
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use records::Filter;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::Sleep;

use super::messages::Messages;
use super::range::remove_body_checksums;
use crate::http::Response;

/// Deflate expands at most about a thousandfold, so this bounds what one step can produce.
const COMPRESSED_STEP: usize = 4096;

/// Turns off each kind of compression that a client can ask for.
pub(super) fn ask_for_plain_bytes(headers: &mut HeaderMap) {
    let identity = HeaderValue::from_static("identity");
    headers.insert(header::ACCEPT_ENCODING, identity.clone());
    if let Some(value) = headers.get_mut("grpc-accept-encoding") {
        *value = identity;
    }
    headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
    if headers.get(header::TE).is_some_and(|value| value != "trailers") {
        headers.remove(header::TE);
    }
}

/// The response, masked, unless it is encoded in a way that cannot be undone here.
pub(super) fn response(
    response: hyper::Response<Incoming>,
    mut filter: Box<dyn Filter>,
) -> Option<Response> {
    let (mut head, inner) = response.into_parts();
    if has_unmaskable_framing(&head.headers) {
        return None;
    }
    let content_codings = codings(&head.headers, "content-encoding");
    let decoder = match content_codings.iter().map(Vec::as_slice).collect::<Vec<_>>()[..] {
        _ if inner.is_end_stream() => None,
        [] => None,
        [b"gzip" | b"x-gzip"] => Some(Decoder::Gzip(Box::new(MultiGzDecoder::new(Vec::new())))),
        [b"deflate"] => Some(Decoder::Zlib(Box::new(ZlibDecoder::new(Vec::new())))),
        _ => return None,
    };
    if decoder.is_some() {
        // These describe the compressed bytes, which the client does not get.
        head.headers.remove(header::CONTENT_ENCODING);
        head.headers.remove(header::CONTENT_LENGTH);
        head.headers.remove(header::CONTENT_RANGE);
        head.headers.remove(header::ACCEPT_RANGES);
        head.headers.remove("repr-digest");
        head.headers.remove("x-goog-hash");
        remove_body_checksums(&mut head.headers);
    }
    mask_headers(&mut head.headers, &mut *filter);
    let kind = head.headers.get(header::CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    if kind.starts_with(b"application/grpc") && !kind.starts_with(b"application/grpc-web-text") {
        filter = Box::new(Messages::grpc(filter));
    }
    let body = Masked {
        inner,
        filter,
        decoder,
        compressed: Bytes::new(),
        silence: None,
        trailers: None,
        ended: false,
    };
    Some(Response::from_parts(head, body.boxed_unsync()))
}

/// Whether the transfer, or each message in it, is compressed. That is never undone here.
pub(super) fn has_unmaskable_framing(headers: &HeaderMap) -> bool {
    let names = ["transfer-encoding", "grpc-encoding", "sec-websocket-extensions"];
    names.iter().any(|name| !codings(headers, name).is_empty())
}

/// The values of the header `name` in lower case, less those that leave the bytes as they are.
fn codings(headers: &HeaderMap, name: &str) -> Vec<Vec<u8>> {
    let values = headers.get_all(name).iter().map(|value| value.as_bytes().to_ascii_lowercase());
    values.filter(|coding| !matches!(&**coding, b"" | b"identity" | b"chunked")).collect()
}

pub(super) fn mask_headers(headers: &mut HeaderMap, filter: &mut dyn Filter) {
    let mut mask = |text: &[u8]| {
        let mut masked = Vec::with_capacity(text.len());
        filter.push(text, &mut masked);
        filter.finish(&mut masked);
        masked
    };
    // All at once first, because nearly always there is nothing to find.
    let all = headers
        .iter()
        .flat_map(|(name, value)| [name.as_str().as_bytes(), b"\0", value.as_bytes(), b"\0"]);
    let all = all.collect::<Vec<&[u8]>>().concat();
    if mask(&all) != all {
        let masked = headers.iter().filter_map(|(name, value)| {
            let value = HeaderValue::from_bytes(&mask(value.as_bytes())).ok()?;
            (mask(name.as_ref()) == name.as_str().as_bytes()).then(|| (name.clone(), value))
        });
        *headers = masked.collect();
    }
}

enum Decoder {
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
    Zlib(Box<ZlibDecoder<Vec<u8>>>),
}

impl Decoder {
    fn decode(&mut self, input: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::Gzip(gzip) => gzip
                .write_all(input)
                .and_then(|()| gzip.flush())
                .map(|()| std::mem::take(gzip.get_mut())),
            Self::Zlib(zlib) => zlib
                .write_all(input)
                .and_then(|()| zlib.flush())
                .map(|()| std::mem::take(zlib.get_mut())),
        }
    }
}

struct Masked {
    inner: Incoming,
    filter: Box<dyn Filter>,
    decoder: Option<Decoder>,
    /// Received, and not yet decoded.
    compressed: Bytes,
    silence: Option<Pin<Box<Sleep>>>,
    trailers: Option<HeaderMap>,
    ended: bool,
}

impl Masked {
    /// Makes some progress, which may or may not add to `output`.
    fn poll_step(&mut self, cx: &mut Context<'_>, output: &mut Vec<u8>) -> Poll<io::Result<()>> {
        if let Some(decoder) = self.decoder.as_mut().filter(|_| !self.compressed.is_empty()) {
            let step = self.compressed.split_to(self.compressed.len().min(COMPRESSED_STEP));
            self.filter.push(&decoder.decode(&step)?, output);
            return Poll::Ready(Ok(()));
        }
        let Poll::Ready(frame) = Pin::new(&mut self.inner).poll_frame(cx) else {
            let Some(patience) = self.filter.patience() else { return Poll::Pending };
            ready!(
                self.silence
                    .get_or_insert_with(|| Box::pin(tokio::time::sleep(patience)))
                    .as_mut()
                    .poll(cx)
            );
            self.filter.release(output);
            self.silence = None;
            return Poll::Ready(Ok(()));
        };
        self.silence = None;
        match frame.transpose().map_err(io::Error::other)?.map(Frame::into_data) {
            Some(Ok(data)) if self.decoder.is_some() => self.compressed = data,
            Some(Ok(data)) => {
                self.filter.push(&data, output);
                self.ended = self.inner.is_end_stream();
            }
            last => {
                (self.trailers, self.ended) =
                    (last.and_then(|frame| frame.err()?.into_trailers().ok()), true)
            }
        }
        if self.ended {
            self.filter.finish(output);
            self.trailers.iter_mut().for_each(|trailers| mask_headers(trailers, &mut *self.filter));
            // A stream that was cut short must not pass for a whole one.
            match &mut self.decoder {
                Some(Decoder::Gzip(gzip)) => gzip.try_finish()?,
                // A whole one takes no more input.
                Some(Decoder::Zlib(zlib)) => {
                    (zlib.write(&[0])? == 0).then_some(()).ok_or(io::ErrorKind::UnexpectedEof)?
                }
                None => {}
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl Body for Masked {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let mut output = Vec::new();
        while output.is_empty() {
            if self.ended {
                return Poll::Ready(
                    self.trailers.take().map(|trailers| Ok(Frame::trailers(trailers))),
                );
            }
            ready!(self.poll_step(cx, &mut output))?;
        }
        Poll::Ready(Some(Ok(Frame::data(output.into()))))
    }

    fn is_end_stream(&self) -> bool {
        self.trailers.is_none()
            && (self.ended || (self.decoder.is_none() && self.inner.is_end_stream()))
    }

    fn size_hint(&self) -> SizeHint {
        if self.decoder.is_some() { SizeHint::default() } else { self.inner.size_hint() }
    }
}

/// Joins a WebSocket's two ends. The server's frames are not masked on the wire, so a filter that
/// keeps their length can work on the bytes as they come.
pub(super) async fn relay(
    (client, upstream): (Upgraded, Upgraded),
    filter: Box<dyn Filter>,
) -> io::Result<()> {
    let (mut from_client, mut to_client) = tokio::io::split(TokioIo::new(client));
    let (mut from_upstream, mut to_upstream) = tokio::io::split(TokioIo::new(upstream));
    let outward = async {
        tokio::io::copy(&mut from_client, &mut to_upstream).await?;
        to_upstream.shutdown().await
    };
    let inward = async {
        let (mut input, mut output, mut open) = (Vec::with_capacity(16 << 10), Vec::new(), true);
        let mut filter = Messages::websocket(filter);
        while open {
            let patience = filter.patience().unwrap_or(crate::client::IDLE);
            match tokio::time::timeout(patience, from_upstream.read_buf(&mut input))
                .await
                .ok()
                .transpose()?
            {
                None => filter.release(&mut output),
                Some(1..) => filter.push(&input, &mut output),
                Some(0) => {
                    filter.finish(&mut output);
                    open = false;
                }
            }
            to_client.write_all(&output).await?;
            to_client.flush().await?;
            input.clear();
            output.clear();
        }
        to_client.shutdown().await
    };
    tokio::try_join!(outward, inward).map(drop)
}
