//! Widens a request's range, and decides what to do with the response.

use std::ops::Range;

use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};

use super::headers::{
    AZURE_RANGE, acknowledges_upload, asked_ranges, body_range, content_length,
    has_byte_content_range, is_encoded, is_harmless_unasked, is_partial, range_header_names,
};
use super::positions::{ByteRange, ContentRange, RangeSet};
use super::signature;
use crate::policy::RangeRefusal;

/// These ask Azure for a range's checksum, and make it refuse a range of more than 4 MiB.
const CHECKSUM_REQUESTS: &[&str] = &["x-ms-range-get-content-md5", "x-ms-range-get-content-crc64"];

/// What was done with a request's range, which decides how its response is read.
#[derive(Debug)]
pub(crate) enum RangePlan {
    /// A `GET` with no range.
    Whole,
    /// A `GET` whose range was widened.
    Widened(Widened),
    /// A `HEAD`. Its response has no body, so any range was sent as it was.
    Head { has_range: bool },
    /// Any other method. A range there says where to write, and was sent as it was.
    Other,
}

/// A range that was widened.
#[derive(Debug)]
pub(crate) struct Widened {
    /// What the client asked for.
    pub(super) asked: RangeSet,
    /// What the server was asked for.
    pub(super) sent: ByteRange,
    margin: u64,
    /// Azure also uses its header to narrow down listings, which cannot be trimmed afterwards.
    needs_partial_answer: bool,
    /// A gateway may never check the client's signature, so the request is still worth sending.
    breaks_signature: bool,
}

/// What to do with a response.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Treatment {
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
pub(crate) struct Selection {
    /// What the server's body holds.
    pub(super) received: ContentRange,
    /// Ascending and without overlaps. Each lies within `received`, with its margins.
    pub(super) wanted: Vec<Range<u64>>,
    pub(super) margin: u64,
}

impl RangePlan {
    /// Widens the range of `request`, which must have its final credential already.
    pub(crate) fn prepare(request: &mut Parts, margin: u64) -> Result<Self, RangeRefusal> {
        let names = range_header_names(&request.headers);
        match request.method {
            Method::HEAD => Ok(Self::Head { has_range: !names.is_empty() }),
            Method::GET if names.is_empty() => Ok(Self::Whole),
            Method::GET => widen(request, &names, margin).map(Self::Widened),
            Method::PUT | Method::PATCH => Ok(Self::Other),
            _ if names.is_empty() => Ok(Self::Other),
            _ => Err(RangeRefusal::Method),
        }
    }

    pub(crate) fn is_widened(&self) -> bool {
        matches!(self, Self::Widened(_))
    }

    /// Whether the response claims to be the whole object, and yet could be just the range. Some
    /// servers answer so. The part could start within a secret, so it must not be sent on.
    pub(crate) fn may_be_unlabelled_part(&self, status: StatusCode, headers: &HeaderMap) -> bool {
        let Self::Widened(widened) = self else { return false };
        status == StatusCode::OK
            && !widened.needs_partial_answer
            && !has_byte_content_range(headers)
            && widened.sent.could_yield_part_of(content_length(headers))
    }

    /// Compares a doubtful response with the one to the same request without a range. If the first
    /// was a part after all, the client would take the second for that part.
    pub(crate) fn check_range_was_ignored(
        &self,
        doubtful: &HeaderMap,
        whole: &HeaderMap,
    ) -> Result<(), RangeRefusal> {
        if let Self::Widened(widened) = self
            && let Some(length) = content_length(doubtful)
            && let Some(total) = content_length(whole)
        {
            let part = widened.sent.within(total);
            if length != total && length == part.end - part.start {
                return Err(RangeRefusal::OtherRange);
            }
        }
        Ok(())
    }

    /// What to do with the response that has this status and these headers.
    pub(crate) fn treatment(
        &self,
        status: StatusCode,
        headers: &HeaderMap,
    ) -> Result<Treatment, RangeRefusal> {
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
                    return Err(RangeRefusal::Unasked);
                }
                Ok(Treatment::Forward)
            }
        }
    }
}

impl Widened {
    fn treatment(
        &self,
        status: StatusCode,
        headers: &HeaderMap,
    ) -> Result<Treatment, RangeRefusal> {
        if status == StatusCode::RANGE_NOT_SATISFIABLE {
            self.check_unsatisfiable(headers)?;
            return Ok(Treatment::ForwardWithoutChecksums);
        }
        if !is_partial(status, headers) {
            return match status {
                StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN if self.breaks_signature => {
                    Err(RangeRefusal::Signed)
                }
                StatusCode::OK if self.needs_partial_answer => Err(RangeRefusal::OtherRange),
                StatusCode::OK => Ok(Treatment::Forward),
                _ => Ok(Treatment::ForwardWithoutChecksums),
            };
        }
        if !status.is_success() {
            return Err(RangeRefusal::OtherRange);
        }
        if is_encoded(headers) {
            return Err(RangeRefusal::Compressed);
        }
        let received = body_range(headers).ok_or(RangeRefusal::OtherRange)?;
        let wanted = self.asked.select(received.total).ok_or(RangeRefusal::OtherRange)?;
        if let Some(total) = received.total
            && wanted.is_empty()
        {
            return Ok(Treatment::Unsatisfiable { total });
        }
        if !wanted.iter().all(|bytes| received.surrounds(bytes, self.margin)) {
            return Err(RangeRefusal::OtherRange);
        }
        Ok(Treatment::Trim(Selection { received, wanted, margin: self.margin }))
    }

    /// A client takes a 416 to mean that it has everything, so the margin must not be the cause.
    fn check_unsatisfiable(&self, headers: &HeaderMap) -> Result<(), RangeRefusal> {
        let value = headers.get(header::CONTENT_RANGE);
        if let Some(total) =
            value.and_then(|value| ContentRange::parse_unsatisfied(value.as_bytes()))
            && self.asked.select(Some(total)).is_some_and(|wanted| !wanted.is_empty())
        {
            return Err(RangeRefusal::OtherRange);
        }
        Ok(())
    }
}

/// Rewrites the range headers, which have these `names`, to ask for `margin` more on each side.
fn widen(request: &mut Parts, names: &[HeaderName], margin: u64) -> Result<Widened, RangeRefusal> {
    let asked = asked_ranges(&request.headers, names).ok_or(RangeRefusal::Unreadable)?;
    let sent = asked.widened(margin);
    let mut breaks_signature = false;
    if !asked.is_only(sent) {
        breaks_signature = names.iter().any(|name| signature::covers(request, name));
        let value =
            HeaderValue::try_from(sent.to_string()).map_err(|_| RangeRefusal::Unreadable)?;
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
