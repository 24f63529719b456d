//! Files that have one setting on each line.
//!
//! Their tools differ in quoting and escapes. So a line is harmless only in its plainest form, and
//! every other line must stay exactly as it was.

use serde_json::{Value, json};

use super::harmless::HarmlessKeys;

/// A longer name is kept as a line like any other, because each line is stored with its section.
const MAX_SECTION_LENGTH: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum LineFormat {
    /// `key = value`, beneath `[section]`.
    Ini,
    /// `key=value`.
    Properties,
    /// `key value`.
    Columns,
    /// `-flag` or `-flag=value`.
    Flags,
    /// A value with no key.
    Values,
}

impl LineFormat {
    /// The lines that are not known to be harmless, each with its section.
    pub(super) fn other_lines(self, text: &str, harmless: HarmlessKeys) -> Option<Value> {
        let mut others = Vec::new();
        let mut section = None;
        for line in text.lines().map(str::trim_ascii_end) {
            // It may go on in the next line, which would then not be what it seems.
            if line.ends_with('\\') {
                return None;
            }
            if let Some(name) = self.section_of(line) {
                section = Some(name);
            } else if !self.is_harmless(line, section, harmless) {
                others.push(json!([section, self.without_version(line)]));
            }
        }
        Some(others.into())
    }

    fn section_of(self, line: &str) -> Option<&str> {
        let name = line.strip_prefix('[')?.strip_suffix(']')?;
        let is_section = self == Self::Ini && name.len() <= MAX_SECTION_LENGTH && is_key(name);
        if is_section { Some(name) } else { None }
    }

    fn is_harmless(self, line: &str, section: Option<&str>, harmless: HarmlessKeys) -> bool {
        // Some tools expand variables and templates, even in comments.
        if line.contains(['$', '`', '{']) {
            return false;
        }
        if line.is_empty() || self.is_comment(line) {
            return true;
        }
        let allows = |key: &str, value: &str| {
            let path: Vec<&str> = section.into_iter().chain([key]).collect();
            is_key(key) && harmless.allows(&path, &unquoted(value.trim_ascii()).into())
        };
        match self {
            Self::Values => harmless.allows(&[""], &line.into()),
            Self::Columns => {
                line.split_once([' ', '\t']).is_some_and(|(key, value)| allows(key, value))
            }
            Self::Ini | Self::Properties => {
                line.split_once('=').is_some_and(|(key, value)| allows(key.trim_ascii_end(), value))
            }
            Self::Flags => line.split_ascii_whitespace().all(|word| {
                let (flag, value) = word.split_once('=').unwrap_or((word, ""));
                // `:` is no part of a key elsewhere.
                flag.split(':').all(is_key) && harmless.allows(&[flag], &value.into())
            }),
        }
    }

    fn is_comment(self, line: &str) -> bool {
        match self {
            Self::Ini => line.starts_with(['#', ';']),
            Self::Properties | Self::Columns => line.starts_with('#'),
            Self::Flags | Self::Values => false,
        }
    }

    /// Masks the version in a wrapper's `distributionUrl`. A wrapper may move to another version of
    /// its build tool, from the same place.
    fn without_version(self, line: &str) -> String {
        if self != Self::Properties {
            return line.to_owned();
        }
        let address = line.strip_prefix("distributionUrl=");
        let Some((scheme, rest)) = address.and_then(|address| address.split_once("//")) else {
            return line.to_owned();
        };
        let Some((host, path)) = rest.split_once('/') else { return line.to_owned() };
        let is_version = |piece: &str| {
            piece.contains('.') && piece.split('.').all(|number| number.parse::<u16>().is_ok())
        };
        let mut masked = format!("distributionUrl={scheme}//{host}/");
        for piece in path.split_inclusive(['/', '-']) {
            if is_version(piece.trim_end_matches(['/', '-'])) {
                // No line has a line break, so none can pass for a masked one.
                masked.push('\n');
                masked.extend(piece.chars().last());
            } else {
                masked += piece;
            }
        }
        masked
    }
}

fn is_key(text: &str) -> bool {
    let text = text.strip_suffix("[]").unwrap_or(text);
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c))
}

fn unquoted(value: &str) -> &str {
    for quote in ['"', '\''] {
        if let Some(inner) = value.strip_prefix(quote).and_then(|rest| rest.strip_suffix(quote)) {
            return inner;
        }
    }
    value
}
