//! Removes what editors and shells add to a secret: byte order marks, carriage returns and
//! surrounding whitespace.

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Cleans the secret in a file, a command's output or a keyring entry.
pub(crate) fn saved_text(bytes: Vec<u8>) -> Result<Vec<u8>, &'static str> {
    let text = match bytes.as_slice() {
        // These are UTF-16's byte order marks. PowerShell writes files so.
        [0xff, 0xfe, rest @ ..] => from_utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => from_utf16(rest, u16::from_be_bytes)?,
        _ => match String::from_utf8(bytes) {
            Ok(text) => text,
            Err(error) => return Ok(without_last_line_breaks(error.into_bytes())),
        },
    };
    if let Some(line) = single_line(&text) {
        return Ok(line.into());
    }

    let line_end = if text.contains('\n') { '\n' } else { '\r' };
    let lines: Vec<_> = text.split(line_end).map(|line| line.trim_end_matches(is_blank)).collect();
    Ok(lines.join("\n").trim_matches(['\n', BYTE_ORDER_MARK]).into())
}

/// Cleans the secret in a variable, which `$(cat FILE)` may have filled. A value of several lines
/// keeps its last line break, which a private key needs.
pub(crate) fn variable(bytes: &[u8]) -> Vec<u8> {
    let Ok(text) = str::from_utf8(bytes) else { return bytes.into() };
    match single_line(text) {
        Some(line) => line.into(),
        None => text.trim_start_matches(BYTE_ORDER_MARK).replace("\r\n", "\n").into(),
    }
}

/// The text without the blanks around it, if that is a single line.
fn single_line(text: &str) -> Option<&str> {
    let trimmed = text.trim_matches(is_blank);
    if trimmed.contains(['\n', '\r']) { None } else { Some(trimmed) }
}

/// A zero-width space comes along when a token is copied from a web page.
fn is_blank(character: char) -> bool {
    character.is_whitespace() || character == BYTE_ORDER_MARK || character == '\u{200b}'
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, &'static str> {
    const DAMAGED: &str = "its value starts as UTF-16, but is not valid UTF-16";
    let (pairs, []) = bytes.as_chunks() else { return Err(DAMAGED) };
    let units: Vec<_> = pairs.iter().copied().map(unit).collect();
    String::from_utf16(&units).map_err(|_| DAMAGED)
}

fn without_last_line_breaks(mut bytes: Vec<u8>) -> Vec<u8> {
    while bytes.pop_if(|byte| matches!(byte, b'\n' | b'\r')).is_some() {}
    bytes
}
