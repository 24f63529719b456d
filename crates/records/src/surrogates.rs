//! Finds the escapes in JSON that are half of a surrogate pair, such as `"\ud83d"`.
//!
//! JavaScript writes one wherever it has cut a string in the middle of an emoji, and parsers that
//! want Unicode refuse it.

/// The length of `\uXXXX`.
pub const ESCAPE_LENGTH: usize = 6;

/// The offset of the backslash of each such escape in `json`.
pub fn find_lone(json: &str) -> Vec<usize> {
    let unit_at = |offset: usize| {
        let digits = json.get(offset..offset + ESCAPE_LENGTH)?.strip_prefix(r"\u")?;
        u16::from_str_radix(digits, 16).ok()
    };

    let mut offsets = Vec::new();
    let mut next = 0;
    for (offset, _) in json.match_indices('\\') {
        if offset < next {
            continue;
        }
        // The character after a backslash starts no escape, even if it is another.
        next = offset + r"\\".len();
        match (unit_at(offset), unit_at(offset + ESCAPE_LENGTH)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => next = offset + 2 * ESCAPE_LENGTH,
            (Some(0xd800..=0xdfff), _) => offsets.push(offset),
            _ => {}
        }
    }
    offsets
}
