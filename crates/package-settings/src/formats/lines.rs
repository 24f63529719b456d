//! The formats that have one key to a line.

use serde_json::Value;

use super::table::{Table, items_of, text_of};

/// The lines that are neither blank nor comments, with their indentation.
fn content_lines(text: &str) -> impl Iterator<Item = &str> {
    let is_content = |line: &&str| !line.trim().is_empty() && !line.trim().starts_with(['#', ';']);
    text.split(['\n', '\r']).filter(is_content)
}

fn unquoted(text: &str) -> &str {
    let text = text.trim();
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or(inside('\'')).unwrap_or(text)
}

pub(super) fn parse_npmrc(text: &str) -> Table {
    let mut table = Table::new();
    // npm takes no setting from beneath a section's header.
    for line in content_lines(text).take_while(|line| !line.trim().starts_with('[')) {
        let (key, written) = line.split_once('=').unwrap_or((line, "true"));
        let mut value = unquoted(written);
        if value == written.trim() {
            value = unquoted(value.split([';', '#']).next().unwrap_or_default());
        }

        let key = unquoted(key);
        match key.strip_suffix("[]") {
            Some(list) => {
                if let Value::Array(items) = table.entry(list).or_insert(Value::Array(Vec::new())) {
                    items.push(value.into());
                }
            }
            None => drop(table.insert(key.into(), value.into())),
        }
    }
    table
}

pub(super) fn parse_yarnrc(text: &str) -> Table {
    let mut table = Table::new();
    for line in content_lines(text) {
        if let Some((key, value)) = line.trim().split_once([' ', '\t']) {
            table.insert(unquoted(key.trim_end_matches(':')).into(), unquoted(value).into());
        }
    }
    table
}

pub(super) fn parse_properties(text: &str) -> Table {
    let joined = text.replace("\\\r\n", "").replace("\\\n", "");
    let mut table = Table::new();
    for line in content_lines(&joined).filter(|line| !line.trim().starts_with('!')) {
        if let Some((key, value)) = line.split_once(['=', ':']) {
            let value = value.trim().replace("\\:", ":").replace("\\=", "=");
            table.insert(key.trim().into(), value.into());
        }
    }
    table
}

/// Each key gets its section's name before it, as in `global.index-url`.
pub(super) fn parse_pip_conf(text: &str) -> Table {
    let mut table = Table::new();
    let mut section = "global";
    // The last key, and how far it was indented.
    let mut last: Option<(String, usize)> = None;
    for line in content_lines(text) {
        let indentation = line.len() - line.trim_start().len();
        let line = line.trim();
        if let Some((key, key_indentation)) = &last
            && indentation > *key_indentation
            && let Some(Value::String(value)) = table.get_mut(key)
        {
            *value = format!("{value} {line}").trim().into();
        } else if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']'))
        {
            section = name;
            last = None;
        } else if let Some((key, value)) = line.split_once(['=', ':']) {
            let key = format!("{section}.{}", key.trim().to_lowercase().replace('_', "-"));
            table.insert(key.clone(), value.trim().into());
            last = Some((key, indentation));
        }
    }
    table
}

pub(super) fn render_pairs(table: &Table) -> String {
    let mut text = String::new();
    for (key, value) in table {
        let list_mark = if value.is_array() { "[]" } else { "" };
        for item in items_of(value) {
            text += &format!("{key}{list_mark}={}\n", text_of(item));
        }
    }
    text
}

pub(super) fn render_yarnrc(table: &Table) -> String {
    let mut text = String::new();
    for (key, value) in table {
        let mut value = text_of(value);
        // Yarn would take `"false"` for a string, and so for true.
        if value.parse::<bool>().is_err() && value.parse::<u64>().is_err() {
            value = Value::String(value).to_string();
        }
        text += &format!("{} {value}\n", Value::String(key.clone()));
    }
    text
}

pub(super) fn render_pip_conf(table: &Table) -> String {
    let mut text = String::new();
    let mut current = "";
    for (key, value) in table {
        let (section, name) = key.split_once('.').unwrap_or(("global", key));
        if section != current {
            text += &format!("[{section}]\n");
            current = section;
        }
        text += &format!("{name}={}\n", text_of(value));
    }
    text
}
