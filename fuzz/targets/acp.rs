//! A whole conversation through the ACP gate. A line that starts with `<` is the agent's.

#![no_main]

use std::collections::BTreeSet;

use acp_guard::{Gate, Report, SessionServers, Side};
use mcp_guard::protocol::Line;

/// All that the agent may call in the editor.
const HARMLESS: &[&str] = &[
    "$/cancel_request",
    "auth/status_update",
    "elicitation/create",
    "session/request_permission",
    "session/update",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut gate = Gate::new(SessionServers {
        names: BTreeSet::new(),
        variables: Vec::new(),
        reaches_host_port: Box::new(|_| false),
    });
    for line in bytes.split(|byte| *byte == b'\n') {
        let (sender, line) = match line {
            [b'<', line @ ..] => (Side::Agent, line),
            line => (Side::Editor, line),
        };
        let verdict = match line.strip_prefix(b"+") {
            Some(edge) => gate.on_long_line(sender, edge, edge),
            None => gate.on_line(sender, line),
        };

        if let Some(method) = verdict.forward.as_deref().and_then(method_of) {
            assert!(sender == Side::Editor || HARMLESS.contains(&method.as_str()));
        }
        assert_eq!(verdict.reply.as_deref().and_then(method_of), None);
        for report in verdict.reports {
            assert!(!matches!(report, Report::Notice(text) if text.contains(['\x1b', '\n'])));
        }
    }
});

/// Asserts that `line` is one message that can be read in one way, and returns its method.
fn method_of(line: &str) -> Option<String> {
    assert_eq!(line.find(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']), Some(line.len() - 1));
    let Some(message) = Line::parse(line.as_bytes()).and_then(|mut it| it.messages.pop()) else {
        unreachable!("not JSON-RPC: {line}")
    };
    assert_eq!(message.ambiguity(), None);
    message.method
}
