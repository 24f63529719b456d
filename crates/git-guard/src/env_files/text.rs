//! Tells from its text that a `.env` file needs no hiding. It does no I/O.

use records::{has_obvious_secret, is_made_of_words, is_plain_text, is_secret_name};

/// The endings of files that show which variables there are.
const TEMPLATES: &[&str] = &["dist", "example", "sample", "template"];

/// No secret is as short as this.
const MAX_PLAIN_VALUE: usize = 5;

/// The most characters in a value's numbers and two-letter words. More could spell a password.
const MAX_SHORT_PIECES: usize = 12;

/// A value that is made of words, and has one of these, asks to be replaced.
const PLACEHOLDER_WORDS: &str =
    "change changeme dummy generate here insert placeholder replace replaceme todo your";

/// What examples are made of, beside everyday words.
const EXAMPLE_WORDS: &str = "admin amqp application auth0 callback client com development east \
    example gmail long mail me mongo mongodb my myapp mydb mysql noreply org pass postgres \
    postgresql random redis root smtp sqlite string uploads value warn warning west";

/// A word this short, with one number in it, is a name such as `sha256` or `i18n`.
const MAX_NAME: usize = 6;

/// Whether the file is a template or direnv's script, and has no value that could be a secret.
/// Agents write such files as routine, and must be able to commit them in a later session.
pub(super) fn is_harmless(name: &str, bytes: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(bytes) else { return false };
    let name = name.to_ascii_lowercase();
    let is_script = name.starts_with(".envrc");
    if !is_script && !TEMPLATES.iter().any(|ending| name.ends_with(ending)) {
        return false;
    }
    for line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
        // A comment counts too, because people comment old keys out.
        let is_harmless = if let Some((before, value)) = line.split_once('=') {
            is_prose(before) && has_closed_quotes(line) && is_harmless_value(value)
        } else if line.is_empty() || line.starts_with('#') {
            is_prose(line)
        } else {
            is_script && is_harmless_command(line)
        };
        if !is_harmless {
            return false;
        }
    }
    true
}

pub(super) fn is_blank(bytes: &[u8]) -> bool {
    bytes.trim_ascii().is_empty()
}

fn has_closed_quotes(line: &str) -> bool {
    let code = line.split(" #").next().unwrap_or_default();
    ['"', '\''].iter().all(|quote| code.matches(*quote).count().is_multiple_of(2))
}

/// Whether a command has only paths and words, and no option such as `--password`.
fn is_harmless_command(line: &str) -> bool {
    let is_harmless = |argument: &str| {
        let is_path = argument.trim_start_matches(['"', '\'', '>', '.', '~']).starts_with('/');
        let takes_a_secret = argument.starts_with("--") && is_secret_name(argument);
        is_path || (!takes_a_secret && is_prose(argument))
    };
    !line.contains("://") && !has_obvious_secret(line) && line.split_whitespace().all(is_harmless)
}

/// Whether `text` has only words, and does not give a secret as in `password: sesame`.
fn is_prose(text: &str) -> bool {
    let gives_a_secret = text.split_once(": ").is_some_and(|(label, value)| {
        is_secret_name(label) && !value.contains(' ') && !is_harmless_value(value)
    });
    !gives_a_secret && !has_obvious_secret(text) && words_of(text).all(is_word_or_number)
}

fn is_harmless_value(text: &str) -> bool {
    let (value, comment) = text.split_once(" #").unwrap_or((text, ""));
    let value = value.trim().trim_matches(['"', '\'']);
    let is_marked = value.starts_with('<') || words_of(value).any(is_placeholder_word);
    let is_placeholder = is_marked && words_of(value).all(is_word_or_filler);
    let is_harmless = value.len() <= MAX_PLAIN_VALUE
        || is_placeholder
        || is_example(value)
        || value.split(':').all(is_reference);
    is_harmless && is_prose(comment)
}

/// Such as `development` or `postgres://user:password@localhost:5432/mydb`.
fn is_example(value: &str) -> bool {
    let mut short_length = 0;
    for word in words_of(value) {
        let is_everyday = word.len() > 2 && !is_short_number(word) && is_plain_text(word);
        if is_everyday || is_listed(EXAMPLE_WORDS, word) {
            continue;
        }
        if word.len() > 2 && !is_short_number(word) {
            return false;
        }
        short_length += word.len();
    }
    value.is_ascii() && short_length <= MAX_SHORT_PIECES
}

fn is_reference(word: &str) -> bool {
    let name = word.split('/').next().unwrap_or_default().strip_prefix('$');
    name.is_some_and(|name| name.chars().all(|c| c.is_ascii_uppercase() || "_{}".contains(c)))
}

fn is_placeholder_word(word: &str) -> bool {
    is_listed(PLACEHOLDER_WORDS, word) || is_filler(word)
}

/// Such as `xxxxxxxx`.
fn is_filler(word: &str) -> bool {
    word.len() >= 3 && word.chars().all(|c| c.eq_ignore_ascii_case(&'x'))
}

fn is_word_or_filler(word: &str) -> bool {
    is_filler(word) || is_word_or_number(word)
}

fn is_word_or_number(word: &str) -> bool {
    let is_in_capitals = !word.contains(|c: char| c.is_ascii_lowercase());
    let is_word =
        is_made_of_words(word) || (is_in_capitals && is_made_of_words(&word.to_lowercase()));
    let numbers = word.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    is_word || (word.len() <= MAX_NAME && numbers.count() <= 1)
}

/// Such as a port.
fn is_short_number(word: &str) -> bool {
    word.len() <= MAX_PLAIN_VALUE && word.chars().all(|c| c.is_ascii_digit())
}

fn words_of(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_templates_and_scripts_with_no_real_value_are_harmless() {
        assert!(is_harmless(".envrc", b"use flake\nexport PATH=$PWD/bin:$PATH\nexport DEBUG=1\n"));
        assert!(is_harmless(".env.example", b"\xef\xbb\xbf# Keys\r\nKEY=\r\nOTHER=your-key\r\n"));
        assert!(is_harmless(".envrc", b"# For i18n\nnvm use 20\nsource /opt/a8Xk2q9/setup\n"));
        assert!(!is_harmless(".env", b"DEBUG=1\n"));
        for text in ["export KEY=hunter2", "# export KEY=hunter2", "export KEY=\"\nhunter2\""] {
            assert!(!is_harmless(".envrc", text.as_bytes()), "{text}");
        }
        assert!(!is_harmless(".env.example", b"hunter2"));
    }
}
