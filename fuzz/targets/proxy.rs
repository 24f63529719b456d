//! What a client sends the proxy: a connection's first bytes, framing headers and paths.

#![no_main]

use hyper::header::{HeaderMap, HeaderValue, TRANSFER_ENCODING};
use proxy_core::parsers::{
    Case, FramingConflict, FramingScanner, path_matches, path_segments, sniff,
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    sniff(bytes);

    let text = String::from_utf8_lossy(bytes);
    let (pattern, path) = text.split_once(' ').unwrap_or(("/**", &text));
    if let Some(segments) = path_segments(path) {
        assert!(segments.iter().all(|segment| segment != b".." && !segment.contains(&b'/')));
        path_matches(pattern, &segments, Case::Exact);
        path_matches(pattern, &segments, Case::Ignored);
    }

    // How the bytes are cut makes no difference.
    assert_eq!(is_ambiguous(bytes, 3), is_ambiguous(bytes, bytes.len() + 1));
});

/// Whether a chunked request is ambiguous, after `bytes` have arrived in pieces of `piece_size`.
fn is_ambiguous(bytes: &[u8], piece_size: usize) -> bool {
    let conflict = FramingConflict::default();
    let mut scanner = FramingScanner::new(conflict.clone());
    for piece in bytes.chunks(piece_size) {
        scanner.scan(piece);
    }

    let mut headers = HeaderMap::new();
    headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    conflict.is_ambiguous(&headers)
}
