//! Takes from an agent's settings the keys that its profile knows to be safe. Pure.

use std::collections::BTreeSet;

use config_layers::SettingsFile;
use records::{names_a_secret, shows_a_secret, wildcard_fits};
use serde_json::Value;

use super::document::Table;
use super::rules::{self, Changes};

/// The way to a value, from the top of its file.
pub(super) type KeyPath = Vec<String>;

/// A settings file, sorted.
#[derive(Debug, Default)]
pub(super) struct Sorted {
    pub(super) kept: Table,
    /// The keys that are left out, wholly or in part.
    pub(super) left_out: BTreeSet<KeyPath>,
    /// What the prohibitions that may quote a secret have become.
    pub(super) widened: BTreeSet<String>,
}

pub(super) fn sort(table: &Table, file: &SettingsFile) -> Sorted {
    let mut sorter = Sorter { file, path: Vec::new(), sorted: Sorted::default() };
    let kept = sorter.table(table);
    Sorted { kept, ..sorter.sorted }
}

/// The values in `table` at the keys that `pattern` matches.
pub(super) fn select<'a>(table: &'a Table, pattern: &str) -> Vec<&'a Value> {
    let (first, rest) = pattern.split_once('.').unwrap_or((pattern, ""));
    let mut found = Vec::new();
    for (_, value) in table.iter().filter(|(key, _)| wildcard_fits(first, key.as_bytes())) {
        match value {
            _ if rest.is_empty() => found.push(value),
            Value::Object(inner) => found.extend(select(inner, rest)),
            _ => {}
        }
    }
    found
}

/// The variable in `{env:NAME}`, or in `Bearer {env:NAME}`, which the agent expands itself.
pub(super) fn referenced_variable(text: &str) -> Option<&str> {
    let name = text.trim_start_matches("Bearer ").strip_prefix("{env:")?.strip_suffix('}')?;
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_').then_some(name)
}

/// Whether `url` has no account, no query and no well-known token in it.
pub(super) fn is_bare_address(url: &str) -> bool {
    !url.contains(['@', '?', '#']) && !shows_a_secret(url)
}

struct Sorter<'a> {
    file: &'a SettingsFile,
    path: KeyPath,
    sorted: Sorted,
}

impl Sorter<'_> {
    fn table(&mut self, table: &Table) -> Table {
        let mut kept = Table::new();
        for (key, value) in table {
            if shows_a_secret(key) {
                self.leave_out();
                continue;
            }
            self.path.push(key.clone());
            if let Some(value) = self.value(value) {
                kept.insert(key.clone(), value);
            }
            self.path.pop();
        }
        kept
    }

    fn value(&mut self, value: &Value) -> Option<Value> {
        let file = self.file;
        let mut changes = Changes::default();
        let kept = match value {
            _ if self.is_in(&file.rule_tables) => rules::table(value, &mut changes),
            Value::Array(list) if self.is_in(&file.grants) => rules::grants(list, &mut changes),
            Value::Array(list) if self.is_in(&file.prohibitions) => {
                rules::prohibitions(list, &mut changes)
            }
            Value::Object(table) if self.leads_to_a_key() => {
                let kept = self.table(table);
                return (table.is_empty() || !kept.is_empty()).then_some(Value::Object(kept));
            }
            Value::Array(items) if self.leads_to_a_key() || self.is_in(&file.values) => {
                Value::Array(items.iter().filter_map(|item| self.value(item)).collect())
            }
            _ if self.is_safe(value) => value.clone(),
            _ => {
                self.leave_out();
                return None;
            }
        };
        if changes.has_dropped_a_rule {
            self.leave_out();
        }
        self.sorted.widened.append(&mut changes.widened);
        Some(kept)
    }

    fn is_safe(&self, value: &Value) -> bool {
        let file = self.file;
        let text = match value {
            Value::Array(_) | Value::Object(_) => return false,
            Value::String(text) => text.clone(),
            Value::Null | Value::Bool(_) | Value::Number(_) => value.to_string(),
        };
        let is_switch = ["true", "false", "0", "1"].contains(&&*text);
        let is_named_as_a_secret = self.path.last().is_some_and(|key| names_a_secret(key));
        // In `env_http_headers`, a header's name leads to the name of a variable.
        let is_a_variables_name = self.path.iter().any(|key| key.starts_with("env_"))
            && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if self.is_in(&file.references) && referenced_variable(&text).is_some() {
            return true;
        }
        if self.is_in(&file.addresses) {
            return is_bare_address(&text);
        }
        if is_switch && (self.is_in(&file.switches) || self.is_in(&file.numbers)) {
            return true;
        }
        if is_named_as_a_secret && !is_switch && !is_a_variables_name {
            return false;
        }
        (self.is_in(&file.numbers) && text.parse::<f64>().is_ok())
            || (self.is_in(&file.values) && !shows_a_secret(&text))
    }

    fn leave_out(&mut self) {
        let is_ignored =
            (1..=self.path.len()).any(|length| self.has_start_in(length, &self.file.ignored));
        if !is_ignored {
            self.sorted.left_out.insert(self.path.clone());
        }
    }

    fn is_in(&self, patterns: &[String]) -> bool {
        self.has_start_in(self.path.len(), patterns)
    }

    /// Whether the first `length` parts of the path match one of `patterns`.
    fn has_start_in(&self, length: usize, patterns: &[String]) -> bool {
        let start = self.path.get(..length).unwrap_or_default();
        patterns.iter().any(|pattern| matches!(rest_of(pattern, start), Some("" | "**")))
    }

    /// Whether the profile knows some key beneath the path.
    fn leads_to_a_key(&self) -> bool {
        let file = self.file;
        let scalars =
            [&file.switches, &file.numbers, &file.values, &file.addresses, &file.references];
        let rules = [&file.grants, &file.prohibitions, &file.rule_tables];
        let mut patterns = scalars.into_iter().chain(rules).flatten();
        let goes_on =
            |pattern: &String| rest_of(pattern, &self.path).is_some_and(|it| !it.is_empty());
        patterns.any(goes_on) || file.ignored.iter().filter(|it| *it != "**").any(goes_on)
    }
}

/// What is left of `pattern` once it has matched all of `path`.
fn rest_of<'a>(pattern: &'a str, path: &[String]) -> Option<&'a str> {
    let mut rest = pattern;
    for key in path {
        if rest == "**" {
            break;
        }
        let (part, after) = rest.split_once('.').unwrap_or((rest, ""));
        if part.is_empty() || !wildcard_fits(part, key.as_bytes()) {
            return None;
        }
        rest = after;
    }
    Some(rest)
}
