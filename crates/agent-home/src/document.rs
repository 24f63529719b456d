//! Parses and writes an agent's JSON, TOML or YAML file, as one kind of table.

use std::borrow::Cow;
use std::path::Path;

use jsonc_parser::ast;
use serde::{Serialize, Serializer};
use serde_json::Value;
use store::HostileDir;

use crate::surrogates;

/// The largest file of an agent's that is read. Claude Code's state can grow to tens of megabytes.
pub(crate) const MAX_FILE_SIZE: usize = 256 << 20;

/// The contents of a file, whichever its format.
pub(crate) type Table = serde_json::Map<String, Value>;

/// Beneath this key, which is opencode's, the order of a table's entries decides which rule wins. A
/// [`Table`] sorts its keys, so each table there is held as a list of pairs.
const ORDERED_KEY: &str = "permission";

/// Parses `bytes` in the format that the extension of `path` gives.
///
/// Errors are not passed on, because they quote the file, which may hold a secret.
pub(crate) fn parse(path: &Path, bytes: &[u8]) -> Option<Table> {
    parse_text(path, &decode(path, bytes)?)
}

/// The text of the file at `path`, as its parser can take it.
pub(crate) fn decode<'a>(path: &Path, bytes: &'a [u8]) -> Option<Cow<'a, str>> {
    let text = str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}');
    Some(if is_toml(path) || is_yaml(path) { text.into() } else { surrogates::mark(text) })
}

/// Like [`parse`], for what [`decode`] has returned.
pub(crate) fn parse_text(path: &Path, text: &str) -> Option<Table> {
    if text.trim().is_empty() {
        Some(Table::new())
    } else if is_toml(path) {
        toml::from_str(text).ok()
    } else if is_yaml(path) {
        serde_saphyr::from_str::<Option<Table>>(text).ok().map(Option::unwrap_or_default)
    } else if text.contains(&format!("\"{ORDERED_KEY}\"")) {
        parse_with_comments(text)
    } else {
        serde_json::from_str(text).ok().or_else(|| parse_with_comments(text))
    }
}

/// Reads a file of the private home. A missing one is `None`, and an error is a warning for the user.
pub(crate) fn load(home: &HostileDir, path: &Path) -> Result<Option<Table>, String> {
    let file = home.read(path, MAX_FILE_SIZE).map_err(|error| left_alone(path, error))?;
    let Some(file) = file else { return Ok(None) };
    match parse(path, file.bytes()) {
        Some(table) => Ok(Some(table)),
        None => Err(left_alone(path, "it does not parse")),
    }
}

/// Replaces a file of the private home. An error is a warning for the user.
pub(crate) fn save(home: &HostileDir, path: &Path, table: &Table) -> Result<(), String> {
    let text = if is_toml(path) {
        toml::to_string(table).map_err(|error| left_alone(path, error))?
    } else if is_yaml(path) {
        serde_saphyr::to_string(table).map_err(|error| left_alone(path, error))?
    } else {
        let whole = InOrder { value: &Value::Object(table.clone()), has_pairs: false };
        let json = serde_json::to_string_pretty(&whole).map_err(|error| left_alone(path, error))?;
        surrogates::restore(&json) + "\n"
    };
    home.write(path, text.as_bytes()).map_err(|error| left_alone(path, error))
}

/// Parses JSON that may have comments, and keeps the order of what is beneath [`ORDERED_KEY`].
fn parse_with_comments(text: &str) -> Option<Table> {
    let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default()).ok()?;
    match parsed.value.map(to_value) {
        Some(Value::Object(table)) => Some(table),
        Some(_) => None,
        None => Some(Table::new()),
    }
}

fn to_value(node: ast::Value<'_>) -> Value {
    let ast::Value::Object(object) = node else { return node.into() };
    let mut table = Table::new();
    for property in object.properties {
        let name = property.name.into_string();
        let value =
            if name == ORDERED_KEY { to_pairs(property.value) } else { to_value(property.value) };
        table.insert(name, value);
    }
    Value::Object(table)
}

/// Converts each table in `node` to a list of `[key, value]` pairs.
fn to_pairs(node: ast::Value<'_>) -> Value {
    let ast::Value::Object(object) = node else { return node.into() };
    let mut pairs = Vec::new();
    for property in object.properties {
        let key = Value::String(property.name.into_string());
        pairs.push(Value::Array(vec![key, to_pairs(property.value)]));
    }
    Value::Array(pairs)
}

/// The key and the value of one of those pairs.
pub(crate) fn split_pair(pair: &Value) -> Option<(&str, &Value)> {
    Some((pair.get(0)?.as_str()?, pair.get(1)?))
}

/// Writes lists of pairs as the tables that they were.
struct InOrder<'a> {
    value: &'a Value,
    /// Whether `value` is beneath [`ORDERED_KEY`].
    has_pairs: bool,
}

impl Serialize for InOrder<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.value {
            Value::Object(table) => {
                let entries = table
                    .iter()
                    .map(|(key, value)| (key, InOrder { value, has_pairs: key == ORDERED_KEY }));
                serializer.collect_map(entries)
            }
            Value::Array(pairs) if self.has_pairs && pairs.iter().all(Value::is_array) => {
                let entries = pairs
                    .iter()
                    .filter_map(split_pair)
                    .map(|(key, value)| (key, InOrder { value, has_pairs: true }));
                serializer.collect_map(entries)
            }
            other => other.serialize(serializer),
        }
    }
}

fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "toml")
}

pub(crate) fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml")
}

pub(crate) fn left_alone(path: &Path, why: impl std::fmt::Display) -> String {
    format!("the sandbox's ~/{} was left alone: {why}", path.display())
}
