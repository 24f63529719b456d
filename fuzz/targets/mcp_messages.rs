//! What MCP's peers send: JSON-RPC, server-sent events and definitions.

#![no_main]

use std::hint::black_box;

use mcp_guard::protocol::{self, EventParser, Line, Message, RequestId};
use pins_tofu::Definition;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (head, tail) = bytes.split_at(bytes.len() / 2);
    let at_once = EventParser::default().push(bytes);
    let mut parser = EventParser::default();
    assert_eq!(at_once, [parser.push(head), parser.push(tail)].concat());

    black_box(protocol::id_at_either_end(head, tail));
    black_box(protocol::id_of_broken_response(bytes));

    if let Some(line) = Line::parse(bytes) {
        for message in &line.messages {
            check_message(message);
        }
    }
});

fn check_message(message: &Message<'_>) {
    black_box(message.ambiguity());
    black_box(message.id().map(RequestId::from_json));
    let Ok(value) = message.text.parse::<Value>() else { return };

    // Masking keeps JSON valid, even with a replacement that needs escaping.
    let mask = |text: &[u8]| text.contains(&b'k').then(|| b"\"".to_vec());
    assert!(protocol::mask_values(message.text, mask).parse::<Value>().is_ok());

    if protocol::ambiguity(message.text).is_none() {
        // The canonical form loses nothing, so two definitions with the same pin mean the same.
        assert_eq!(Definition::new(message.text).text().parse().ok(), Some(value));
    }
}
