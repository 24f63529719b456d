//! Carries the lone surrogates in JSON, such as `"\ud83d"`, through a parser that wants Unicode.
//!
//! In between, each is a noncharacter followed by its four digits.

use std::borrow::Cow;

const MARKER: &str = "\u{fdd0}";

/// `json`, with a marker in place of each lone surrogate's `\u`.
pub(crate) fn mark(json: &str) -> Cow<'_, str> {
    let mut marked = String::new();
    let mut copied = 0;
    for offset in records::surrogates::find_lone(json) {
        marked += json.get(copied..offset).unwrap_or_default();
        marked += MARKER;
        copied = offset + r"\u".len();
    }
    if copied == 0 {
        return json.into();
    }
    (marked + json.get(copied..).unwrap_or_default()).into()
}

/// Undoes [`mark`], in JSON that has been written again.
pub(crate) fn restore(json: &str) -> String {
    let mut pieces = json.split(MARKER);
    let mut restored = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let has_digits = piece.get(..4).is_some_and(|it| u16::from_str_radix(it, 16).is_ok());
        restored += if has_digits { "\\u" } else { MARKER };
        restored += piece;
    }
    restored
}

#[test]
fn lone_surrogates_come_back_and_other_escapes_are_left_alone() {
    let json = r#"{"a\udc00":"\ud83d\ude00 \\ud83d \ud83d\ud83d\n"}"#;
    let parsed: serde_json::Value = serde_json::from_str(&mark(json)).unwrap();
    assert_eq!(restore(&parsed.to_string()), r#"{"a\udc00":"😀 \\ud83d \ud83d\ud83d\n"}"#);
}
