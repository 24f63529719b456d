//! Matches the keys of a settings file against a table of harmless ones.

use records::wildcard_matches;
use serde_json::Value;

use super::values::AllowedValues;

/// The harmless keys of a file, with the values that each may have. Keys have blanks between them.
/// In one, `/` leads into a table, `%2F` is a slash in a name, and `*` is any text.
#[derive(Clone, Copy)]
pub(super) struct HarmlessKeys(pub(super) &'static [(AllowedValues, &'static str)]);

impl HarmlessKeys {
    /// Whether the setting at `key` is harmless with this `value`.
    pub(super) fn allows(self, key: &[&str], value: &Value) -> bool {
        self.0.iter().any(|(values, keys)| {
            let is_named = |pattern: &str| names_in(pattern) == key.len() && agrees(pattern, key);
            keys.split_whitespace().any(is_named) && values.include(value)
        })
    }

    /// Whether the table at `key` can hold a harmless setting.
    pub(super) fn has_any_in(self, key: &[&str]) -> bool {
        let mut patterns = self.0.iter().flat_map(|(_, keys)| keys.split_whitespace());
        patterns.any(|pattern| names_in(pattern) > key.len() && agrees(pattern, key))
    }
}

fn names_in(pattern: &str) -> usize {
    pattern.split('/').count()
}

/// Whether `pattern` matches `key` for as far as both go.
fn agrees(pattern: &str, key: &[&str]) -> bool {
    let mut pairs = pattern.split('/').zip(key);
    pairs.all(|(pattern, name)| wildcard_matches(&pattern.replace("%2F", "/"), name.as_bytes()))
}
