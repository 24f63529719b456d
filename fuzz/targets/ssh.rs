//! Requests to the ssh-agent, and `known_hosts`.

#![no_main]

use ssh_filter::{filter, known_hosts, wire};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let key = [wire::string(b"ssh-ed25519"), wire::string(&[7; 32])].concat();
    let rules = filter::Rules { keys: vec![b"key".into()], host_keys: vec![key], sign: false };
    let mut filter = filter::Filter::new(&rules);
    // Nobody here holds the host's key.
    for request in bytes.split(|it| *it == 0xff) {
        assert!(!matches!(filter.decide(request), filter::Decision::Sign(_)));
    }
    filter.offered(bytes);
    let mut reader = wire::Reader(bytes);
    let [key, signature] = [(); 2].map(|()| reader.string().unwrap_or_default());
    wire::verify(key, b"id", signature);
    let listed: Vec<_> = ["a.test:22", "*.b.test:2222"].into_iter().flat_map(str::parse).collect();
    known_hosts::parse(&String::from_utf8_lossy(bytes), &listed);
});
