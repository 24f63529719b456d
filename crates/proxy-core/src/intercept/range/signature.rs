//! Finds out whether a client's own signature covers a header, which then cannot be changed.

use hyper::header::{self, HeaderName};
use hyper::http::request::Parts;

/// Whether the request's signature covers the header `name`.
///
/// This knows SigV4 and its imitations, in a header or a presigned URL; Azure's shared keys; and HTTP
/// message signatures. With any other scheme, it is the server that refuses the changed request.
pub(super) fn covers(request: &Parts, name: &HeaderName) -> bool {
    for value in request.headers.get_all(header::AUTHORIZATION) {
        let text = lowercase(value.as_bytes());
        if text.starts_with("sharedkey ") || is_among_signed_headers(&text, name) {
            return true;
        }
    }
    for value in request.headers.get_all("signature-input") {
        if lowercase(value.as_bytes()).contains(&format!("\"{name}\"")) {
            return true;
        }
    }
    let query = request.uri.query().unwrap_or_default();
    let query: Vec<u8> = percent_encoding::percent_decode_str(query).collect();
    is_among_signed_headers(&lowercase(&query), name)
}

/// Looks for `name` in a list such as `signedheaders=host;range;x-amz-date`.
fn is_among_signed_headers(text: &str, name: &HeaderName) -> bool {
    let Some((_, rest)) = text.split_once("signedheaders=") else { return false };
    let list = rest.split([',', '&', ' ']).next().unwrap_or_default();
    list.split(';').any(|signed| signed == name.as_str())
}

fn lowercase(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).to_ascii_lowercase()
}
