//! Parses JSON-RPC messages, and builds the error responses that the relay sends itself.

use std::borrow::Borrow;
use std::fmt;

use records::{Code, Refusal};
use serde_json::json;

use crate::json::{self, Object};

/// The largest message, in bytes.
pub const MAX_MESSAGE: usize = 64 << 20;
/// The problem with a message in which a parser that ignores case would find other keys than we do.
pub(crate) const LOOKALIKE_KEY: &str = "a key differs from another only in case";

const ENVELOPE_KEYS: &[&str] = &["jsonrpc", "id", "method", "params", "result", "error"];
/// From 2^53 on, different integers can round to the same `f64`.
const MAX_EXACT_INTEGER: f64 = (1u64 << 53) as f64;
/// How much of each end of a broken response is searched for its id.
const BROKEN_EDGE_SIZE: usize = 256;

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
/// The error code of Airlock's other refusals. It is outside the range that MCP reserves.
const REFUSED: i32 = -31000;

/// One of the relay's two peers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// The program that uses the server.
    Client,
    /// The MCP server.
    Server,
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Client => "client",
            Self::Server => "server",
        })
    }
}

/// A request's id in canonical form, so that `1` equals `1.0`, and `"a"` equals `"\u0061"`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct RequestId(String);

impl RequestId {
    /// The id whose JSON text is `json`.
    pub fn from_json(json: &str) -> Self {
        if let Ok(number) = json.parse::<f64>()
            && number.abs() < MAX_EXACT_INTEGER
        {
            return Self(number.to_string());
        }
        match serde_json::from_str::<String>(json) {
            Ok(text) => Self(json::quote(&text)),
            Err(_) => Self(json.into()),
        }
    }
}

/// A request, a notification or a response.
#[derive(Debug)]
pub struct Message<'a> {
    /// The message as it was written.
    pub text: &'a str,
    /// Its outermost members.
    pub members: Object<'a>,
    /// Its method, if it has one that is a string.
    pub method: Option<String>,
}

impl<'a> Message<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let members = Object::parse(text)?;
        if !["jsonrpc", "id", "method"].iter().any(|key| members.has(key)) {
            return None;
        }
        Some(Self { text, method: members.string("method"), members })
    }

    /// The JSON text of its id.
    pub fn id(&self) -> Option<&'a str> {
        self.members.non_null("id")
    }

    /// The id, if this is a request.
    pub(crate) fn request_id(&self) -> Option<&'a str> {
        if self.members.has("method") { self.id() } else { None }
    }

    /// The id, if this is a response.
    pub(crate) fn response_id(&self) -> Option<&'a str> {
        if self.members.has("method") { None } else { self.id() }
    }

    pub(crate) fn params(&self) -> Object<'a> {
        self.members.object("params")
    }

    /// Why two parsers could read it differently, if they could.
    pub fn ambiguity(&self) -> Option<&'static str> {
        if self.members.has_lookalike_of(ENVELOPE_KEYS) {
            return Some(LOOKALIKE_KEY);
        }
        let is_method_text = self.method.as_ref().is_some_and(|method| !method.contains('\0'));
        if self.members.has("method") && (self.members.has("result") || !is_method_text) {
            return Some("it is neither a request nor a response");
        }
        json::ambiguity(self.text)
    }
}

/// One line of the stream, which has one message or a batch of them.
#[derive(Debug)]
pub struct Line<'a> {
    /// Its messages. There is at least one.
    pub messages: Vec<Message<'a>>,
    /// Whether the messages are in an array.
    pub is_batch: bool,
}

impl<'a> Line<'a> {
    /// Returns `None` unless `line` is JSON-RPC.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let text = str::from_utf8(line).ok()?.trim_matches([' ', '\t', '\r', '\n']);
        if !text.starts_with('[') {
            return Some(Self { messages: vec![Message::parse(text)?], is_batch: false });
        }
        // Some readers end a line at a carriage return. `Message::ambiguity` finds one inside a
        // message, but not one between two.
        let items = json::array_items(text)?;
        if items.is_empty() || text.contains('\r') {
            return None;
        }
        let messages = items.into_iter().map(Message::parse).collect::<Option<_>>()?;
        Some(Self { messages, is_batch: true })
    }

    /// The bytes of a line like this one, with `messages` in place of its own. Returns `None` if
    /// there are no messages.
    pub(crate) fn rebuild(&self, messages: &[impl Borrow<str>]) -> Option<Vec<u8>> {
        if messages.is_empty() {
            return None;
        }
        let joined = messages.join(",");
        let line = if self.is_batch { format!("[{joined}]\n") } else { joined + "\n" };
        Some(line.into())
    }
}

