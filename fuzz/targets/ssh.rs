//! Requests to the ssh-agent, its replies, hosts' signatures, and `known_hosts`.

#![no_main]

use records::HostPattern;
use ssh_filter::filter::{Decision, Filter, Rules};
use ssh_filter::{known_hosts, signature, wire};

/// The input is split into requests at this byte.
const SEPARATOR: u8 = 0xff;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let host_key = [wire::string(b"ssh-ed25519"), wire::string(&[7; 32])].concat();
    let rules =
        Rules { keys: vec![b"key".into()], host_keys: vec![host_key], may_sign_git_objects: false };
    let mut filter = Filter::new(&rules);
    // The fuzzer does not have the host's private key, so nothing may be signed.
    for request in bytes.split(|byte| *byte == SEPARATOR) {
        assert!(!matches!(filter.decide(request), Decision::Sign(_)));
    }

    // The rest may give any result, and must only not panic.
    filter.filter_key_list(bytes);

    let mut reader = wire::Reader(bytes);
    let key = reader.string().unwrap_or_default();
    let signature = reader.string().unwrap_or_default();
    let _is_valid = signature::verify(key, b"id", signature).is_ok();

    let listed: Vec<HostPattern> =
        ["a.test:22", "*.b.test:2222"].into_iter().flat_map(str::parse).collect();
    known_hosts::parse(&String::from_utf8_lossy(bytes), &listed);
});
