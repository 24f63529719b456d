//! A whole conversation through the MCP relay's gate. A line that starts with `<` is the server's.

#![no_main]

use std::hint::black_box;
use std::sync::Arc;

use mcp_guard::RelaySettings;
use mcp_guard::protocol::{self, Gate, LineReader, Output, ReadLine, Side};
use pins_tofu::{PinFile, Scope, ServerId};

/// This is small, so that the fuzzer gets past it.
const MAX_MESSAGE: usize = 2048;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(directory) = tempfile::tempdir_in("/dev/shm") else {
        unreachable!("no room in /dev/shm")
    };
    let server = ServerId { name: "a".into(), scope: Scope::User };
    let settings = RelaySettings {
        pins: PinFile::of(&directory.path().join("pins"), &server),
        server,
        mask: None,
        reporter: Arc::new(|text| assert!(!text.contains('\x1b'))),
    };
    let mut gate =
        Gate::new(settings, MAX_MESSAGE).unwrap_or_else(|refusal| unreachable!("{refusal}"));

    let mut lines = LineReader::new(bytes, MAX_MESSAGE);
    loop {
        match lines.next_line() {
            ReadLine::Line([b'<', line @ ..]) => {
                if let Some(for_client) = gate.on_server_line(line) {
                    assert_is_json(&for_client);
                }
            }
            ReadLine::Line(line) => assert_all_json(&gate.on_client_line(line)),
            ReadLine::TooLong { head, tail } => {
                black_box(protocol::id_at_either_end(&head, &tail));
            }
            ReadLine::End => break,
        }
        assert_all_json(&gate.resume());
    }
    assert_is_json(&gate.abandon(&protocol::too_large(Side::Server)));
});

fn assert_all_json(output: &Output<'_>) {
    for lines in output.to_client.iter().chain(&output.to_server) {
        assert_is_json(lines);
    }
}

fn assert_is_json(lines: &[u8]) {
    for line in lines.split_inclusive(|byte| *byte == b'\n') {
        assert!(serde_json::from_slice::<serde::de::IgnoredAny>(line).is_ok());
    }
}
