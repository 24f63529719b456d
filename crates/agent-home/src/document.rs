//! An agent's JSON or TOML file, as one kind of table.

use std::path::Path;

use jsonc_parser::ast;
use serde::{Serialize, Serializer};
use serde_json::Value;
use store::HostileDir;

use super::MAX_FILE_SIZE;

pub(super) type Table = serde_json::Map<String, Value>;

/// Beneath this key, which is opencode's, the order of a table's entries decides which rule wins. A
/// [`Table`] sorts its keys, so each table there is held as a list of pairs.
const ORDERED: &str = "permission";

/// Errors are not passed on, because they quote the file, which may hold a secret.
pub(super) fn parse(path: &Path, bytes: &[u8]) -> Option<Table> {
    let text = str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        Some(Table::new())
    } else if is_toml(path) {
        toml::from_str(text).ok()
    } else if text.contains(&format!("\"{ORDERED}\"")) {
        parse_with_comments(text)
    } else {
        serde_json::from_str(text).ok().or_else(|| parse_with_comments(text))
    }
}

/// A file of the private home. A missing one is `None`.
pub(super) fn load(home: &HostileDir, path: &Path) -> Result<Option<Table>, String> {
    let file = home.read(path, MAX_FILE_SIZE).map_err(|error| left_alone(path, error))?;
    let table = file.map(|file| parse(path, file.bytes()));
    table.map(|table| table.ok_or_else(|| left_alone(path, "it does not parse"))).transpose()
}

pub(super) fn save(home: &HostileDir, path: &Path, table: &Table) -> Result<(), String> {
    let text = if is_toml(path) {
        toml::to_string(table).map_err(|error| left_alone(path, error))?
    } else {
        let whole = InOrder { value: &Value::Object(table.clone()), has_pairs: false };
        serde_json::to_string_pretty(&whole).map_err(|error| left_alone(path, error))? + "\n"
    };
    home.write(path, text.as_bytes()).map_err(|error| left_alone(path, error))
}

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
            if name == ORDERED { to_pairs(property.value) } else { to_value(property.value) };
        table.insert(name, value);
    }
    Value::Object(table)
}

fn to_pairs(node: ast::Value<'_>) -> Value {
    let ast::Value::Object(object) = node else { return node.into() };
    let pair = |it: ast::ObjectProp<'_>| vec![it.name.into_string().into(), to_pairs(it.value)];
    object.properties.into_iter().map(pair).collect()
}

/// Writes lists of pairs as the tables that they were.
struct InOrder<'a> {
    value: &'a Value,
    has_pairs: bool,
}

impl Serialize for InOrder<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.value {
            Value::Object(table) => serializer.collect_map(
                table
                    .iter()
                    .map(|(key, value)| (key, InOrder { value, has_pairs: key == ORDERED })),
            ),
            Value::Array(pairs) if self.has_pairs && pairs.iter().all(Value::is_array) => {
                serializer.collect_map(pairs.iter().filter_map(|pair| {
                    Some((pair.get(0)?.as_str()?, InOrder { value: pair.get(1)?, has_pairs: true }))
                }))
            }
            other => other.serialize(serializer),
        }
    }
}

fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "toml")
}

fn left_alone(path: &Path, why: impl std::fmt::Display) -> String {
    format!("the sandbox's ~/{} was left alone: {why}", path.display())
}
