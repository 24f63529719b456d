//! Maven's XML. An element with children is a table, and elements of one name are a list.

use roxmltree::{Document, Node, ParsingOptions};
use serde_json::Value;

use super::table::{Table, items_of, text_of};

/// Deeper than any setting of Maven's lies.
const MAX_DEPTH: usize = 16;

/// The contents of the outermost element.
pub(super) fn parse(text: &str) -> Option<Table> {
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    let document = Document::parse_with_options(text.trim_start(), options).ok()?;
    Some(children_of(document.root_element(), 0))
}

fn children_of(element: Node<'_, '_>, depth: usize) -> Table {
    let mut table = Table::new();
    for child in element.children().filter(|child| child.is_element() && depth < MAX_DEPTH) {
        let value = if child.children().any(|inner| inner.is_element()) {
            Value::Object(children_of(child, depth + 1))
        } else {
            let pieces = child.children().filter(Node::is_text).filter_map(|piece| piece.text());
            pieces.collect::<String>().trim().into()
        };
        if value == "" {
            continue;
        }
        let name = child.tag_name().name();
        match table.get_mut(name) {
            Some(Value::Array(items)) => items.push(value),
            Some(first) => *first = Value::Array(vec![first.take(), value]),
            None => drop(table.insert(name.into(), value)),
        }
    }
    table
}

pub(super) fn render(table: &Table) -> String {
    format!("<settings>\n{}</settings>\n", render_children(table, "  "))
}

fn render_children(table: &Table, indentation: &str) -> String {
    let mut text = String::new();
    for (name, value) in table {
        for item in items_of(value) {
            let inside = match item {
                Value::Object(children) => {
                    let children = render_children(children, &format!("{indentation}  "));
                    format!("\n{children}{indentation}")
                }
                other => {
                    text_of(other).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
                }
            };
            text += &format!("{indentation}<{name}>{inside}</{name}>\n");
        }
    }
    text
}