/// The messages in `line`. There are none unless it is JSON-RPC.
pub(crate) fn messages_in(line: &[u8]) -> Vec<Message<'_>> {
    Line::parse(line).map_or_else(Vec::new, |line| line.messages)
}

/// The error response to the request whose id has the JSON text `id`.
pub fn error_response(id: Option<&str>, refusal: &Refusal) -> String {
    let code = match refusal.code() {
        Code::MessageInvalid if id.is_none() => PARSE_ERROR,
        Code::MessageInvalid => INVALID_REQUEST,
        _ => REFUSED,
    };
    let error =
        json!({ "code": code, "message": refusal.to_string(), "data": { "code": refusal.code() } });
    format!(r#"{{"jsonrpc":"2.0","id":{},"error":{error}}}"#, id.unwrap_or("null"))
}

/// Like [`error_response`], as a line of its own.
pub(crate) fn error_line(id: Option<&str>, refusal: &Refusal) -> Vec<u8> {
    let line = error_response(id, refusal) + "\n";
    line.into_bytes()
}

/// The refusal of a malformed or ambiguous message from `side`.
pub(crate) fn invalid(side: Side, problem: &str) -> Refusal {
    let cause = format!("a message from the {side} was refused: {problem}");
    Refusal::new(Code::MessageInvalid, cause, format!("Report it to the {side}'s authors."))
}

/// The refusal of a message from `side` that is over the size limit.
pub fn too_large(side: Side) -> Refusal {
    let cause = format!("a message from the {side} is larger than {} MiB", MAX_MESSAGE >> 20);
    Refusal::new(Code::LimitExceeded, cause, "Ask for less at a time.")
}

/// Finds the id of a message of which only the two ends were kept.
///
/// The id comes before the payload or after it. So this cuts each end at a comma and closes it
/// with a brace, until it has a whole object with an id.
pub fn id_at_either_end(head: &[u8], tail: &[u8]) -> Option<String> {
    let id_in = |object: String| Some(Object::parse(&object)?.non_null("id")?.to_owned());

    let head = String::from_utf8_lossy(head);
    for (comma, _) in head.rmatch_indices(',') {
        if let Some(id) = id_in(format!("{}}}", head.get(..comma)?)) {
            return Some(id);
        }
    }
    let tail = String::from_utf8_lossy(tail);
    for (comma, _) in tail.match_indices(',') {
        if let Some(id) = id_in(format!("{{{}", tail.get(comma + 1..)?)) {
            return Some(id);
        }
    }
    None
}

/// Finds the id in a line that was meant as a response but is not JSON, such as one with a `NaN`.
pub fn id_of_broken_response(line: &[u8]) -> Option<String> {
    let head = line.get(..BROKEN_EDGE_SIZE).unwrap_or(line);
    let tail = line.get(line.len().saturating_sub(BROKEN_EDGE_SIZE)..)?;

    let head_has = |key: &[u8]| memchr::memmem::find(head, key).is_some();
    let is_response = line.starts_with(b"{") && (head_has(b"\"result\"") || head_has(b"\"error\""));
    if is_response { id_at_either_end(head, tail) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_outermost_id_is_found() {
        let id = |head: &str, tail: &str| id_at_either_end(head.as_bytes(), tail.as_bytes());
        assert_eq!(
            id(r#"{"jsonrpc":"2.0", "id": "a,b", "result":{"id":1,"x":"aa"#, "aa\"}}").unwrap(),
            r#""a,b""#
        );
        assert_eq!(
            id(r#"{"result":{"id":1,"x":"aa"#, r#"a","id":2},"jsonrpc":"2.0","id":3}"#).unwrap(),
            "3"
        );
        assert_eq!(id(r#"{"params":{"id":1,"x":"aa"#, r#"a","id":2}}"#), None);
    }
}
