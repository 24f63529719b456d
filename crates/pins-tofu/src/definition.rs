//! One definition, in a form that is the same however its keys were ordered or its text escaped.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::hidden;

/// Values that are nested deeper than this are kept as they were written.
const MAX_DEPTH: usize = 48;
const INDENT: &str = "  ";

/// A whole tool, prompt or text of instructions, as indented JSON with sorted keys. Numbers keep
/// their digits, because parsers round them differently.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Definition(String);

impl Definition {
    /// The canonical form of `json`, which must be one valid JSON value with no duplicate key.
    pub fn new(json: &str) -> Self {
        let mut text = String::new();
        write_value(json.trim(), 0, &mut text);
        Self(text + "\n")
    }

    /// The canonical text. Each value has a line of its own, so that a diff of two is easy to read.
    pub fn text(&self) -> &str {
        &self.0
    }

    /// Whether it has characters that a model reads and a person does not see.
    pub fn has_hidden_text(&self) -> bool {
        hidden::has_hidden_character(&self.0) || has_hidden_escape(&self.0)
    }
}

/// An item of an array, or a member of an object.
struct Child<'a> {
    key: Option<String>,
    value: &'a RawValue,
}

/// Adds the canonical form of `json` to `text`.
fn write_value(json: &str, depth: usize, text: &mut String) {
    let may_descend = depth <= MAX_DEPTH;
    if may_descend
        && json.starts_with('{')
        && let Ok(members) = serde_json::from_str::<BTreeMap<String, &RawValue>>(json)
    {
        let children = members.into_iter().map(|(key, value)| Child { key: Some(key), value });
        text.push('{');
        write_children(children.collect(), depth, text);
        text.push('}');
    } else if may_descend
        && json.starts_with('[')
        && let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json)
    {
        let children = items.into_iter().map(|value| Child { key: None, value });
        text.push('[');
        write_children(children.collect(), depth, text);
        text.push(']');
    } else if let Ok(string) = serde_json::from_str::<String>(json) {
        text.push_str(&Value::from(string).to_string());
    } else {
        text.push_str(json);
    }
}

/// Adds what stands between the brackets of an object or array at `depth`.
fn write_children(children: Vec<Child<'_>>, depth: usize, text: &mut String) {
    if children.is_empty() {
        return;
    }
    for (index, child) in children.into_iter().enumerate() {
        text.push_str(if index == 0 { "\n" } else { ",\n" });
        text.push_str(&INDENT.repeat(depth + 1));
        if let Some(key) = child.key {
            text.push_str(&Value::from(key).to_string());
            text.push_str(": ");
        }
        write_value(child.value.get(), depth + 1, text);
    }
    text.push('\n');
    text.push_str(&INDENT.repeat(depth));
}

/// Whether canonical `text` has a `\u`, `\b` or `\f` escape. The canonical form uses those only for
/// control characters, and for text that could not be decoded.
fn has_hidden_escape(text: &str) -> bool {
    // An escaped backslash starts no escape, so look only between those.
    text.split(r"\\").any(|part| [r"\u", r"\b", r"\f"].iter().any(|escape| part.contains(escape)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spelling_is_no_change_and_every_value_is() {
        let base = Definition::new(r#"{"name":"a","schema":{"x":[1,{}],"y":"é/"}}"#);
        assert_eq!(
            base,
            Definition::new(r#" { "schema": {"y": "\u00e9\/", "x": [ 1, { } ]}, "name": "a" }"#)
        );
        for other in [
            r#"{"name":"a","schema":{"x":[{},1],"y":"é/"}}"#,
            r#"{"name":"a","schema":{"x":[1,[]],"y":"é/"}}"#,
            r#"{"name":"a","schema":{"x":["1",{}],"y":"é/"}}"#,
            r#"{"name":"a","schema":{"x":[1.00000000000000000001,{}],"y":"é/"}}"#,
            r#"{"name":"a","schema":{"x":[1,{}],"y":"é/"},"_meta":null}"#,
        ] {
            assert_ne!(base, Definition::new(other), "{other}");
        }
    }

    #[test]
    fn hidden_text_is_found_however_it_is_written() {
        let deep = format!("{}\"\\u200b\"{}", "[".repeat(99), "]".repeat(99));
        for json in
            [r#""a\u200b""#, "{\"\u{e0041}\":1}", r#""\u001b[2J""#, r#""\ud800""#, r#""\b""#, &deep]
        {
            assert!(Definition::new(json).has_hidden_text(), "{json}");
        }
        for json in [r#""two\r\nlines\t""#, r#""C:\\users\\bin \\u200b""#, r#""\u00e9""#] {
            assert!(!Definition::new(json).has_hidden_text(), "{json}");
        }
    }
}
