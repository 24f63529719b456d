//! Finds the strings in a config file, whatever keys they belong to. Pure.

use toml::Value;

/// Every string among a config's values, or `None` if it is not TOML.
pub(crate) fn strings_in(config: &[u8]) -> Option<Vec<String>> {
    let text = String::from_utf8_lossy(config);
    let table = text.trim_start_matches('\u{feff}').parse::<toml::Table>().ok()?;

    let mut strings = Vec::new();
    let mut unvisited = vec![Value::Table(table)];
    while let Some(value) = unvisited.pop() {
        match value {
            Value::Table(table) => unvisited.extend(table.into_iter().map(|(_, value)| value)),
            Value::Array(items) => unvisited.extend(items),
            Value::String(text) => strings.push(text),
            _ => {}
        }
    }
    Some(strings)
}

/// Whether `character` is taken to continue a file's name, where a path lies within longer text.
pub(crate) fn is_file_name_char(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '.' | '-' | '_')
}
