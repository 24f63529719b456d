//! Reads what `gsettings` prints. Pure.

use serde_json::Value;

pub(super) const SCHEMA: &str = "org.gnome.system.proxy";

/// One line of `gsettings`: a schema, a key, and a number, a string or a list of strings.
pub(super) fn entry(line: &str) -> Option<(String, Value)> {
    let (child, rest) = line.strip_prefix(SCHEMA)?.split_once(' ')?;
    let (key, text) = rest.split_once(' ')?;
    let key = child.strip_prefix('.').map_or(key.into(), |child| format!("{child}/{key}"));
    let (mut strings, mut characters) = (Vec::new(), text.chars());
    while let Some(quote) = characters.find(|c| matches!(c, '\'' | '"')) {
        let mut string = String::new();
        loop {
            match characters.next()? {
                end if end == quote => break strings.push(string),
                // Any other escape is of a control character, which no real setting has.
                '\\' => string.push(characters.next().filter(|c| "\\'\"".contains(*c))?),
                other => string.push(other),
            }
        }
    }
    let value = match text.chars().next()? {
        '[' | '@' => strings.into(),
        '\'' | '"' => strings.pop()?.into(),
        _ => text.parse::<i64>().ok()?.into(),
    };
    Some((key, value))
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
            assert_eq!(entry(&format!("{SCHEMA}{rest}")), Some((key.into(), value)));
        }
        assert_eq!(entry(&format!("{SCHEMA} mode 'a\\n'")), None);
    }
}
