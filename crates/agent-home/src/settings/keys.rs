//! The patterns by which a profile names the keys of a settings file. Pure.
//!
//! A pattern has dots between its parts. A part may have a `*`, or be `{project}` or `{above}`. A
//! last part `**` matches any number of keys.

use std::path::Path;

use records::wildcard_matches;
use serde_json::Value;

use crate::document::Table;
use crate::project_paths::ProjectPaths;

/// The keys that lead to a value, from the top of its file.
pub(crate) type KeyPath = Vec<String>;

/// Matches keys against patterns, for one project.
#[derive(Debug, Clone, Copy)]
pub(crate) struct KeyMatcher<'a>(pub(crate) &'a ProjectPaths);

impl KeyMatcher<'_> {
    /// Whether one of `patterns` matches all of `path`.
    pub(crate) fn matches(self, patterns: &[String], path: &[String]) -> bool {
        patterns.iter().any(|pattern| matches!(self.rest_of(pattern, path), Some("" | "**")))
    }

    /// Whether one of `patterns` matches `path`, or a table above it.
    pub(crate) fn covers(self, patterns: &[String], path: &[String]) -> bool {
        let mut starts = (1..=path.len()).filter_map(|length| path.get(..length));
        starts.any(|start| self.matches(patterns, start))
    }

    /// Whether one of `patterns` can match something beneath `path`.
    pub(crate) fn leads_on(self, patterns: &[String], path: &[String]) -> bool {
        // A bare `**` stands for all that is not listed, and so names no key.
        let mut naming = patterns.iter().filter(|pattern| *pattern != "**");
        naming.any(|pattern| self.rest_of(pattern, path).is_some_and(|rest| !rest.is_empty()))
    }

    /// The values in `table` whose keys `pattern` matches, each with those keys.
    pub(crate) fn select<'t>(self, table: &'t Table, pattern: &str) -> Vec<(KeyPath, &'t Value)> {
        let (first, rest) = pattern.split_once('.').unwrap_or((pattern, ""));
        let mut found = Vec::new();
        for (key, value) in table.iter().filter(|(key, _)| self.matches_part(first, key)) {
            let beneath = match value {
                _ if rest.is_empty() => vec![(KeyPath::new(), value)],
                Value::Object(inner) => self.select(inner, rest),
                _ => Vec::new(),
            };
            for (mut path, value) in beneath {
                path.insert(0, key.clone());
                found.push((path, value));
            }
        }
        found
    }

    /// What is left of `pattern` once it has matched all of `path`.
    fn rest_of<'p>(self, pattern: &'p str, path: &[String]) -> Option<&'p str> {
        let mut rest = pattern;
        for key in path {
            if rest == "**" {
                break;
            }
            let (part, after) = rest.split_once('.').unwrap_or((rest, ""));
            if part.is_empty() || !self.matches_part(part, key) {
                return None;
            }
            rest = after;
        }
        Some(rest)
    }

    fn matches_part(self, part: &str, key: &str) -> bool {
        match part {
            "{project}" => self.0.is_own(Path::new(key)),
            "{above}" => self.0.is_own_or_above(Path::new(key)),
            _ => wildcard_matches(part, key.as_bytes()),
        }
    }
}

/// Sets the value at `path`, and makes the tables on the way to it.
pub(crate) fn set_at(table: &mut Table, path: &[String], value: Value) {
    let Some((first, rest)) = path.split_first() else { return };
    if rest.is_empty() {
        table.insert(first.clone(), value);
        return;
    }
    let mut inner = match table.remove(first) {
        Some(Value::Object(inner)) => inner,
        _ => Table::new(),
    };
    set_at(&mut inner, rest, value);
    table.insert(first.clone(), Value::Object(inner));
}

/// The value at `path`.
pub(crate) fn get_at<'t>(table: &'t Table, path: &[String]) -> Option<&'t Value> {
    let (first, rest) = path.split_first()?;
    rest.iter().try_fold(table.get(first)?, |value, key| value.get(key))
}

/// The keys in a pattern that has no wildcard.
pub(crate) fn split_key(key: &str) -> KeyPath {
    key.split('.').map(String::from).collect()
}

/// Every string in `value`, at any depth.
pub(crate) fn strings_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings_in).collect(),
        Value::Object(table) => table.values().flat_map(strings_in).collect(),
        _ => Vec::new(),
    }
}

/// `value`, with `change` applied to every string in it.
pub(crate) fn map_strings(value: &Value, change: &impl Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(text).into(),
        Value::Array(items) => items.iter().map(|item| map_strings(item, change)).collect(),
        Value::Object(table) => {
            table.iter().map(|(key, value)| (key.clone(), map_strings(value, change))).collect()
        }
        other => other.clone(),
    }
}
