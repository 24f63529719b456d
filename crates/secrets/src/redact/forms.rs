//! The parts of a secret that are worth masking, and the ways in which programs print each.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE, URL_SAFE_NO_PAD};
use serde_json::Value as Json;

/// A shorter value is not masked. It would turn up in ordinary text, and so be given away.
pub const MIN_MASKED_LENGTH: usize = 8;

/// A value inside a structured secret is masked by itself only if it is this long. Shorter ones are
/// things like braces, keys and region names.
const MIN_PART_LENGTH: usize = 12;

/// The punctuation that may surround a value in a settings file.
const QUOTES_AND_COMMA: &[u8] = b"\"',";

/// The punctuation that common URL encoders leave as it is.
const UNRESERVED_SETS: [&[u8]; 4] = [
    b"-._~",      // RFC 3986.
    b"-._~/",     // Python's `quote`.
    b"-._~!*'()", // JavaScript's `encodeURIComponent`.
    b"-._*",      // HTML forms.
];

/// The case of the hex digits in a percent escape.
#[derive(Clone, Copy)]
enum HexCase {
    Upper,
    Lower,
}

/// The whole value, and the long values in it if it is JSON or has several lines.
pub(super) fn parts(whole: &[u8]) -> Vec<Vec<u8>> {
    let mut parts = vec![whole.trim_ascii().to_vec(), whole.to_vec()];
    match serde_json::from_slice(whole) {
        Ok(json @ (Json::Object(_) | Json::Array(_))) => add_strings(&json, &mut parts),
        _ => add_lines(whole, &mut parts),
    }
    parts.sort();
    parts.dedup();
    parts
}

/// Adds each long string in `json`, and the long values on its lines.
fn add_strings(json: &Json, parts: &mut Vec<Vec<u8>>) {
    match json {
        Json::String(text) if text.len() >= MIN_PART_LENGTH => {
            parts.push(text.clone().into());
            add_lines(text.as_bytes(), parts);
        }
        Json::Array(items) => {
            for item in items {
                add_strings(item, parts);
            }
        }
        Json::Object(table) => {
            for item in table.values() {
                add_strings(item, parts);
            }
        }
        _ => {}
    }
}

/// If `text` has several lines, adds the long ones, and the long values on them.
fn add_lines(text: &[u8], parts: &mut Vec<Vec<u8>>) {
    if !text.contains(&b'\n') {
        return;
    }
    let mut add_if_long = |part: &[u8]| {
        if part.len() >= MIN_PART_LENGTH {
            parts.push(part.to_vec());
        }
    };

    for line in text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii) {
        let is_pem_boundary = line.starts_with(b"-----");
        if is_pem_boundary {
            continue;
        }
        add_if_long(line);

        let mut words =
            line.split(|byte| byte.is_ascii_whitespace() || QUOTES_AND_COMMA.contains(byte));
        if let Some(value) = line.splitn(2, |byte| b"=:".contains(byte)).nth(1) {
            // The line is `key = value` or `key: value`. Its first word is the key, and no secret.
            add_if_long(unquoted(value.trim_ascii()));
            words.next();
        }
        for word in words {
            add_if_long(word);
        }
    }
}

/// `value` without the quotes and commas around it.
fn unquoted(value: &[u8]) -> &[u8] {
    let is_content = |byte: &u8| !QUOTES_AND_COMMA.contains(byte);
    let start = value.iter().position(is_content).unwrap_or(0);
    let end = value.iter().rposition(is_content).map_or(0, |last| last + 1);
    value.get(start..end).unwrap_or_default()
}

/// Every encoding of `part`. The list may have repeats.
pub(super) fn encodings(part: &[u8]) -> Vec<Vec<u8>> {
    let mut encoded = vec![hex::encode(part), hex::encode_upper(part)];
    encoded.extend(base64_forms(part));
    encoded.extend(url_forms(part));
    if let Ok(text) = str::from_utf8(part) {
        encoded.extend(json_forms(text));
    }

    let mut forms: Vec<_> = encoded.into_iter().map(String::into_bytes).collect();
    // A secret that was used as a host name is shown in lower case.
    forms.push(part.to_ascii_lowercase());
    forms
}

/// `part` in base64: by itself, and at each of the three alignments that it can have in a longer text.
fn base64_forms(part: &[u8]) -> Vec<String> {
    let mut forms =
        vec![STANDARD.encode(part), URL_SAFE.encode(part), URL_SAFE_NO_PAD.encode(part)];
    for bytes_before in 0..3 {
        let shifted = [&vec![0; bytes_before], part].concat();
        // A character holds six bits. One at either end may have some of a neighbour's, and so is
        // left out.
        let start = (bytes_before * 8).div_ceil(6);
        let end = shifted.len() * 8 / 6;
        for engine in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
            forms.extend(engine.encode(&shifted).get(start..end).map(str::to_owned));
        }
    }
    forms
}

/// `part` as each common URL encoder would write it.
fn url_forms(part: &[u8]) -> Vec<String> {
    let mut forms = Vec::new();
    for space in ["%20", "+"] {
        for case in [HexCase::Upper, HexCase::Lower] {
            forms.extend(
                UNRESERVED_SETS.map(|unreserved| url_encode(part, unreserved, space, case)),
            );
        }
    }
    forms
}

fn url_encode(part: &[u8], unreserved: &[u8], space: &str, case: HexCase) -> String {
    let mut text = String::with_capacity(part.len());
    for &byte in part {
        if byte == b' ' {
            text.push_str(space);
        } else if byte.is_ascii_alphanumeric() || unreserved.contains(&byte) {
            text.push(byte.into());
        } else {
            text.push_str(&match case {
                HexCase::Upper => format!("%{byte:02X}"),
                HexCase::Lower => format!("%{byte:02x}"),
            });
        }
    }
    text
}

/// `text` inside a JSON string, as common encoders write it.
fn json_forms(text: &str) -> [String; 4] {
    let quoted = Json::from(text).to_string();
    let minimal = quoted.get(1..quoted.len().saturating_sub(1)).unwrap_or_default();

    let as_go_does = unicode_escape(minimal, |character| "<>&".contains(character));
    let as_python_does = unicode_escape(minimal, |character| !character.is_ascii());
    let as_php_does = as_python_does.replace('/', "\\/");
    [minimal.to_owned(), as_go_does, as_python_does, as_php_does]
}

/// Writes each character that `needs_escape` selects as `\uXXXX`.
fn unicode_escape(text: &str, needs_escape: fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if needs_escape(character) {
            for unit in character.encode_utf16(&mut [0; 2]) {
                escaped.push_str(&format!("\\u{unit:04x}"));
            }
        } else {
            escaped.push(character);
        }
    }
    escaped
}
