//! The socket addresses that the seccomp supervisor copies out of a sandbox's memory.

#![no_main]

use confine::SocketAddress;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Any input may be refused, but none may cause a panic.
    if let Ok(SocketAddress::Path(path)) = SocketAddress::parse(bytes) {
        assert!(!path.contains(&0), "the kernel would end this path sooner");
    }
});
