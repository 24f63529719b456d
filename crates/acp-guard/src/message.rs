//! Reads and writes JSON-RPC's envelope. Pure.

use std::fmt;

use mcp_guard::protocol::{Message, error_response, quote};
use records::Refusal;

/// The longest id, in bytes. Ids are kept until they are answered.
const MAX_ID: usize = 256;
/// How many characters of a name that a peer has chosen are shown.
const MAX_SHOWN: usize = 80;
/// JSON allows these in a string, and some readers end a line at them.
const LINE_BREAKS: [(char, &str); 3] =
    [('\u{85}', "\\u0085"), ('\u{2028}', "\\u2028"), ('\u{2029}', "\\u2029")];

/// One of the gate's two peers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// The protocol's client, which has no sandbox.
    Editor,
    /// The command in the sandbox.
    Agent,
}

impl Side {
    pub(crate) fn other(self) -> Self {
        match self {
            Self::Editor => Self::Agent,
            Self::Agent => Self::Editor,
        }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Editor => "editor",
            Self::Agent => "agent",
        })
    }
}

/// A message that can be read in only one way. Ids and values are JSON text.
pub(crate) enum Envelope<'a> {
    /// A request, or with no id a notification.
    Call { id: Option<&'a str>, method: &'a str, params: Option<&'a str> },
    /// The response to a request.
    Response { id: &'a str, answer: Answer<'a> },
}

/// How a request has ended.
#[derive(Clone, Copy)]
pub(crate) enum Answer<'a> {
    Result(&'a str),
    Error(&'a str),
}

impl<'a> Envelope<'a> {
    /// Returns what is wrong with `message`, if it is not plainly a call or a response.
    pub(crate) fn read(message: &'a Message<'a>) -> Result<Self, &'static str> {
        if let Some(problem) = message.ambiguity() {
            return Err(problem);
        }
        let members = &message.members;
        if members.string("jsonrpc").as_deref() != Some("2.0") {
            return Err("it is not JSON-RPC 2.0");
        }
        let id = members.get("id");
        if id.is_some_and(|id| !is_usable_id(id)) {
            return Err("its id is not a number or a short string");
        }
        match (message.method.as_deref(), id, members.get("result"), members.non_null("error")) {
            (Some(method), id, None, None) => {
                Ok(Self::Call { id, method, params: members.get("params") })
            }
            (None, Some(id), Some(result), None) => {
                Ok(Self::Response { id, answer: Answer::Result(result) })
            }
            (None, Some(id), None, Some(error)) => {
                Ok(Self::Response { id, answer: Answer::Error(error) })
            }
            _ => Err("it is neither a request nor a response"),
        }
    }

    /// The message as a line, with its line break.
    pub(crate) fn to_line(&self) -> String {
        let members = match self {
            Self::Call { id, method, params } => {
                let id = id.map(|id| format!(r#""id":{id},"#)).unwrap_or_default();
                let params = params.map(|it| format!(r#","params":{it}"#)).unwrap_or_default();
                format!(r#"{id}"method":{}{params}"#, quote(method))
            }
            Self::Response { id, answer: Answer::Result(result) } => {
                format!(r#""id":{id},"result":{result}"#)
            }
            Self::Response { id, answer: Answer::Error(error) } => {
                format!(r#""id":{id},"error":{error}"#)
            }
        };
        as_one_line(format!(r#"{{"jsonrpc":"2.0",{members}}}"#))
    }
}

/// The line that answers the request `id` with `refusal`.
pub(crate) fn refusal_line(id: Option<&str>, refusal: &Refusal) -> String {
    as_one_line(error_response(id, refusal))
}

/// Whether the JSON text `id` is a number or a string, and short enough to keep.
pub(crate) fn is_usable_id(id: &str) -> bool {
    id.len() <= MAX_ID && id.starts_with(|c: char| c == '"' || c == '-' || c.is_ascii_digit())
}

/// The start of a name that a peer has chosen, for a message to the user.
pub(crate) fn shorten(name: &str) -> String {
    name.chars().take(MAX_SHOWN).collect()
}

fn as_one_line(mut json: String) -> String {
    for (character, escaped) in LINE_BREAKS {
        if json.contains(character) {
            json = json.replace(character, escaped);
        }
    }
    json + "\n"
}
