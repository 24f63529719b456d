//! What a hook runs, and whether it can come along. Pure.
//!
//! A hook is a shell command, a list of a program and its arguments, or a table with one of those.

use records::{is_secret_name, may_quote_secret, shell_quote};
use serde_json::Value;

use super::keys::strings_in;
use crate::expansion::sole_variable;

/// The keys of a hook's table that hold its command or its program.
const COMMAND_KEYS: &[&str] = &["bash", "command", "exec"];

/// Why a hook stays outside.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum HookProblem {
    MayQuoteSecret,
    /// It would fail to connect, and most agents then go on as if it had agreed.
    CallsUrl,
}

impl HookProblem {
    /// Completes the sentence "the hook …".
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::MayQuoteSecret => "may quote a secret",
            Self::CallsUrl => "calls a URL, which the sandbox may not reach",
        }
    }
}

/// Whether `value` is a list of hooks, and not the words of one.
pub(crate) fn is_list_of_hooks(value: &Value) -> bool {
    value.as_array().is_some_and(|items| items.iter().all(Value::is_object))
}

pub(crate) fn problem_with(hook: &Value) -> Option<HookProblem> {
    if hook.get("url").is_some() {
        return Some(HookProblem::CallsUrl);
    }
    let mut variables = hook.get("env").and_then(Value::as_object).into_iter().flatten();
    let sets_a_secret = variables.any(|(name, value)| {
        let kinds = [config_layers::Expansion::Braces, config_layers::Expansion::Dollar];
        is_secret_name(name) && value.as_str().is_some_and(|v| sole_variable(v, &kinds).is_none())
    });
    let quotes_a_secret =
        strings_in(hook).into_iter().any(may_quote_secret) || may_quote_secret(&command_of(hook));
    if sets_a_secret || quotes_a_secret { Some(HookProblem::MayQuoteSecret) } else { None }
}

/// What `hook` runs, as a shell command.
pub(crate) fn command_of(hook: &Value) -> String {
    match hook {
        Value::String(command) => command.clone(),
        Value::Array(words) => {
            let quote = |word: &str| String::from_utf8_lossy(&shell_quote(word.as_bytes())).into();
            let quoted: Vec<String> = words.iter().filter_map(Value::as_str).map(quote).collect();
            quoted.join(" ")
        }
        Value::Object(table) => {
            let command = COMMAND_KEYS.iter().find_map(|key| table.get(*key));
            let parts: Vec<String> =
                command.into_iter().chain(table.get("args")).map(command_of).collect();
            parts.join(" ")
        }
        _ => String::new(),
    }
}
