//! Cuts a JSON file down to its servers, and puts the rest back unchanged after they are edited.
//!
//! Claude Code keeps its history beside its servers, in a file that can have hundreds of megabytes.
//! `serde_json` checks all of it without building anything, and only the outline is ever parsed.

use std::fmt;

use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use super::known::ANY_KEY;
use super::tree::{self, Span};

/// What an outline has in place of each value that is cut out.
const PLACEHOLDER: &str = "0";

/// A file's text, less the values that lead to no server.
#[derive(Debug)]
pub(super) struct Outline<'a> {
    text: String,
    /// In the order of their offsets.
    cuts: Vec<Cut<'a>>,
}

/// A value that has been cut out.
#[derive(Debug)]
struct Cut<'a> {
    /// Where its placeholder is in the outline.
    offset: usize,
    value: &'a str,
}

impl<'a> Outline<'a> {
    /// An outline with nothing cut out.
    pub(super) fn whole(text: &str) -> Self {
        Self { text: text.into(), cuts: Vec::new() }
    }

    /// Keeps the tables that `paths` lead to. It fails unless `json` is a strict JSON object.
    pub(super) fn of_json(json: &'a str, paths: &[&[&str]]) -> serde_json::Result<Self> {
        let mut unneeded = Vec::new();
        find_unneeded(json, paths, &mut unneeded)?;

        let mut outline = Self::whole("");
        let mut copied_up_to = 0;
        for value in unneeded {
            // Each value is a part of `json` itself.
            let start = value.as_ptr().addr() - json.as_ptr().addr();
            outline.text.push_str(json.get(copied_up_to..start).unwrap_or_default());
            outline.cuts.push(Cut { offset: outline.text.len(), value });
            outline.text.push_str(PLACEHOLDER);
            copied_up_to = start + value.len();
        }
        outline.text.push_str(json.get(copied_up_to..).unwrap_or_default());
        Ok(outline)
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    /// Puts `new` in place of `span`. Returns `None` if the span has a placeholder in it.
    pub(super) fn replace(&mut self, span: Span, new: &str) -> Option<()> {
        self.text.get(span.clone())?;
        if self.cuts.iter().any(|cut| span.contains(&cut.offset)) {
            return None;
        }
        for cut in &mut self.cuts {
            if cut.offset >= span.end {
                cut.offset = cut.offset - span.len() + new.len();
            }
        }
        self.text.replace_range(span, new);
        Some(())
    }

    /// `prefix`, and then the whole text.
    pub(super) fn restore(&self, prefix: &str) -> String {
        let cut_size: usize = self.cuts.iter().map(|cut| cut.value.len()).sum();
        let mut whole = String::with_capacity(prefix.len() + self.text.len() + cut_size);
        whole.push_str(prefix);
        let mut copied_up_to = 0;
        for Cut { offset, value } in &self.cuts {
            whole.push_str(self.text.get(copied_up_to..*offset).unwrap_or_default());
            whole.push_str(value);
            copied_up_to = offset + PLACEHOLDER.len();
        }
        whole.push_str(self.text.get(copied_up_to..).unwrap_or_default());
        whole
    }
}

/// Adds the values in `object` that lead to no server, in order. Returns whether any other is left.
fn find_unneeded<'a>(
    object: &'a str,
    paths: &[&[&str]],
    unneeded: &mut Vec<&'a str>,
) -> serde_json::Result<bool> {
    let mut parser = serde_json::Deserializer::from_str(object);
    let members = parser.deserialize_map(Members)?;
    parser.end()?;
    let is_table_of_servers = paths.iter().any(|path| path.is_empty());
    if is_table_of_servers {
        return Ok(!members.is_empty());
    }

    let mut has_servers = false;
    for (key, value) in members {
        let key: String = serde_json::from_str(&tree::without_lone_surrogates(key.get()))?;
        let mut inner_paths = Vec::new();
        for (first, rest) in paths.iter().filter_map(|path| path.split_first()) {
            if *first == ANY_KEY || *first == key {
                inner_paths.push(rest);
            }
        }
        let value = value.get();
        let count_before = unneeded.len();
        let may_have_servers = !inner_paths.is_empty() && value.starts_with('{');
        if may_have_servers && find_unneeded(value, &inner_paths, unneeded)? {
            has_servers = true;
        } else {
            unneeded.truncate(count_before);
            unneeded.push(value);
        }
    }
    Ok(has_servers)
}

/// Reads an object as the text of each key and value. Neither is decoded, so any escape will do.
struct Members;

impl<'a> Visitor<'a> for Members {
    type Value = Vec<(&'a RawValue, &'a RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let mut members = Vec::new();
        while let Some(member) = map.next_entry()? {
            members.push(member);
        }
        Ok(members)
    }
}
