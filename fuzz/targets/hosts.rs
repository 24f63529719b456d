//! Host names and patterns, and the escaping of hostile text.

#![no_main]

use std::hint::black_box;

use records::{Host, HostMapping, HostPattern};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let (left, right) = text.split_once(' ').unwrap_or((&text, ""));

    // Whatever parses is printed in a form that parses to the same value.
    let bare_host = Host::from_wire(bytes);
    let authority_host = Host::from_authority(bytes).map(|(host, _port)| host);
    for host in bare_host.into_iter().chain(authority_host) {
        assert_eq!(host.to_string().parse::<Host>(), Ok(host));
    }
    if let Ok(pattern) = left.parse::<HostPattern>() {
        assert_eq!(pattern.to_string().parse::<HostPattern>().as_ref(), Ok(&pattern));
        if let Ok(host) = right.parse() {
            black_box(pattern.covers(&host));
        }
    }

    // These only have to return without a panic.
    black_box(text.parse::<HostMapping>().is_ok());
    black_box(records::wildcard_matches(left, right.as_bytes()));

    assert!(!records::escape_bytes(bytes).contains(char::is_control));
});
