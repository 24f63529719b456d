//! A model that makes the calls which it is given, and then ends the turn. It speaks Anthropic's,
//! Google's and both of OpenAI's formats.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};

use crate::http::{self, Request, Response};

/// It is one character, because an agent may draw a longer text in pieces.
pub(super) const DONE: &str = "¤";

/// One answer of the model's.
#[derive(Debug, Clone)]
pub(super) enum Step {
    /// A call of a tool. A name with a slash has a namespace before that.
    Call {
        name: &'static str,
        arguments: Value,
    },
    Text(String),
}

pub(super) struct Model {
    pub(super) address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    steps: VecDeque<Step>,
    requests: String,
}

impl Model {
    pub(super) fn start() -> std::io::Result<Self> {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let address = http::serve(move |request| respond(&request, &mut lock(&shared)))?;
        Ok(Self { address, state })
    }

    /// Forgets the requests so far, and gives the answers for the next turn.
    pub(super) fn prepare(&self, steps: Vec<Step>) {
        *lock(&self.state) = State { steps: steps.into(), requests: String::new() };
    }

    /// Every request of this turn, whole.
    pub(super) fn requests(&self) -> String {
        lock(&self.state).requests.clone()
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

fn respond(request: &Request, state: &mut State) -> Response {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    state.requests += &format!("{}{}\n", request.head, request.body);
    let first_line = request.head.lines().next().unwrap_or_default();
    let body: Value = serde_json::from_str(&request.body).unwrap_or_default();

    // Agents also ask for titles and summaries, and offer no tools then.
    let has_tools =
        body.get("tools").and_then(Value::as_array).is_some_and(|tools| !tools.is_empty());
    let is_next = match state.steps.front() {
        Some(Step::Call { .. }) => has_tools,
        _ => first_line.starts_with("POST"),
    };
    let next = if is_next { state.steps.pop_front() } else { None };
    let step = next.unwrap_or(Step::Text(if has_tools { DONE } else { "A title" }.into()));
    let id = format!("call_{}", CALLS.fetch_add(1, Ordering::Relaxed));

    let events = if first_line.contains("/messages") && !first_line.contains("count_tokens") {
        anthropic_events(&step, &id)
    } else if first_line.starts_with("POST") && first_line.contains("/responses") {
        responses_events(&step, &id)
    } else if first_line.contains("/chat/completions") && body.get("stream") == Some(&true.into()) {
        chat_events(&step, &id)
    } else if first_line.contains(":streamGenerateContent") {
        vec![google_answer(&step)]
    } else {
        let whole = if first_line.contains(":generateContent") {
            google_answer(&step)
        } else {
            chat_answer()
        };
        return Response { content_type: "application/json", body: whole.to_string() };
    };

    let mut body = String::new();
    for event in events {
        if let Some(kind) = event.get("type").and_then(Value::as_str) {
            body += &format!("event: {kind}\n");
        }
        body += &format!("data: {}\n\n", event.as_str().map_or(event.to_string(), String::from));
    }
    Response { content_type: "text/event-stream", body }
}

fn anthropic_events(step: &Step, id: &str) -> Vec<Value> {
    let (block, delta, reason) = match step {
        Step::Call { name, arguments } => (
            json!({ "type": "tool_use", "id": id, "name": name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": arguments.to_string() }),
            "tool_use",
        ),
        Step::Text(text) => (
            json!({ "type": "text", "text": "" }),
            json!({ "type": "text_delta", "text": text }),
            "end_turn",
        ),
    };
    let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
    let message = json!({
        "id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": "mock",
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

fn responses_events(step: &Step, id: &str) -> Vec<Value> {
    let item = match step {
        Step::Call { name, arguments } => {
            let namespace = name.split_once('/').map(|(namespace, _)| namespace);
            json!({
                "type": "function_call", "call_id": id, "arguments": arguments.to_string(),
                "namespace": namespace, "name": name.rsplit('/').next(),
            })
        }
        Step::Text(text) => json!({
            "type": "message", "role": "assistant", "id": format!("msg_{id}"),
            "content": [{ "type": "output_text", "text": text }],
        }),
    };
    vec![
        json!({ "type": "response.created", "response": { "id": id } }),
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "id": id } }),
    ]
}

fn chat_events(step: &Step, id: &str) -> Vec<Value> {
    let (delta, reason) = match step {
        Step::Call { name, arguments } => {
            let function = json!({ "name": name, "arguments": arguments.to_string() });
            let call = json!({ "index": 0, "id": id, "type": "function", "function": function });
            (json!({ "role": "assistant", "tool_calls": [call] }), "tool_calls")
        }
        Step::Text(text) => (json!({ "role": "assistant", "content": text }), "stop"),
    };
    let chunk = |choice: Value, usage: Value| {
        json!({
            "id": id, "object": "chat.completion.chunk", "created": 1, "model": "mock",
            "choices": [choice], "usage": usage,
        })
    };
    let usage = json!({ "prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2 });
    vec![
        chunk(json!({ "index": 0, "delta": delta }), Value::Null),
        chunk(json!({ "index": 0, "delta": {}, "finish_reason": reason }), usage),
        "[DONE]".into(),
    ]
}

/// An answer that is not streamed. It also does for a list of models.
fn chat_answer() -> Value {
    let message = json!({ "role": "assistant", "content": "A title" });
    let choice = json!({ "index": 0, "message": message, "finish_reason": "stop" });
    json!({ "id": "1", "object": "chat.completion", "model": "mock", "choices": [choice], "data": [] })
}

fn google_answer(step: &Step) -> Value {
    let part = match step {
        Step::Call { name, arguments } => {
            json!({ "functionCall": { "name": name, "args": arguments } })
        }
        Step::Text(text) => json!({ "text": text }),
    };
    json!({ "candidates": [{ "content": { "role": "model", "parts": [part] }, "finishReason": "STOP" }] })
}
