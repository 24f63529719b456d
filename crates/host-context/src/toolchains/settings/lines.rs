//! Rebuilds the settings files that have one `key = value` to a line: npm's, pip's and Go's.

use records::{is_secret_name, wildcard_matches};

use super::rebuilt::Rebuilt;
use super::url;

/// What a key's value may be.
#[derive(Debug, Clone, Copy)]
pub(super) enum ValueKind {
    /// A switch, a number or one short word.
    Word,
    /// A host's name, or a path.
    Name,
    /// Addresses and words, with commas, bars or blanks between them.
    Addresses,
}

/// The keys that are kept, each with the kind of its value. A `*` in a key stands for any text.
pub(super) type Keys = &'static [(&'static str, ValueKind)];

pub(super) const NPM: Keys = &[
    ("@*:registry", ValueKind::Addresses),
    ("audit", ValueKind::Word),
    ("engine-strict", ValueKind::Word),
    ("fund", ValueKind::Word),
    ("ignore-scripts", ValueKind::Word),
    ("legacy-peer-deps", ValueKind::Word),
    ("min-release-age", ValueKind::Word),
    ("prefix", ValueKind::Name),
    ("registry", ValueKind::Addresses),
    ("save-exact", ValueKind::Word),
    ("update-notifier", ValueKind::Word),
];

pub(super) const PIP: Keys = &[
    ("break-system-packages", ValueKind::Word),
    ("disable-pip-version-check", ValueKind::Word),
    ("extra-index-url", ValueKind::Addresses),
    ("index-url", ValueKind::Addresses),
    ("no-index", ValueKind::Word),
    ("only-binary", ValueKind::Name),
    ("require-hashes", ValueKind::Word),
    ("require-virtualenv", ValueKind::Word),
    ("timeout", ValueKind::Word),
    ("trusted-host", ValueKind::Name),
];

pub(super) const GO: Keys = &[
    ("goproxy", ValueKind::Addresses),
    ("gosumdb", ValueKind::Name),
    ("gotoolchain", ValueKind::Name),
];

/// The longest value that counts as one short word.
const MAX_WORD_LENGTH: usize = 6;

/// A shorter value under a key that names a secret is taken for a switch, such as `false`.
const MIN_SECRET_LENGTH: usize = 6;

/// The characters between the items of a list of addresses.
const SEPARATORS: [char; 3] = [',', '|', ' '];

const PIP_SECTIONS: &[&str] = &["[download]", "[global]", "[install]", "[wheel]"];

/// `text` with only the `known` keys, and those only with values of their kind.
pub(super) fn rebuild(text: &str, known: Keys) -> Rebuilt {
    let mut rebuilt = Rebuilt { text: String::new(), had_credential: url::has_account(text) };
    let mut is_in_known_section = true;
    for line in joined_lines(text) {
        if line.starts_with('[') {
            is_in_known_section = PIP_SECTIONS.contains(&line.as_str());
            if is_in_known_section {
                rebuilt.push_line(&line);
            }
            continue;
        }
        let Some((key, value)) = split_line(&line) else { continue };
        // npm's `${NAME}` names a variable, and holds nothing.
        let is_literal = !value.starts_with("${");
        if is_secret_name(key) && value.len() >= MIN_SECRET_LENGTH && is_literal {
            rebuilt.had_credential = true;
        }

        let name = key.to_ascii_lowercase().replace('_', "-");
        let kind = known.iter().find(|(pattern, _)| wildcard_matches(pattern, name.as_bytes()));
        if is_in_known_section
            && let Some((_, kind)) = kind
            && let Some(value) = safe_value(value, *kind)
        {
            rebuilt.push_line(&format!("{key}={value}"));
        }
    }
    rebuilt
}

/// The lines that are not comments. One that is indented and has no key is joined to the line
/// before.
fn joined_lines(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for line in text.lines() {
        let trimmed = line.trim();
        if trimmed.is_empty() || trimmed.starts_with(['#', ';']) {
            continue;
        }
        let is_continuation = line.starts_with([' ', '\t']) && !trimmed.contains('=');
        match lines.last_mut() {
            Some(last) if is_continuation => {
                last.push(' ');
                last.push_str(trimmed);
            }
            _ => lines.push(trimmed.to_owned()),
        }
    }
    lines
}

/// Splits a line into its key and its value. pip accepts a colon in place of the equals sign.
fn split_line(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once('=').or_else(|| line.split_once(": "))?;
    Some((key.trim().trim_matches('"'), value.trim().trim_matches('"')))
}

/// `value` without any account in its addresses, or `None` if it is not of the expected kind.
fn safe_value(value: &str, kind: ValueKind) -> Option<String> {
    match kind {
        ValueKind::Word if is_word(value) => Some(value.to_owned()),
        ValueKind::Name if is_name(value) => Some(value.to_owned()),
        ValueKind::Word | ValueKind::Name => None,
        ValueKind::Addresses => safe_addresses(value),
    }
}

fn safe_addresses(list: &str) -> Option<String> {
    let mut safe = String::new();
    for item_and_separator in list.split_inclusive(SEPARATORS) {
        let item = item_and_separator.trim_end_matches(SEPARATORS);
        if is_word(item) {
            safe += item_and_separator;
        } else {
            let address = url::without_credentials(item)?;
            safe += &item_and_separator.replacen(item, &address, 1);
        }
    }
    Some(safe)
}

fn is_word(value: &str) -> bool {
    value.len() <= MAX_WORD_LENGTH && value.chars().all(|c| c.is_ascii_alphanumeric())
}

fn is_name(value: &str) -> bool {
    value.chars().all(|c| c.is_ascii_alphanumeric() || "./:_-+ ".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_keys_stay_and_credentials_go() {
        let npm = "; old: hunter2\r\n//r.test/:_authToken=hunter2\r\n@team:registry = https://r.test/npm/\r\n\
                   ignore-scripts=true\r\notp=hunter2\r\n";
        let rebuilt = rebuild(npm, NPM);
        assert_eq!(rebuilt.text, "@team:registry=https://r.test/npm/\nignore-scripts=true\n");
        assert!(rebuilt.had_credential);

        let pip = "[global]\nindex_url: https://me:hunter2@r.test/simple\nextra-index-url =\n  https://a.test\n  \
                   https://b.test\nproxy = http://p.test\n[other]\ntimeout = 5\n";
        let expected = "[global]\nindex_url=https://r.test/simple\nextra-index-url=https://a.test https://b.test\n";
        assert_eq!(rebuild(pip, PIP).text, expected);

        let go = "GOPROXY=https://p.test,direct\nGOTOOLCHAIN=auto\n";
        assert_eq!(rebuild(go, GO), Rebuilt { text: go.into(), had_credential: false });
    }
}
