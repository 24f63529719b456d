//! The names of sessions and of drafts. Both are safe as file names.

use std::fmt;
use std::str::FromStr;

use records::Refusal;
use serde::{Deserialize, Serialize};

const MAX_LENGTH: usize = 64;

/// A session's id: what started it, a dash, and sixteen hex digits.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SessionId(String);

impl SessionId {
    pub(crate) fn random(kind: &str) -> Result<Self, Refusal> {
        Ok(Self(format!("{kind}-{}", store::random_name()?)))
    }

    /// The whole id.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether `typed` is the start of the id, or of its digits.
    pub fn matches(&self, typed: &str) -> bool {
        let typed = typed.trim().to_ascii_lowercase();
        let digits = self.0.split_once('-').map_or("", |(_, digits)| digits);
        !typed.is_empty() && (self.0.starts_with(&typed) || digits.starts_with(&typed))
    }

    pub(crate) fn file_name(&self) -> String {
        format!("{self}.json")
    }
}

impl TryFrom<String> for SessionId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if is_plain(&text) { Ok(Self(text)) } else { Err("not a session's id") }
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A draft's name. It is also a part of its branch's name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct DraftName(String);

impl DraftName {
    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for DraftName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if is_plain(&text)
            && !text.contains("..")
            && !text.ends_with('.')
            && !text.ends_with(".lock")
        {
            return Ok(Self(text));
        }
        Err(format!(
            "a draft's name has up to {MAX_LENGTH} ASCII letters, digits, `-`, `_` and `.`, starts \
             with a letter or a digit, and must do as the name of a branch"
        ))
    }
}

impl FromStr for DraftName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for DraftName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

fn is_plain(text: &str) -> bool {
    text.len() <= MAX_LENGTH
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character))
}
