//! Files of nested tables: JSON, TOML and YAML.
//!
//! A key that is given twice makes a file unreadable here. Some tools take the first, some the
//! last, and some merge them.

use jsonc_parser::ast;
use saphyr_parser::{Event, Parser};
use serde_json::{Map, Value};

use super::harmless::HarmlessKeys;

const MAX_DEPTH: usize = 32;

/// Stands for a YAML alias, whose meaning depends on another part of the file.
const ALIAS: &str = "\0alias";

/// A document, less its harmless keys.
pub(super) fn other_keys(document: Value, harmless: HarmlessKeys) -> Option<Value> {
    let Value::Object(mut table) = document else { return None };
    remove_harmless(&mut table, &[], harmless);
    let rest = Value::Object(table);
    if has_alias(&rest) { None } else { Some(rest) }
}

fn remove_harmless(table: &mut Map<String, Value>, above: &[&str], harmless: HarmlessKeys) {
    table.retain(|name, value| {
        let key = [above, &[name.as_str()]].concat();
        if harmless.allows(&key, value) {
            return false;
        }
        match value {
            Value::Object(inner) if harmless.has_any_in(&key) => {
                remove_harmless(inner, &key, harmless);
                !inner.is_empty()
            }
            _ => true,
        }
    });
}

fn has_alias(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_alias),
        Value::Object(table) => table.values().any(has_alias),
        _ => value == ALIAS,
    }
}

/// Reads JSON that may have comments.
pub(super) fn from_json(text: &str) -> Option<Value> {
    let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default()).ok()?;
    match parsed.value {
        Some(value) => json_value(value, 0),
        None => Some(Map::new().into()),
    }
}

fn json_value(value: ast::Value<'_>, depth: usize) -> Option<Value> {
    if depth > MAX_DEPTH {
        return None;
    }
    match value {
        ast::Value::Object(object) => {
            let mut table = Map::new();
            for property in object.properties {
                let value = json_value(property.value, depth + 1)?;
                if table.insert(property.name.into_string(), value).is_some() {
                    return None;
                }
            }
            Some(table.into())
        }
        ast::Value::Array(array) => {
            array.elements.into_iter().map(|item| json_value(item, depth + 1)).collect()
        }
        scalar => Some(scalar.into()),
    }
}

/// Reads one YAML document that has no tags. Every single value is text.
pub(super) fn from_yaml(text: &str) -> Option<Value> {
    let mut parser = Parser::new_from_str(text);
    let mut next_event = || Some(parser.next_event()?.ok()?.0);
    let mut document = None;
    loop {
        match next_event()? {
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
            Event::StreamEnd => return Some(document.unwrap_or_else(|| Map::new().into())),
            first if document.is_none() => document = Some(yaml_value(first, &mut next_event, 0)?),
            _ => return None,
        }
    }
}

/// The value that starts with the event `first`.
fn yaml_value<'a>(
    first: Event<'a>,
    next_event: &mut dyn FnMut() -> Option<Event<'a>>,
    depth: usize,
) -> Option<Value> {
    if depth > MAX_DEPTH {
        return None;
    }
    match first {
        Event::Alias(_) => Some(ALIAS.into()),
        Event::Scalar(text, _, _, None) => Some(text.into()),
        Event::SequenceStart(_, None) => {
            let mut items = Vec::new();
            loop {
                match next_event()? {
                    Event::SequenceEnd => return Some(items.into()),
                    event => items.push(yaml_value(event, next_event, depth + 1)?),
                }
            }
        }
        Event::MappingStart(_, None) => {
            let mut table = Map::new();
            loop {
                let key = match next_event()? {
                    Event::MappingEnd => return Some(table.into()),
                    Event::Scalar(key, _, _, None) => key.into_owned(),
                    _ => return None,
                };
                let value = yaml_value(next_event()?, next_event, depth + 1)?;
                if table.insert(key, value).is_some() {
                    return None;
                }
            }
        }
        _ => None,
    }
}
