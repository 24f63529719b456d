//! A model that asks for one shell call and then ends the turn, in Anthropic's and OpenAI's formats.

use std::net::SocketAddr;
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};

use crate::http::{self, Request, Response};

pub(super) const DONE: &str = "The turn is over.";

pub(super) struct Model {
    pub(super) address: SocketAddr,
    requests: Receiver<String>,
}

impl Model {
    pub(super) fn start(shell_call: &'static str) -> std::io::Result<Self> {
        let (sender, requests) = channel();
        let address = http::serve(move |request| {
            #[expect(clippy::let_underscore_must_use, reason = "the turn may be over already")]
            let _ = sender.send(format!("{}{}", request.head, request.body));
            respond(&request, shell_call)
        })?;
        Ok(Self { address, requests })
    }

    /// Every request so far, whole.
    pub(super) fn requests(&self) -> String {
        self.requests.try_iter().collect()
    }
}

/// Asks for `shell_call`, or ends the turn if the request has that call's result.
fn respond(request: &Request, shell_call: &str) -> Response {
    let call_unless = |result_marker| {
        if request.body.contains(result_marker) { None } else { Some(shell_call) }
    };
    let events = if request.head.starts_with("POST /v1/messages") {
        anthropic_events(call_unless(r#""type":"tool_result""#))
    } else if request.head.starts_with("POST /v1/responses") {
        openai_events(call_unless(r#""type":"function_call_output""#))
    } else {
        return Response { content_type: "application/json", body: "{}".into() };
    };

    let mut body = String::new();
    for event in events {
        let kind = event.get("type").and_then(Value::as_str).unwrap_or("");
        body += &format!("event: {kind}\ndata: {event}\n\n");
    }
    Response { content_type: "text/event-stream", body }
}

fn anthropic_events(shell_call: Option<&str>) -> Vec<Value> {
    let (block, delta, reason) = match shell_call {
        Some(command) => (
            json!({ "type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": json!({ "command": command }).to_string() }),
            "tool_use",
        ),
        None => (
            json!({ "type": "text", "text": "" }),
            json!({ "type": "text_delta", "text": DONE }),
            "end_turn",
        ),
    };
    let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
    let message = json!({
        "id": format!("msg_{reason}"), "type": "message", "role": "assistant", "model": "mock",
        "content": [], "usage": usage,
    });
    vec![
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ]
}

fn openai_events(shell_call: Option<&str>) -> Vec<Value> {
    let item = match shell_call {
        Some(command) => json!({
            "type": "function_call", "call_id": "call_1", "name": "exec_command",
            "arguments": json!({ "cmd": command }).to_string(),
        }),
        None => json!({
            "type": "message", "role": "assistant", "id": "msg_1",
            "content": [{ "type": "output_text", "text": DONE }],
        }),
    };
    vec![
        json!({ "type": "response.created", "response": { "id": "resp_1" } }),
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "id": "resp_1" } }),
    ]
}
