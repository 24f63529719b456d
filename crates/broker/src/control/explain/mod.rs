//! Answers `airlock why`, by asking the same plan and verdict that enforce the policy.
//!
//! The lines that it returns are not yet escaped.

mod hosts;
mod loopback;
mod paths;
mod rules;
mod sandbox;
mod sockets;
mod variables;

use std::path::Path;

use records::Refusal;
use session_shim::WhyQuery;

pub(crate) use self::sandbox::{Asker, Sandbox};
use crate::events::Entry;

const MAX_LATEST_DENIALS: usize = 10;

/// Says whether the agent in `sandbox` may use a path, a host or a variable, and why.
pub(crate) fn explain(
    question: &WhyQuery,
    sandbox: &Sandbox<'_>,
    asker: Asker,
) -> Result<Vec<String>, Refusal> {
    match question {
        // The caller lists the latest denials from the log, so there is nothing to explain.
        WhyQuery::Latest => Ok(Vec::new()),
        WhyQuery::Path(path) => paths::explain(Path::new(path), sandbox.project, sandbox.policy),
        WhyQuery::Socket(path) => Ok(sockets::explain(Path::new(path), sandbox.project)),
        WhyQuery::Host(text) => hosts::explain(text, sandbox, asker),
        WhyQuery::Variable(name) => variables::explain(name, sandbox),
    }
}

/// The last few distinct denials among `entries`, oldest first.
pub(crate) fn explain_latest_denials(entries: &[Entry]) -> Vec<String> {
    let mut newest_first: Vec<&Entry> = Vec::new();
    for entry in entries.iter().rev() {
        if newest_first.len() == MAX_LATEST_DENIALS {
            break;
        }
        let is_repeat = newest_first.iter().any(|newer| newer.event == entry.event);
        if entry.event.is_denial() && !is_repeat {
            newest_first.push(entry);
        }
    }
    if newest_first.is_empty() {
        return vec!["Nothing has been denied.".into()];
    }

    let mut lines: Vec<_> = newest_first.iter().rev().map(ToString::to_string).collect();
    lines.push("`airlock why HOST` says what would allow one.".into());
    lines
}
