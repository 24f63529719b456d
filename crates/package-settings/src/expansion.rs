//! The variables that a settings file names, in each of the ways that managers write them.

use std::collections::BTreeMap;
use std::path::Path;

use records::Environment;
use serde_json::Value;

use crate::catalog::Manager;
use crate::formats::{Table, items_of, text_of};

/// A longer property is no part of an address.
const MAX_PROPERTY_LENGTH: usize = 256;

/// Replaces `${NAME}` and its like in each key and value, as `manager` would.
pub(crate) fn expand_table(table: Table, manager: Manager, env: &Environment) -> Table {
    rewrite_table(table, &|text| expand(text, manager, env))
}

/// Replaces `${user.home}`, and each property that a profile in Maven's settings defines.
pub(crate) fn expand_maven_properties(settings: Table, home: &Path) -> Table {
    let mut properties = BTreeMap::from([("user.home".to_owned(), home.display().to_string())]);
    let profiles = settings.get("profiles").and_then(|profiles| profiles.get("profile"));
    for profile in profiles.map(items_of).unwrap_or_default() {
        for (name, value) in
            profile.get("properties").and_then(Value::as_object).into_iter().flatten()
        {
            let value = text_of(value);
            if value.len() <= MAX_PROPERTY_LENGTH {
                properties.insert(name.clone(), value);
            }
        }
    }
    let expand = |text: &str| {
        let mut pieces = text.split("${");
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            match piece.split_once('}').and_then(|(name, rest)| Some((properties.get(name)?, rest)))
            {
                Some((value, rest)) => expanded += &format!("{value}{rest}"),
                None => expanded += &format!("${{{piece}"),
            }
        }
        expanded
    };
    rewrite_table(settings, &expand)
}

fn rewrite_table(table: Table, rewrite: &dyn Fn(&str) -> String) -> Table {
    table.into_iter().map(|(key, value)| (rewrite(&key), rewrite_value(value, rewrite))).collect()
}

fn rewrite_value(value: Value, rewrite: &dyn Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => rewrite(&text).into(),
        Value::Array(items) => items.into_iter().map(|item| rewrite_value(item, rewrite)).collect(),
        Value::Object(table) => rewrite_table(table, rewrite).into(),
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
