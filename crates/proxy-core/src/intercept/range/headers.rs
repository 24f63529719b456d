//! Reads and removes the headers that concern ranges and checksums.

use hyper::StatusCode;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};

use super::positions::{ContentRange, RangeSet};

/// Azure's name for `Range`.
pub(super) const AZURE_RANGE: &str = "x-ms-range";
/// These ask for a range whatever their value is.
const RANGE_HEADERS: &[&str] = &["range", "request-range", "x-amz-range", AZURE_RANGE];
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

/// Makes a request ask for the whole object.
pub(crate) fn remove_range(headers: &mut HeaderMap) {
    for name in range_header_names(headers) {
        headers.remove(name);
    }
    headers.remove(header::IF_RANGE);
}

/// Removes the checksums of a body that the client does not get. They would not match, and one
/// of a body that ends within a secret would let the client guess that a byte at a time.
pub(crate) fn remove_body_checksums(headers: &mut HeaderMap) {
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
pub(crate) fn is_encoded(headers: &HeaderMap) -> bool {
    let mut codings = headers.get_all(header::CONTENT_ENCODING).iter().map(HeaderValue::as_bytes);
    codings.any(|coding| !coding.is_empty() && !coding.eq_ignore_ascii_case(b"identity"))
}

/// The headers that ask for a range: the known ones, and any `…-Range` that counts in bytes.
pub(super) fn range_header_names(headers: &HeaderMap) -> Vec<HeaderName> {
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
pub(super) fn asked_ranges(headers: &HeaderMap, names: &[HeaderName]) -> Option<RangeSet> {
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
pub(super) fn is_partial(status: StatusCode, headers: &HeaderMap) -> bool {
    match status {
        StatusCode::PARTIAL_CONTENT => true,
        StatusCode::RANGE_NOT_SATISFIABLE | StatusCode::NOT_MODIFIED => false,
        _ if content_length(headers) == Some(0) => false,
        _ => {
            has_byte_content_range(headers)
                && !body_range(headers).is_some_and(|range| range.is_whole())
        }
    }
}

/// Whether a part that nobody asked for is the whole object, or a page of records. REST servers
/// number those in `Content-Range` too, in a unit other than bytes.
pub(super) fn is_harmless_unasked(headers: &HeaderMap) -> bool {
    if has_byte_content_range(headers) {
        body_range(headers).is_some_and(|range| range.is_whole()) && !is_encoded(headers)
    } else {
        headers.contains_key(header::CONTENT_RANGE)
    }
}

/// Whether any `Content-Range` is about bytes that were uploaded, since the body has another length.
pub(super) fn acknowledges_upload(status: StatusCode, headers: &HeaderMap) -> bool {
    status != StatusCode::PARTIAL_CONTENT && body_range(headers).is_none()
}

pub(super) fn has_byte_content_range(headers: &HeaderMap) -> bool {
    let mut values = headers.get_all(header::CONTENT_RANGE).iter();
    values.any(|value| value.as_bytes().to_ascii_lowercase().starts_with(b"bytes"))
}

/// The response's one `Content-Range`, unless `Content-Length` contradicts it.
pub(super) fn body_range(headers: &HeaderMap) -> Option<ContentRange> {
    let mut values = headers.get_all(header::CONTENT_RANGE).iter();
    let range = ContentRange::parse(values.next()?.as_bytes())?;
    let lengths_agree = content_length(headers).is_none_or(|length| length == range.length());
    let is_the_only_one = values.next().is_none();
    if lengths_agree && is_the_only_one { Some(range) } else { None }
}

/// The body's declared length. `Transfer-Encoding` overrides it.
pub(super) fn content_length(headers: &HeaderMap) -> Option<u64> {
    if headers.contains_key(header::TRANSFER_ENCODING) {
        return None;
    }
    headers.get(header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}
