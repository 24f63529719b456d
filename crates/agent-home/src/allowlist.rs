//! Takes from an agent's settings the keys that its profile knows to be safe. Pure.

use std::collections::BTreeSet;

use config_layers::SettingsFile;
use records::{has_obvious_secret, is_secret_name, wildcard_matches};
use serde_json::Value;

use crate::document::Table;
use crate::permissions::{self, RuleChanges};

/// The keys that lead to a value, from the top of its file.
pub(crate) type KeyPath = Vec<String>;

/// A settings file, split into what is brought and what is not.
#[derive(Debug, Default)]
pub(crate) struct FilteredSettings {
    /// What is safe to bring.
    pub(crate) kept: Table,
    /// The keys that are left out, wholly or in part.
    pub(crate) left_out: BTreeSet<KeyPath>,
    /// The wider rules that have replaced prohibitions which may quote a secret.
    pub(crate) widened: BTreeSet<String>,
}

/// Filters `table` by the lists of keys that the profile has for its file.
pub(crate) fn filter(table: &Table, allowlist: &SettingsFile) -> FilteredSettings {
    let mut filter = KeyFilter {
        allowlist,
        path: Vec::new(),
        left_out: BTreeSet::new(),
        widened: BTreeSet::new(),
    };
    let kept = filter.filter_table(table);
    FilteredSettings { kept, left_out: filter.left_out, widened: filter.widened }
}

/// The values in `table` at the keys that `pattern` matches. A pattern has dots between its
/// keys, and each may have wildcards.
pub(crate) fn select<'a>(table: &'a Table, pattern: &str) -> Vec<&'a Value> {
    let (first, rest) = pattern.split_once('.').unwrap_or((pattern, ""));
    let mut found = Vec::new();
    for (_, value) in table.iter().filter(|(key, _)| wildcard_matches(first, key.as_bytes())) {
        match value {
            _ if rest.is_empty() => found.push(value),
            Value::Object(inner) => found.extend(select(inner, rest)),
            _ => {}
        }
    }
    found
}

/// The variable in `{env:NAME}`, or in `Bearer {env:NAME}`, which the agent expands itself.
pub(crate) fn referenced_variable(text: &str) -> Option<&str> {
    let name = text.trim_start_matches("Bearer ").strip_prefix("{env:")?.strip_suffix('}')?;
    if is_variable_name(name) { Some(name) } else { None }
}

/// Whether `url` has no account, no query and no well-known token in it.
pub(crate) fn is_bare_address(url: &str) -> bool {
    !url.contains(['@', '?', '#']) && !has_obvious_secret(url)
}

/// Walks through a settings file.
struct KeyFilter<'a> {
    allowlist: &'a SettingsFile,
    /// Where the walk is now.
    path: KeyPath,
    left_out: BTreeSet<KeyPath>,
    widened: BTreeSet<String>,
}

