//! Parses what `gsettings` prints. It does no I/O.

use std::str::Chars;

use serde_json::Value;

pub(super) const SCHEMA: &str = "org.gnome.system.proxy";

/// Parses one line of `gsettings list-recursively`: a schema, a key and a value.
///
/// Returns the key's path below the proxy schema, such as `http/host`, and its value. That is a
/// number, a string or a list of strings; a line with any other value gives `None`.
pub fn parse_gsettings_line(line: &str) -> Option<(String, Value)> {
    let (child_schema, rest) = line.strip_prefix(SCHEMA)?.split_once(' ')?;
    let (key, text) = rest.split_once(' ')?;
    let path = match child_schema.strip_prefix('.') {
        Some(child_schema) => format!("{child_schema}/{key}"),
        None => key.to_owned(),
    };

    let mut strings = quoted_strings(text)?;
    let value = match text.chars().next()? {
        // An empty list is printed with its type, as `@as []`.
        '[' | '@' => strings.into(),
        '\'' | '"' => strings.pop()?.into(),
        _ => text.parse::<i64>().ok()?.into(),
    };
    Some((path, value))
}

/// Every quoted string in `text`, unescaped.
fn quoted_strings(text: &str) -> Option<Vec<String>> {
    let mut strings = Vec::new();
    let mut characters = text.chars();
    while let Some(quote) = characters.find(|c| matches!(c, '\'' | '"')) {
        strings.push(read_until_quote(&mut characters, quote)?);
    }
    Some(strings)
}

fn read_until_quote(characters: &mut Chars<'_>, quote: char) -> Option<String> {
    let mut string = String::new();
    loop {
        match characters.next()? {
            character if character == quote => return Some(string),
            '\\' => match characters.next()? {
                escaped @ ('\\' | '\'' | '"') => string.push(escaped),
                // Any other escape is of a control character, which no real setting has.
                _ => return None,
            },
            character => string.push(character),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_are_read_as_gsettings_prints_them() {
        for (rest, key, value) in [
            (
                " ignore-hosts ['a, b', \"it's\", '\\\\']",
                "ignore-hosts",
                json!(["a, b", "it's", "\\"]),
            ),
            (" ignore-hosts @as []", "ignore-hosts", json!([])),
            (".http host ''", "http/host", json!("")),
            (".https port 8080", "https/port", json!(8080)),
        ] {
            assert_eq!(parse_gsettings_line(&format!("{SCHEMA}{rest}")), Some((key.into(), value)));
        }
        assert_eq!(parse_gsettings_line(&format!("{SCHEMA} mode 'a\\n'")), None);
    }
}
