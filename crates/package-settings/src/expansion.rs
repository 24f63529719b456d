//! The variables that a settings file names, in each of the ways that managers write them.

use records::Environment;
use serde_json::Value;

use crate::catalog::Manager;
use crate::formats::Table;

/// Replaces `${NAME}` and its like in each key and value, as `manager` would.
pub(crate) fn expand_table(table: Table, manager: Manager, env: &Environment) -> Table {
    let expand_entry = |(key, value): (String, Value)| {
        (expand(&key, manager, env), expand_value(value, manager, env))
    };
    table.into_iter().map(expand_entry).collect()
}

fn expand_value(value: Value, manager: Manager, env: &Environment) -> Value {
    match value {
        Value::String(text) => expand(&text, manager, env).into(),
        Value::Array(items) => {
            items.into_iter().map(|item| expand_value(item, manager, env)).collect()
        }
        Value::Object(table) => expand_table(table, manager, env).into(),
        other => other,
    }
}

/// A variable that is not set, and has no default, stays as it is written.
fn expand(text: &str, manager: Manager, env: &Environment) -> String {
    if [Manager::Pip, Manager::Uv, Manager::Go, Manager::Cargo, Manager::Gradle].contains(&manager)
    {
        return text.to_owned();
    }
    let mut pieces = text.split('$');
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let allows_no_braces = matches!(manager, Manager::Bun | Manager::Conda);
        let reference =
            Reference::at_start_of(piece).filter(|it| it.has_braces || allows_no_braces);
        let replaced = reference.and_then(|reference| {
            let value = env.non_empty(reference.name).and_then(|value| value.to_str());
            Some(format!("{}{}", value.or(reference.default)?, reference.rest))
        });
        expanded += &replaced.unwrap_or_else(|| format!("${piece}"));
    }
    expanded
}

/// The variable that `text` names, if it is nothing but that.
pub(crate) fn whole_variable(text: &str) -> Option<&str> {
    let reference = Reference::at_start_of(text.strip_prefix('$')?)?;
    reference.rest.is_empty().then_some(reference.name)
}

struct Reference<'a> {
    name: &'a str,
    default: Option<&'a str>,
    has_braces: bool,
    /// The text after it.
    rest: &'a str,
}

impl<'a> Reference<'a> {
    /// Reads what follows a `$`: `NAME`, `{NAME}`, `{env.NAME}`, `{NAME?}` or `{NAME:-default}`.
    fn at_start_of(text: &'a str) -> Option<Self> {
        let split_name = |text: &'a str| {
            let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            text.split_at(end.unwrap_or(text.len()))
        };
        let Some(braced) = text.strip_prefix('{') else {
            let (name, rest) = split_name(text);
            return Some(Self { name, default: None, has_braces: false, rest });
        };
        let (inside, rest) = braced.split_once('}')?;
        let (name, after) = split_name(inside.strip_prefix("env.").unwrap_or(inside));
        let default = match after {
            "" => None,
            "?" => Some(""),
            _ => Some(after.strip_prefix(":-").or(after.strip_prefix('-'))?),
        };
        Some(Self { name, default, has_braces: true, rest })
    }
}
