//! Makes a clipboard write safe to paste. It does no I/O.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};

/// The letters by which OSC 52 names the clipboard, the selections and the cut buffers.
const TARGETS: &[u8] = b"cpqs01234567";

/// Takes `TARGETS`, `separator` and base64 text, and returns the same with the text on one line and
/// free of control characters. Returns `None` for anything else, and so for the `?` of a read.
pub(super) fn cleaned(body: &[u8], separator: char) -> Option<String> {
    let (targets, encoded) = str::from_utf8(body).ok()?.split_once(separator)?;
    if !targets.bytes().all(|target| TARGETS.contains(&target)) {
        return None;
    }
    let decoded = STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')).ok()?;
    let mut text = String::new();
    for chunk in decoded.utf8_chunks() {
        text.extend(chunk.valid().chars().filter(|&character| is_plain(character)));
    }
    Some(format!("{targets}{separator}{}", STANDARD.encode(text)))
}

fn is_plain(character: char) -> bool {
    let is_line_separator = matches!(character, '\u{2028}' | '\u{2029}');
    !character.is_control() && !is_line_separator
}
