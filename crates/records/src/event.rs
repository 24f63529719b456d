//! What a session records of its decisions.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::escape::escape;
use crate::refusal::Code;

/// One decision. It holds no secret and no query string; its text is hostile, and not yet escaped.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Event {
    /// A connection was allowed, by `rule` or else because unlisted hosts are.
    Connection { host: String, port: u16, rule: Option<String> },
    /// A route let a request through.
    Request { host: String, port: u16, method: String, path: String },
    /// A connection is waiting for the user to allow its host.
    Held { host: String, port: u16 },
    /// The proxy refused a host or a request.
    Denial { code: Code, subject: String, reason: String },
    /// A call of a tool ended.
    Tool { name: String, subcommand: String, status: u8 },
    /// The user's SSH agent was asked to sign.
    Signature { purpose: String },
    /// The user allowed a host.
    Allow { host: String },
    /// The user denied a host.
    Deny { host: String },
    /// The user gave a running session a path or a port, or said yes to one call.
    Grant { what: String },
    /// The user took back a host or a port.
    Revoke { what: String },
    /// The agent asked the user for something.
    Ask { id: String, what: String },
    /// The user ran a command in the session's sandbox.
    Join,
    /// Any other refusal.
    Refusal { code: Code, cause: String },
}

impl Event {
    /// Whether something was refused, or is being held and may yet be refused.
    pub fn is_denial(&self) -> bool {
        match self {
            Self::Refusal { code, .. } => *code != Code::CommandNotFound,
            _ => matches!(self, Self::Held { .. } | Self::Denial { .. }),
        }
    }
}

impl fmt::Display for Event {
    /// Writes the event as one line, escaped.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = match self {
            Self::Connection { host, port, rule: Some(_) } => format!("allowed {host}:{port}"),
            Self::Connection { host, port, rule: None } => {
                format!("allowed {host}:{port}, though unlisted")
            }
            Self::Request { host, port, method, path } => {
                format!("routed {method} {host}:{port}{path}")
            }
            Self::Held { host, port } => format!("holding {host}:{port} for `airlock allow`"),
            Self::Denial { code, subject, reason } => format!("{code} {subject}: {reason}"),
            Self::Tool { name, subcommand, status } => {
                let command = format!("{name} {subcommand}");
                format!("ran {}: status {status}", command.trim_end())
            }
            Self::Signature { purpose } => format!("signed {purpose}"),
            Self::Allow { host } => format!("the user allowed {host}"),
            Self::Deny { host } => format!("the user denied {host}"),
            Self::Grant { what } => format!("the user let the agent {what}"),
            Self::Revoke { what } => format!("the user took back {what}"),
            Self::Ask { id, what } => format!("the agent asked to {what} ({id})"),
            Self::Join => "the user joined the session".into(),
            Self::Refusal { code, cause } => format!("{code}: {cause}"),
        };
        f.write_str(&escape(&line))
    }
}
