//! Range requests to a host whose responses are masked.
//!
//! A secret is recognised only when it is whole, so a client could read one in short ranges. The
//! server is therefore asked for a margin on both sides, as long as the longest text that the
//! masker recognises. The wider body is masked, which keeps its length, and is then trimmed to what
//! the client asked for. A secret that touches the client's bytes lies whole in the wider body.
//!
//! This file decides, from the heads of a request and its response alone.

mod body;
mod positions;
mod signature;

use std::ops::Range;

use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};

pub(super) use self::body::{trimmed_response, unsatisfiable_response};
use self::positions::{ByteRange, ContentRange, RangeSet};
use crate::route::RangeFault;

/// Azure's name for `Range`.
const AZURE_RANGE: &str = "x-ms-range";
/// These ask for a range whatever their value is.
const RANGE_HEADERS: &[&str] = &["range", "request-range", "x-amz-range", AZURE_RANGE];
/// These ask Azure for a range's checksum, and make it refuse a range of more than 4 MiB.
const CHECKSUM_REQUESTS: &[&str] = &["x-ms-range-get-content-md5", "x-ms-range-get-content-crc64"];
/// A response header with one of these in its name is taken for a checksum.
const CHECKSUM_WORDS: &[&str] = &["checksum", "crc", "digest", "hash", "md5", "sha1", "sha256"];
/// The starts of header names that are known to describe the whole object, not the body.
const WHOLE_OBJECT_HEADERS: &[&str] = &[
    "docker-content-digest",
    "repr-digest",
    "x-amz-meta-",
    "x-goog-hash",
    "x-goog-meta-",
    "x-ms-blob-content-md5",
    "x-ms-meta-",
];

/// What was done with a request's range, which decides how its response is read.
#[derive(Debug)]
pub(super) enum RangePlan {
    /// A `GET` with no range.
    Whole,
    /// A `GET` whose range was widened.
    Widened(Widened),
    /// A `HEAD`. Its response has no body, so any range was sent as it was.
    Head { has_range: bool },
    /// Any other method. A range there says where to write, and was sent as it was.
    Other,
}

#[derive(Debug)]
pub(super) struct Widened {
    asked: RangeSet,
    sent: ByteRange,
    margin: u64,
    /// Azure also uses its header to narrow down listings, which cannot be trimmed afterwards.
    needs_partial_answer: bool,
    /// A gateway may never check the client's signature, so the request is still worth sending.
    breaks_signature: bool,
}

/// What to do with a response.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Treatment {
    /// Mask it and send it on.
    Forward,
    /// The same, but without the checksums, which may be those of a few bytes of a secret.
    ForwardWithoutChecksums,
    /// Mask it, and send only these bytes.
    Trim(Selection),
    /// Only the margin lay within the object, so the client gets a 416.
    Unsatisfiable { total: u64 },
}

/// The bytes that a client is to get from a wider body.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Selection {
    received: ContentRange,
    /// Ascending and without overlaps. Each lies within `received`, with its margins.
    wanted: Vec<Range<u64>>,
    margin: u64,
}

impl RangePlan {
    /// Widens the range of `request`, which must have its final credential already.
    pub(super) fn prepare(request: &mut Parts, margin: u64) -> Result<Self, RangeFault> {
        let names = range_header_names(&request.headers);
        match request.method {
            Method::HEAD => Ok(Self::Head { has_range: !names.is_empty() }),
            Method::GET if names.is_empty() => Ok(Self::Whole),
            Method::GET => widen(request, &names, margin).map(Self::Widened),
            Method::PUT | Method::PATCH => Ok(Self::Other),
            _ if names.is_empty() => Ok(Self::Other),
            _ => Err(RangeFault::Method),
        }
    }

    pub(super) fn is_widened(&self) -> bool {
        matches!(self, Self::Widened(_))
    }

    /// Whether the response claims to be the whole object, and yet could be just the range. Some
    /// servers answer so. The part could start within a secret, so it must not be sent on.
    pub(super) fn may_be_unlabelled_part(&self, status: StatusCode, headers: &HeaderMap) -> bool {
        let Self::Widened(widened) = self else { return false };
        status == StatusCode::OK
            && !widened.needs_partial_answer
            && !has_byte_content_range(headers)
            && widened.sent.could_yield_part_of(content_length(headers))
    }

