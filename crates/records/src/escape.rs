//! Makes hostile text safe to show on a terminal.

/// Characters that draw nothing, but that `escape_debug` lets through because Unicode classes them
/// as letters or symbols.
const BLANKS: [char; 6] = ['\u{115f}', '\u{1160}', '\u{2800}', '\u{3164}', '\u{ffa0}', '\u{fffc}'];

/// Spells out every character that a reader could not see: controls and line breaks, bidi and
/// zero-width characters, combining marks and odd spaces. Escaping twice changes nothing more.
pub fn escape(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '"' | '\'' | '\\' => shown.push(character),
            _ if BLANKS.contains(&character) => shown.extend(character.escape_unicode()),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}

/// Like [`escape`], and shows bytes that are not UTF-8 as `\xNN`.
pub fn escape_bytes(bytes: &[u8]) -> String {
    let mut shown = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        shown.push_str(&escape(chunk.valid()));
        shown.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    shown
}

/// JSON text with all that is not ASCII escaped, so that no string in it can act on a terminal.
pub fn ascii_json(json: &str) -> String {
    let mut text = String::with_capacity(json.len());
    for character in json.chars() {
        if character < '\x7f' {
            text.push(character);
        } else {
            for unit in character.encode_utf16(&mut [0; 2]) {
                text.push_str(&format!("\\u{unit:04x}"));
            }
        }
    }
    text
}

/// Quotes `bytes` so that a POSIX shell reads them as one word.
pub fn shell_quote(bytes: &[u8]) -> Vec<u8> {
    let mut quoted = vec![b'\''];
    for &byte in bytes {
        if byte == b'\'' {
            // Close the quotes, add an escaped quote, and open them again.
            quoted.extend_from_slice(br"'\''");
        } else {
            quoted.push(byte);
        }
    }
    quoted.push(b'\'');
    quoted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cannot_be_seen_is_spelled_out() {
        let hostile = "a\x1b[2J\r\n\u{9b}\u{202e}\u{200b}\u{feff}\u{a0}\u{3164}\u{e0041}\u{fe0f}";
        let shown = r"a\u{1b}[2J\r\n\u{9b}\u{202e}\u{200b}\u{feff}\u{a0}\u{3164}\u{e0041}\u{fe0f}";
        assert_eq!(escape(hostile), shown);
        assert_eq!(escape(shown), shown);
        assert_eq!(escape_bytes(b"caf\xe9\0"), r"caf\xe9\0");
    }

    #[test]
    fn ordinary_text_is_untouched() {
        let text = r#"naïve 日本語 "quoted" it's C:\dir"#;
        assert_eq!(escape(text), text);
    }
}
