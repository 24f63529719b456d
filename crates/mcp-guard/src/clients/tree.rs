//! Parses JSON with comments, or TOML, into one kind of tree, in which every value knows its span.
//!
//! The spans come from `jsonc-parser` and `toml_edit`. The edits in `edit` need them, because
//! unwrapping must give back the file's exact bytes. Printing a `toml_edit` document would not: it
//! turns CRLF into LF, and adds a missing final line break.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use records::surrogates;
use toml_edit::{Item, TableLike};

/// A range of bytes in a file's text.
pub(super) type Span = Range<usize>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    /// JSON that may have comments and trailing commas.
    Jsonc,
    Toml,
}

#[derive(Debug)]
pub(super) struct Node {
    pub(super) span: Span,
    value: Value,
}

#[derive(Debug)]
enum Value {
    String(String),
    Array(Vec<Node>),
    /// Its members are in the order in which they were written.
    Table(Vec<Member>),
    Other,
}

#[derive(Debug)]
pub(super) struct Member {
    pub(super) key: String,
    pub(super) key_start: usize,
    pub(super) node: Node,
}

impl Format {
    pub(super) fn of(path: &Path) -> Self {
        let is_toml = path.extension().is_some_and(|extension| extension == "toml");
        if is_toml { Self::Toml } else { Self::Jsonc }
    }

    /// `text` as a string literal.
    pub(super) fn quote(self, text: &str) -> String {
        match self {
            Self::Jsonc => crate::json::quote(text),
            Self::Toml => toml_edit::Value::from(text).to_string(),
        }
    }

    /// An error names the line of the fault. It never quotes the file, which may hold tokens.
    pub(super) fn parse(self, text: &str) -> Result<Node, String> {
        match self {
            Self::Jsonc => parse_jsonc(&without_lone_surrogates(text)),
            Self::Toml => parse_toml(text),
        }
    }
}

impl Node {
    /// A table's members. Any other value has none.
    pub(super) fn members(&self) -> &[Member] {
        if let Value::Table(members) = &self.value { members } else { &[] }
    }

    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        self.members().iter().rfind(|member| member.key == key).map(|member| &member.node)
    }

    pub(super) fn as_array(&self) -> Option<&[Self]> {
        if let Value::Array(items) = &self.value { Some(items) } else { None }
    }

    pub(super) fn as_str(&self) -> Option<&str> {
        if let Value::String(text) = &self.value { Some(text) } else { None }
    }

    /// Whether a table has a key twice. Keys that differ only in their lone surrogates read as the
    /// same, which matters only if that key is among those `in_use`.
    pub(super) fn has_duplicate_key(&self, in_use: &[String]) -> bool {
        let mut seen = BTreeSet::new();
        self.members().iter().any(|Member { key, .. }| {
            !seen.insert(key)
                && (in_use.contains(key) || !key.contains(char::REPLACEMENT_CHARACTER))
        })
    }
}

/// `json` with `\ufffd` for each escape of half a surrogate pair, so that every span stays as it is.
///
/// JavaScript writes such an escape when it has cut a string within an emoji. It gives a program
/// that it starts the same replacement character.
pub(super) fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    let mut mended = Cow::Borrowed(json);
    for offset in surrogates::find_lone(json) {
        mended.to_mut().replace_range(offset..offset + surrogates::ESCAPE_LENGTH, r"\ufffd");
    }
    mended
}

fn syntax_error(text: &str, offset: usize) -> String {
    let line = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
    format!("it does not parse at line {line}")
}

fn parse_jsonc(text: &str) -> Result<Node, String> {
    let options = jsonc_parser::ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..Default::default()
    };
    let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &options)
        .map_err(|error| syntax_error(text, error.range().start))?;
    match parsed.value {
        None => Ok(Node { span: 0..0, value: Value::Table(Vec::new()) }),
        Some(value @ ast::Value::Object(_)) => Ok(from_json(&value)),
        Some(_) => Err("it is not an object".into()),
    }
}

fn from_json(json: &ast::Value<'_>) -> Node {
    let member = |property: &ast::ObjectProp<'_>| Member {
        key: property.name.as_str().into(),
        key_start: property.start(),
        node: from_json(&property.value),
    };
    let value = match json {
        ast::Value::StringLit(text) => Value::String(text.value.to_string()),
        ast::Value::Array(array) => Value::Array(array.elements.iter().map(from_json).collect()),
        ast::Value::Object(object) => Value::Table(object.properties.iter().map(member).collect()),
        _ => Value::Other,
    };
    Node { span: json.start()..json.end(), value }
}

fn parse_toml(text: &str) -> Result<Node, String> {
    let document = toml_edit::Document::parse(text)
        .map_err(|error| syntax_error(text, error.span().map_or(0, |span| span.start)))?;
    Ok(from_toml_table(document.as_table(), Some(0..text.len())))
}

fn from_toml_item(item: &Item) -> Node {
    let value = match item {
        Item::Value(value) => return from_toml_value(value),
        Item::Table(table) => return from_toml_table(table, table.span()),
        Item::ArrayOfTables(tables) => {
            Value::Array(tables.iter().map(|table| from_toml_table(table, table.span())).collect())
        }
        Item::None => Value::Other,
    };
    Node { span: item.span().unwrap_or_default(), value }
}

fn from_toml_value(toml: &toml_edit::Value) -> Node {
    let value = match toml {
        toml_edit::Value::String(text) => Value::String(text.value().clone()),
        toml_edit::Value::Array(items) => Value::Array(items.iter().map(from_toml_value).collect()),
        toml_edit::Value::InlineTable(table) => return from_toml_table(table, table.span()),
        _ => Value::Other,
    };
    Node { span: toml.span().unwrap_or_default(), value }
}

/// `span` may be `None` for a table that is only implied, as `a` is by `a.b = 1`.
fn from_toml_table(table: &dyn TableLike, span: Option<Span>) -> Node {
    let mut members = Vec::new();
    for (key, item) in table.iter() {
        let key_span = table.key(key).and_then(toml_edit::Key::span).unwrap_or_default();
        let node = from_toml_item(item);
        members.push(Member { key: key.into(), key_start: key_span.start, node });
    }
    members.sort_by_key(|member| member.key_start);
    Node { span: span.unwrap_or_default(), value: Value::Table(members) }
}