    /// Compares a doubtful response with the one to the same request without a range. If the first
    /// was a part after all, the client would take the second for that part.
    pub(super) fn check_range_was_ignored(
        &self,
        doubtful: &HeaderMap,
        whole: &HeaderMap,
    ) -> Result<(), RangeFault> {
        if let Self::Widened(widened) = self
            && let Some(length) = content_length(doubtful)
            && let Some(total) = content_length(whole)
        {
            let part = widened.sent.within(total);
            if length != total && length == part.end - part.start {
                return Err(RangeFault::OtherRange);
            }
        }
        Ok(())
    }

    pub(super) fn treatment(
        &self,
        status: StatusCode,
        headers: &HeaderMap,
    ) -> Result<Treatment, RangeFault> {
        match self {
            Self::Widened(widened) => widened.treatment(status, headers),
            Self::Head { has_range } => {
                if *has_range || is_partial(status, headers) {
                    Ok(Treatment::ForwardWithoutChecksums)
                } else {
                    Ok(Treatment::Forward)
                }
            }
            Self::Other if acknowledges_upload(status, headers) => Ok(Treatment::Forward),
            Self::Whole | Self::Other => {
                if is_partial(status, headers) && !is_harmless_unasked(headers) {
                    return Err(RangeFault::Unasked);
                }
                Ok(Treatment::Forward)
            }
        }
    }
}

impl Widened {
    fn treatment(&self, status: StatusCode, headers: &HeaderMap) -> Result<Treatment, RangeFault> {
        if status == StatusCode::RANGE_NOT_SATISFIABLE {
            self.check_unsatisfiable(headers)?;
            return Ok(Treatment::ForwardWithoutChecksums);
        }
        if !is_partial(status, headers) {
            return match status {
                StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN if self.breaks_signature => {
                    Err(RangeFault::Signed)
                }
                StatusCode::OK if self.needs_partial_answer => Err(RangeFault::OtherRange),
                StatusCode::OK => Ok(Treatment::Forward),
                _ => Ok(Treatment::ForwardWithoutChecksums),
            };
        }
        if !status.is_success() {
            return Err(RangeFault::OtherRange);
        }
        if is_encoded(headers) {
            return Err(RangeFault::Compressed);
        }
        let received = body_range(headers).ok_or(RangeFault::OtherRange)?;
        let wanted = self.asked.select(received.total).ok_or(RangeFault::OtherRange)?;
        if let Some(total) = received.total
            && wanted.is_empty()
        {
            return Ok(Treatment::Unsatisfiable { total });
        }
        if !wanted.iter().all(|bytes| received.surrounds(bytes, self.margin)) {
            return Err(RangeFault::OtherRange);
        }
        Ok(Treatment::Trim(Selection { received, wanted, margin: self.margin }))
    }

    /// A client takes a 416 to mean that it has everything, so the margin must not be the cause.
    fn check_unsatisfiable(&self, headers: &HeaderMap) -> Result<(), RangeFault> {
        let value = headers.get(header::CONTENT_RANGE);
        if let Some(total) = value.and_then(|it| ContentRange::parse_unsatisfied(it.as_bytes()))
            && self.asked.select(Some(total)).is_some_and(|wanted| !wanted.is_empty())
        {
            return Err(RangeFault::OtherRange);
        }
        Ok(())
    }
}

/// Makes a request ask for the whole object.
pub(super) fn remove_range(headers: &mut HeaderMap) {
    for name in range_header_names(headers) {
        headers.remove(name);
    }
    headers.remove(header::IF_RANGE);
}

/// Removes the checksums of a body that the client does not get. They would not match, and one
/// of a body that ends within a secret would let the client guess that a byte at a time.
pub(super) fn remove_body_checksums(headers: &mut HeaderMap) {
    let mut checksums = Vec::new();
    for name in headers.keys() {
        let is_checksum = CHECKSUM_WORDS.iter().any(|word| name.as_str().contains(word));
        let is_of_whole = WHOLE_OBJECT_HEADERS.iter().any(|start| name.as_str().starts_with(start));
        if is_checksum && !is_of_whole {
            checksums.push(name.clone());
        }
    }
    for name in checksums {
        headers.remove(name);
    }
}

/// Whether the body is compressed, or otherwise not the object's plain bytes.
pub(super) fn is_encoded(headers: &HeaderMap) -> bool {
    let mut codings = headers.get_all(header::CONTENT_ENCODING).iter().map(HeaderValue::as_bytes);
    codings.any(|coding| !coding.is_empty() && !coding.eq_ignore_ascii_case(b"identity"))
}

