//! Judges a change to a file that mixes harmless settings with ones that run code. It does no I/O.
//!
//! The settings that are known to be harmless are taken out of both versions. The change is
//! harmless if the same is left of each. So an unknown key is reviewed, and so is the removal of
//! one, such as `ignore-scripts`. A file that cannot be read with certainty is always reviewed.

mod documents;
mod harmless;
mod jetbrains;
mod known;
mod lines;
mod values;

use std::path::Path;

use serde_json::Value;
use store::Contents;

use self::known::{Format, KNOWN_FILES, KnownFile};
use super::names::{ListPattern, names_of};

/// A larger file is reviewed without being parsed.
const MAX_SIZE: usize = 4 << 20;

/// Whether the file at `path` went from `before` to `now` by harmless settings alone.
pub(crate) fn is_harmless_change(path: &Path, before: Option<&Contents>, now: &Contents) -> bool {
    if now.is_executable() && !before.is_some_and(Contents::is_executable) {
        return false;
    }
    let names = names_of(path);
    for file in KNOWN_FILES {
        let patterns = ListPattern::all_in(file.names);
        if patterns.iter().any(|pattern| pattern.matches_end_of(&names))
            && let Some(rest) = file.other_settings(Some(now))
            && file.other_settings(before) == Some(rest)
        {
            return true;
        }
    }
    false
}

impl KnownFile {
    /// What a version of the file has, besides harmless settings. A missing file has nothing.
    fn other_settings(&self, contents: Option<&Contents>) -> Option<Value> {
        let text = match contents {
            Some(contents) => plain_text(contents)?,
            None => "",
        };
        let document = match self.format {
            Format::Lines(format) => return format.other_lines(text, self.harmless),
            Format::JetBrains => return jetbrains::other_components(text),
            Format::Json => documents::from_json(text)?,
            Format::Toml => toml::from_str(text).ok()?,
            Format::Yaml => documents::from_yaml(text)?,
        };
        documents::other_keys(document, self.harmless)
    }
}

/// The text of a file, unless it has characters that some parsers take for the end of a line.
fn plain_text(contents: &Contents) -> Option<&str> {
    if contents.is_link() || contents.bytes.len() > MAX_SIZE {
        return None;
    }
    let text = str::from_utf8(&contents.bytes).ok()?;
    let is_odd =
        |c: char| (c.is_control() && !"\t\r\n".contains(c)) || "\u{2028}\u{2029}".contains(c);
    let has_lone_return = text.split("\r\n").any(|piece| piece.contains('\r'));
    if has_lone_return || text.contains(is_odd) {
        return None;
    }
    Some(text.strip_prefix('\u{feff}').unwrap_or(text))
}

#[cfg(test)]
mod tests;
