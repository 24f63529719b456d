//! A whole conversation through the MCP relay's gate. A line that starts with `<` is the server's.

#![no_main]
#![allow(
    dead_code,
    unused_imports,
    unreachable_pub,
    reason = "only the parsers of the files below are used"
)]

#[path = "../../crates/mcp-guard/src/relay/gate.rs"]
mod gate;
#[path = "../../crates/mcp-guard/src/json.rs"]
mod json;
#[path = "../../crates/mcp-guard/src/relay/lines.rs"]
mod lines;
#[path = "../../crates/mcp-guard/src/relay/message.rs"]
mod message;
#[path = "../../crates/mcp-guard/src/relay/pinning.rs"]
mod pinning;

use std::sync::Arc;

use mcp_guard::{Mask, Reporter};
use pins_tofu::{PinFile, Scope, ServerId};
use records::escape_bytes as diagnostic;

/// Small, so that the fuzzer gets past it.
const MAX_MESSAGE: usize = 2048;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(directory) = tempfile::tempdir_in("/dev/shm") else {
        unreachable!("no room in /dev/shm")
    };
    let server = ServerId { name: "a".into(), scope: Scope::User };
    let file = PinFile::of(&directory.path().join("pins"), &server);
    let reporter: Reporter = Arc::new(|text| assert!(!text.contains('\x1b')));
    let pinning = pinning::Pinning::open(server, file, reporter.clone());
    let pinning = pinning.unwrap_or_else(|refusal| unreachable!("{refusal}"));
    let (mut gate, mut lines) =
        (gate::Gate::new(pinning, None, reporter), lines::Lines::new(bytes));
    loop {
        match lines.next() {
            lines::Next::Line([b'<', line @ ..]) => {
                gate.server_said(line).into_iter().for_each(|said| assert_is_json(&said));
            }
            lines::Next::Line(line) => assert_all_json(gate.client_said(line)),
            lines::Next::TooLong { head, tail } => _ = message::id_at_either_end(&head, &tail),
            lines::Next::End => break,
        }
        assert_all_json(gate.resume());
    }
    assert_is_json(&gate.abandon(&message::too_large("server")));
});

fn assert_all_json(output: gate::Output<'_>) {
    output.to_client.iter().chain(&output.to_server).for_each(|said| assert_is_json(said));
}

fn assert_is_json(lines: &[u8]) {
    for line in lines.split_inclusive(|byte| *byte == b'\n') {
        assert!(serde_json::from_slice::<serde::de::IgnoredAny>(line).is_ok());
    }
}
