//! Masks a credential that the server echoes in a response.

use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use records::StreamFilter;

use super::framed_filter::FramedFilter;
use super::masked_body::{Decoder, MaskedBody, mask_headers};
use super::range::remove_body_checksums;
use crate::http::Response;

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

/// The response, masked. It is `None` if the body is encoded in a way that cannot be undone here.
pub(super) fn mask(
    response: hyper::Response<Incoming>,
    mut filter: Box<dyn StreamFilter>,
) -> Option<Response> {
    let (mut head, body) = response.into_parts();
    if has_unmaskable_framing(&head.headers) {
        return None;
    }

    // The server was asked not to compress, but some do so anyway.
    let decoder = match codings(&head.headers, "content-encoding").as_slice() {
        _ if body.is_end_stream() => None,
        [] => None,
        [coding] => Some(Decoder::for_coding(coding)?),
        _ => return None,
    };
    if decoder.is_some() {
        remove_headers_of_compressed_body(&mut head.headers);
    }
    mask_headers(&mut head.headers, &mut *filter);

    if is_binary_grpc(&head.headers) {
        filter = Box::new(FramedFilter::grpc(filter));
    }
    Some(Response::from_parts(head, MaskedBody::new(body, decoder, filter).boxed_unsync()))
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

/// These describe the compressed bytes, which the client does not get.
fn remove_headers_of_compressed_body(headers: &mut HeaderMap) {
    headers.remove(header::CONTENT_ENCODING);
    headers.remove(header::CONTENT_LENGTH);
    headers.remove(header::CONTENT_RANGE);
    headers.remove(header::ACCEPT_RANGES);
    headers.remove("repr-digest");
    headers.remove("x-goog-hash");
    remove_body_checksums(headers);
}

/// Whether the body is a series of gRPC frames. In `grpc-web-text` they are hidden in base64.
fn is_binary_grpc(headers: &HeaderMap) -> bool {
    let Some(content_type) = headers.get(header::CONTENT_TYPE).map(HeaderValue::as_bytes) else {
        return false;
    };
    content_type.starts_with(b"application/grpc")
        && !content_type.starts_with(b"application/grpc-web-text")
}