impl KeyFilter<'_> {
    fn filter_table(&mut self, table: &Table) -> Table {
        let mut kept = Table::new();
        for (key, value) in table {
            if has_obvious_secret(key) {
                // The key itself must not be shown, so its table is reported in its place.
                self.note_left_out();
                continue;
            }
            self.path.push(key.clone());
            if let Some(value) = self.filter_value(value) {
                kept.insert(key.clone(), value);
            }
            self.path.pop();
        }
        kept
    }

    /// What is safe to bring of the `value` at the current path, if any of it is.
    fn filter_value(&mut self, value: &Value) -> Option<Value> {
        let allowlist = self.allowlist;
        let mut changes = RuleChanges::default();
        let kept = match value {
            _ if self.is_in(&allowlist.rule_tables) => permissions::table(value, &mut changes),
            Value::Array(list) if self.is_in(&allowlist.grants) => {
                permissions::grants(list, &mut changes)
            }
            Value::Array(list) if self.is_in(&allowlist.prohibitions) => {
                permissions::prohibitions(list, &mut changes)
            }
            Value::Object(table) if self.leads_to_known_key() => {
                let kept = self.filter_table(table);
                if kept.is_empty() && !table.is_empty() {
                    return None;
                }
                Value::Object(kept)
            }
            Value::Array(items) if self.leads_to_known_key() || self.is_in(&allowlist.values) => {
                Value::Array(items.iter().filter_map(|item| self.filter_value(item)).collect())
            }
            _ if self.is_safe_scalar(value) => value.clone(),
            _ => {
                self.note_left_out();
                return None;
            }
        };
        if changes.has_dropped_a_rule {
            self.note_left_out();
        }
        self.widened.append(&mut changes.widened);
        Some(kept)
    }

    /// Whether the allowlist has the current path, and `value` is of the kind that it expects there.
    fn is_safe_scalar(&self, value: &Value) -> bool {
        let allowlist = self.allowlist;
        let text = match value {
            Value::Array(_) | Value::Object(_) => return false,
            Value::String(text) => text.clone(),
            Value::Null | Value::Bool(_) | Value::Number(_) => value.to_string(),
        };
        if self.is_in(&allowlist.references) && referenced_variable(&text).is_some() {
            return true;
        }
        if self.is_in(&allowlist.addresses) {
            return is_bare_address(&text);
        }
        let is_switch = matches!(text.as_str(), "true" | "false" | "0" | "1");
        if is_switch && (self.is_in(&allowlist.switches) || self.is_in(&allowlist.numbers)) {
            return true;
        }

        let has_secret_name = self.path.last().is_some_and(|key| is_secret_name(key));
        // In `env_http_headers`, a header's name leads to the name of a variable.
        let names_a_variable =
            self.path.iter().any(|key| key.starts_with("env_")) && is_variable_name(&text);
        if has_secret_name && !is_switch && !names_a_variable {
            return false;
        }
        (self.is_in(&allowlist.numbers) && text.parse::<f64>().is_ok())
            || (self.is_in(&allowlist.values) && !has_obvious_secret(&text))
    }

    /// Notes the current path for the user, unless the profile says that it, or a table above it,
    /// does not matter in a sandbox.
    fn note_left_out(&mut self) {
        let mut path_and_above = (1..=self.path.len()).filter_map(|length| self.path.get(..length));
        let is_ignored = path_and_above.any(|path| matches_any(&self.allowlist.ignored, path));
        if !is_ignored {
            self.left_out.insert(self.path.clone());
        }
    }

    /// Whether one of `patterns` matches the current path.
    fn is_in(&self, patterns: &[String]) -> bool {
        matches_any(patterns, &self.path)
    }

    /// Whether the profile knows some key beneath the current path.
    fn leads_to_known_key(&self) -> bool {
        let allowlist = self.allowlist;
        let lists = [
            &allowlist.switches,
            &allowlist.numbers,
            &allowlist.values,
            &allowlist.addresses,
            &allowlist.references,
            &allowlist.grants,
            &allowlist.prohibitions,
            &allowlist.rule_tables,
        ];
        // A bare `**` ignores all that is not listed, and so names no key.
        let ignored = allowlist.ignored.iter().filter(|pattern| *pattern != "**");
        let mut patterns = lists.into_iter().flatten().chain(ignored);
        patterns.any(|pattern| rest_of(pattern, &self.path).is_some_and(|rest| !rest.is_empty()))
    }
}

fn is_variable_name(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Whether one of `patterns` matches all of `path`. A last part `**` matches any number of keys.
fn matches_any(patterns: &[String], path: &[String]) -> bool {
    patterns.iter().any(|pattern| matches!(rest_of(pattern, path), Some("" | "**")))
}

/// What is left of `pattern` once it has matched all of `path`.
fn rest_of<'a>(pattern: &'a str, path: &[String]) -> Option<&'a str> {
    let mut rest = pattern;
    for key in path {
        if rest == "**" {
            break;
        }
        let (part, after) = rest.split_once('.').unwrap_or((rest, ""));
        if part.is_empty() || !wildcard_matches(part, key.as_bytes()) {
            return None;
        }
        rest = after;
    }
    Some(rest)
}