fn widen(request: &mut Parts, names: &[HeaderName], margin: u64) -> Result<Widened, RangeFault> {
    let asked = asked_ranges(&request.headers, names).ok_or(RangeFault::Unreadable)?;
    let sent = asked.widened(margin);
    let mut breaks_signature = false;
    if !asked.is_only(sent) {
        breaks_signature = names.iter().any(|name| signature::covers(request, name));
        let value = HeaderValue::try_from(sent.to_string()).or(Err(RangeFault::Unreadable))?;
        for name in names {
            request.headers.insert(name, value.clone());
        }
        for name in CHECKSUM_REQUESTS {
            request.headers.remove(*name);
        }
    }
    let needs_partial_answer = request.headers.contains_key(AZURE_RANGE);
    Ok(Widened { asked, sent, margin, needs_partial_answer, breaks_signature })
}

/// The headers that ask for a range: the known ones, and any `…-Range` that counts in bytes.
fn range_header_names(headers: &HeaderMap) -> Vec<HeaderName> {
    let mut names = Vec::new();
    for (name, value) in headers {
        if !name.as_str().ends_with("range") || names.contains(name) {
            continue;
        }
        // Servers in the CGI tradition do not tell `_` from `-`.
        let spelling = name.as_str().replace('_', "-");
        let counts_bytes = value.as_bytes().to_ascii_lowercase().starts_with(b"bytes=");
        let is_vendors = counts_bytes && spelling != "content-range";
        if is_vendors || RANGE_HEADERS.contains(&spelling.as_str()) {
            names.push(name.clone());
        }
    }
    names
}

/// What the headers ask for. They must agree, since any of them may be the one that is obeyed.
fn asked_ranges(headers: &HeaderMap, names: &[HeaderName]) -> Option<RangeSet> {
    let mut values = names.iter().flat_map(|name| headers.get_all(name));
    let asked = RangeSet::parse(values.next()?.as_bytes())?;
    for value in values {
        if RangeSet::parse(value.as_bytes())? != asked {
            return None;
        }
    }
    Some(asked)
}

/// Whether a response says that it is a part: by its status, or by `Content-Range` alone.
fn is_partial(status: StatusCode, headers: &HeaderMap) -> bool {
    match status {
        StatusCode::PARTIAL_CONTENT => true,
        StatusCode::RANGE_NOT_SATISFIABLE | StatusCode::NOT_MODIFIED => false,
        _ if content_length(headers) == Some(0) => false,
        _ => {
            has_byte_content_range(headers) && !body_range(headers).is_some_and(|it| it.is_whole())
        }
    }
}

/// Whether a part that nobody asked for is the whole object, or a page of records. REST servers
/// number those in `Content-Range` too, in a unit other than bytes.
fn is_harmless_unasked(headers: &HeaderMap) -> bool {
    if has_byte_content_range(headers) {
        body_range(headers).is_some_and(|range| range.is_whole()) && !is_encoded(headers)
    } else {
        headers.contains_key(header::CONTENT_RANGE)
    }
}

/// Whether any `Content-Range` is about bytes that were uploaded, since the body has another length.
fn acknowledges_upload(status: StatusCode, headers: &HeaderMap) -> bool {
    status != StatusCode::PARTIAL_CONTENT && body_range(headers).is_none()
}

fn has_byte_content_range(headers: &HeaderMap) -> bool {
    let mut values = headers.get_all(header::CONTENT_RANGE).iter();
    values.any(|value| value.as_bytes().to_ascii_lowercase().starts_with(b"bytes"))
}

/// The response's one `Content-Range`, unless `Content-Length` contradicts it.
fn body_range(headers: &HeaderMap) -> Option<ContentRange> {
    let mut values = headers.get_all(header::CONTENT_RANGE).iter();
    let range = ContentRange::parse(values.next()?.as_bytes())?;
    let lengths_agree = content_length(headers).is_none_or(|length| length == range.length());
    (lengths_agree && values.next().is_none()).then_some(range)
}

fn content_length(headers: &HeaderMap) -> Option<u64> {
    if headers.contains_key(header::TRANSFER_ENCODING) {
        return None;
    }
    headers.get(header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

#[cfg(test)]
mod tests;
