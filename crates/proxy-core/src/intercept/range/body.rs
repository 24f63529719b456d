//! Masks a widened body, and trims it to the ranges that the client asked for.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body, Frame, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue, InvalidHeaderValue};
use records::StreamFilter;

use super::headers::remove_body_checksums;
use super::plan::Selection;
use super::positions::ContentRange;
use crate::http::{NextFrame, Response, full_body};

/// The 206 for the client. The headers of `response` must have been masked already.
pub(in crate::intercept) fn trimmed_response(
    response: hyper::Response<Incoming>,
    selection: &Selection,
    filter: Box<dyn StreamFilter>,
) -> Result<Response, InvalidHeaderValue> {
    let (mut head, upstream) = response.into_parts();
    head.status = StatusCode::PARTIAL_CONTENT;
    let layout = Layout::describe(selection, &mut head.headers)?;
    let trimmer = Trimmer::new(selection, layout, filter);
    Ok(Response::from_parts(head, TrimmedBody { upstream, trimmer }.boxed_unsync()))
}

/// The 416 for a range that starts past the end of an object of `total` bytes.
pub(in crate::intercept) fn unsatisfiable_response(
    total: u64,
) -> Result<Response, InvalidHeaderValue> {
    let mut response = Response::new(full_body(""));
    *response.status_mut() = StatusCode::RANGE_NOT_SATISFIABLE;
    response.headers_mut().insert(header::CONTENT_RANGE, format!("bytes */{total}").try_into()?);
    Ok(response)
}

/// What the client's body is made of.
pub(super) struct Layout {
    parts: VecDeque<Part>,
    /// The last boundary, in a multipart body.
    closing: Vec<u8>,
}

struct Part {
    /// The boundary and headers before it, in a multipart body.
    heading: Vec<u8>,
    bytes: Range<u64>,
}

impl Layout {
    /// Lays out the client's body, and rewrites the server's `headers` to describe that.
    pub(super) fn describe(
        selection: &Selection,
        headers: &mut HeaderMap,
    ) -> Result<Self, InvalidHeaderValue> {
        let layout = if let [bytes] = selection.wanted.as_slice() {
            let range = ContentRange { bytes: bytes.clone(), total: selection.received.total };
            headers.insert(header::CONTENT_RANGE, range.to_string().try_into()?);
            let part = Part { heading: Vec::new(), bytes: range.bytes };
            Self { parts: VecDeque::from([part]), closing: Vec::new() }
        } else {
            // The boundary is random, so that no object contains it.
            let boundary = format!("{:016x}", RandomState::new().hash_one(()));
            let content_type = format!("multipart/byteranges; boundary={boundary}");
            let object_type = headers.insert(header::CONTENT_TYPE, content_type.try_into()?);
            headers.remove(header::CONTENT_RANGE);
            Self::multipart(selection, &boundary, object_type.as_ref())
        };
        remove_body_checksums(headers);
        headers.remove(header::TRANSFER_ENCODING);
        headers.remove(header::TRAILER);
        headers.insert(header::CONTENT_LENGTH, layout.length().into());
        Ok(layout)
    }

    fn multipart(
        selection: &Selection,
        boundary: &str,
        content_type: Option<&HeaderValue>,
    ) -> Self {
        /// Each part repeats the type, so one of absurd length is left out.
        const MAX_TYPE_LENGTH: usize = 256;
        let mut parts = VecDeque::new();
        for bytes in &selection.wanted {
            let mut heading = format!("\r\n--{boundary}\r\n").into_bytes();
            if let Some(content_type) = content_type
                && content_type.len() <= MAX_TYPE_LENGTH
            {
                heading.extend([b"Content-Type: ", content_type.as_bytes(), b"\r\n"].concat());
            }
            let range = ContentRange { bytes: bytes.clone(), total: selection.received.total };
            heading.extend(format!("Content-Range: {range}\r\n\r\n").bytes());
            parts.push_back(Part { heading, bytes: range.bytes });
        }
        Self { parts, closing: format!("\r\n--{boundary}--\r\n").into_bytes() }
    }

