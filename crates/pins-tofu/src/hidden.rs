//! Finds characters that a model reads and that draw nothing on a screen.

use std::ops::RangeInclusive;

/// Unicode's default-ignorable code points, controls, separators, annotations and private use.
const INVISIBLE: &[RangeInclusive<char>] = &[
    '\u{7f}'..='\u{9f}',
    '\u{ad}'..='\u{ad}',
    '\u{34f}'..='\u{34f}',
    '\u{61c}'..='\u{61c}',
    '\u{115f}'..='\u{1160}',
    '\u{17b4}'..='\u{17b5}',
    '\u{180b}'..='\u{180f}',
    '\u{200b}'..='\u{200f}',
    '\u{2028}'..='\u{202e}',
    '\u{2060}'..='\u{206f}',
    '\u{3164}'..='\u{3164}',
    '\u{e000}'..='\u{f8ff}',
    '\u{fe00}'..='\u{fe0f}',
    '\u{feff}'..='\u{feff}',
    '\u{ffa0}'..='\u{ffa0}',
    '\u{fff0}'..='\u{fffc}',
    '\u{1bca0}'..='\u{1bca3}',
    '\u{1d173}'..='\u{1d17a}',
    '\u{e0000}'..='\u{10ffff}',
];

/// Asks for the character before it to be drawn as an emoji.
const EMOJI_STYLE: char = '\u{fe0f}';
const KEYCAP: char = '\u{20e3}';
/// The zero-width non-joiner and joiner.
const JOINERS: [char; 2] = ['\u{200c}', '\u{200d}'];
/// The start of Arabic. No emoji, and no script that needs joiners, comes before it.
const FIRST_JOINABLE: char = '\u{600}';

/// Whether `text` has an invisible character, other than where emoji and joined scripts need one.
pub(crate) fn has_hidden_character(text: &str) -> bool {
    let mut previous = ' ';
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        let next = characters.peek().copied().unwrap_or(' ');
        if is_invisible(character) && !is_needed_between(previous, character, next) {
            return true;
        }
        previous = character;
    }
    false
}

/// Whether the invisible `character` has an ordinary use between these two.
fn is_needed_between(previous: char, character: char, next: char) -> bool {
    if character == EMOJI_STYLE {
        return is_joinable(previous) || matches!(previous, '©' | '®') || next == KEYCAP;
    }
    JOINERS.contains(&character)
        && (is_joinable(previous) || previous == EMOJI_STYLE)
        && is_joinable(next)
}

fn is_invisible(character: char) -> bool {
    !character.is_ascii_graphic() && INVISIBLE.iter().any(|range| range.contains(&character))
}

fn is_joinable(character: char) -> bool {
    character >= FIRST_JOINABLE && !is_invisible(character)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn emoji_and_joined_scripts_are_not_hidden_text() {
        for text in [
            "⚠\u{fe0f} careful",
            "1\u{fe0f}\u{20e3}",
            "👩\u{200d}💻",
            "می\u{200c}خواهم",
            "naïve 日本語",
        ] {
            assert!(!has_hidden_character(text), "{text:?}");
        }
        for text in [
            "a\u{200d}b",
            "⚠\u{fe0f}\u{fe0f}",
            "a\u{fe0f}",
            "👩\u{200d}\u{200d}💻",
            "\u{202e}",
            "😀\u{e0100}",
        ] {
            assert!(has_hidden_character(text), "{text:?}");
        }
    }
}