    fn length(&self) -> u64 {
        let mut length = self.closing.len() as u64;
        for part in &self.parts {
            length += part.heading.len() as u64 + (part.bytes.end - part.bytes.start);
        }
        length
    }
}

/// Turns the server's body into the client's, a chunk at a time.
///
/// Unlike a stream, a range is never released early: however long the server is idle, the filter
/// keeps what it holds back.
pub(super) struct Trimmer {
    filter: Box<dyn StreamFilter>,
    /// What is still to be written.
    layout: Layout,
    /// How many more bytes the server has promised.
    unreceived: u64,
    /// Where in the object the filter's next output lies.
    position: u64,
    /// Where the last margin ends. If the server sends more, the rest is not read.
    margin_end: u64,
    /// The end of the client's body waits here until the server's has ended properly. So the client
    /// cannot succeed with a body of the wrong length, and the server's connection can be reused.
    output: Vec<u8>,
    is_finished: bool,
}

impl Trimmer {
    pub(super) fn new(
        selection: &Selection,
        layout: Layout,
        filter: Box<dyn StreamFilter>,
    ) -> Self {
        let wanted_end = selection.wanted.last().map_or(0, |bytes| bytes.end);
        Self {
            filter,
            layout,
            unreceived: selection.received.length(),
            position: selection.received.bytes.start,
            margin_end: wanted_end.saturating_add(selection.margin),
            output: Vec::new(),
            is_finished: false,
        }
    }

    /// Takes more of the server's body, and returns what can be sent now.
    pub(super) fn push(&mut self, input: &[u8]) -> io::Result<Vec<u8>> {
        let Some(unreceived) = self.unreceived.checked_sub(input.len() as u64) else {
            return Err(io::Error::other("the body is longer than its Content-Range"));
        };
        self.unreceived = unreceived;
        let mut masked = Vec::with_capacity(input.len());
        self.filter.push(input, &mut masked);
        self.keep_wanted(&masked);

        self.is_finished = self.position > self.margin_end;
        if self.layout.parts.is_empty() && !self.is_finished {
            return Ok(Vec::new());
        }
        Ok(std::mem::take(&mut self.output))
    }

    /// The server's body has ended. Returns the rest of the client's.
    pub(super) fn finish(&mut self) -> io::Result<Vec<u8>> {
        // What the filter holds of a body that was cut short may be the start of a secret.
        if self.unreceived > 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut masked = Vec::new();
        self.filter.finish(&mut masked);
        self.keep_wanted(&masked);
        self.is_finished = true;
        Ok(std::mem::take(&mut self.output))
    }

    /// Adds to the output those of the next masked bytes that the client asked for.
    fn keep_wanted(&mut self, masked: &[u8]) {
        let start = self.position;
        let end = start + masked.len() as u64;
        self.position = end;
        while let Some(part) = self.layout.parts.front_mut() {
            if part.bytes.start >= end {
                return;
            }
            let from = (part.bytes.start.max(start) - start) as usize;
            let to = (part.bytes.end.min(end) - start) as usize;
            self.output.append(&mut part.heading);
            self.output.extend_from_slice(masked.get(from..to).unwrap_or_default());
            if part.bytes.end > end {
                return;
            }
            self.layout.parts.pop_front();
        }
        self.output.append(&mut self.layout.closing);
    }
}

struct TrimmedBody {
    upstream: Incoming,
    trimmer: Trimmer,
}

impl Body for TrimmedBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<NextFrame> {
        while !self.trimmer.is_finished {
            let frame = ready!(Pin::new(&mut self.upstream).poll_frame(cx));
            let frame = frame.transpose().map_err(io::Error::other)?;
            // Trailers describe the wider body, so they only mark its end.
            let output = match frame.as_ref().and_then(Frame::data_ref) {
                Some(data) => self.trimmer.push(data)?,
                None => self.trimmer.finish()?,
            };
            if !output.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(output.into()))));
            }
        }
        Poll::Ready(None)
    }

    fn is_end_stream(&self) -> bool {
        self.trimmer.is_finished
    }
}
