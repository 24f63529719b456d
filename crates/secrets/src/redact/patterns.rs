//! Finds the forms of a set of secrets in bytes. Line breaks are ignored, so wrapping hides nothing.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::forms::{self, MIN_MASKED_LENGTH};
use super::prefilter::{Prefilter, is_line_break};
use crate::value::SecretValue;

/// Line breaks may make a secret in a stream this many times as long. This bounds the memory that
/// a stream needs.
const MAX_STRETCH: usize = 16;

/// A form that is shorter than this, once its line breaks are removed, is not searched for.
const MIN_PATTERN_LENGTH: usize = MIN_MASKED_LENGTH / 2;

/// The byte strings to search for.
pub(super) struct Patterns {
    /// Sorted by secret, and for each secret by their bytes.
    patterns: Vec<Pattern>,
    /// The length of the longest.
    longest: usize,
    prefilter: Prefilter,
}

/// One form of one secret.
struct Pattern {
    secret_index: usize,
    /// It has no line breaks.
    bytes: Vec<u8>,
    marker: Arc<str>,
}

/// An occurrence of a pattern in a text.
pub(super) struct Match {
    pub(super) range: Range<usize>,
    /// What to write in its place.
    pub(super) marker: Arc<str>,
}

/// The end of a text, where it reads like the start of a pattern.
pub(super) struct PartialMatch {
    /// Where in the text it starts.
    pub(super) start: usize,
    /// How many bytes of the pattern it has.
    pub(super) length: usize,
}

impl Patterns {
    pub(super) fn new<'a>(
        secrets: impl IntoIterator<Item = (&'a str, impl IntoIterator<Item = &'a SecretValue>)>,
    ) -> Self {
        let mut patterns = Vec::new();
        for (secret_index, (label, values)) in secrets.into_iter().enumerate() {
            let marker = Arc::<str>::from(format!("[REDACTED:{label}]"));
            for bytes in searchable_forms(values) {
                patterns.push(Pattern { secret_index, bytes, marker: marker.clone() });
            }
        }

        let longest = patterns.iter().map(|pattern| pattern.bytes.len()).max().unwrap_or(0);
        let prefilter = Prefilter::new(patterns.iter().map(|pattern| pattern.bytes.as_slice()));
        Self { patterns, longest, prefilter }
    }

    /// The most bytes that a match is sure to be found in, line breaks included.
    pub(super) fn max_span(&self) -> usize {
        self.rounded_longest() * MAX_STRETCH
    }

    /// The longest pattern's length, rounded up so that what is held back does not reveal it.
    fn rounded_longest(&self) -> usize {
        if self.patterns.is_empty() { 0 } else { self.longest.next_power_of_two() }
    }

    /// How many bytes at one edge of a text could belong to a match that crosses that edge, line
    /// breaks included. `bytes` runs inwards from the edge.
    pub(super) fn edge_length<'a>(&self, bytes: impl Iterator<Item = &'a u8>) -> usize {
        let mut pattern_bytes_left = self.rounded_longest();
        let mut length = 0;
        for &byte in bytes.take(self.max_span()) {
            if pattern_bytes_left == 0 {
                break;
            }
            pattern_bytes_left -= usize::from(!is_line_break(byte));
            length += 1;
        }
        length
    }

    /// Whether any pattern belongs to a secret that is not among these, which must be distinct.
    pub(super) fn has_secrets_besides(&self, secret_indexes: &[usize]) -> bool {
        let theirs: usize = secret_indexes.iter().map(|&index| self.of_secret(index).len()).sum();
        theirs < self.patterns.len()
    }

    /// Every match in `text`, ordered by start. Of those that start together, the longest is first.
    pub(super) fn find_all(&self, text: &[u8]) -> Vec<Match> {
        let mut matches = Vec::new();
        if self.patterns.is_empty() {
            return matches;
        }
        self.prefilter.scan(text, |position, candidate| {
            if let Some(pattern) = self.patterns.get(candidate.pattern_index)
                && let Some(range) = confirm(text, position, &pattern.bytes, candidate.offset)
            {
                matches.push(Match { range, marker: pattern.marker.clone() });
            }
        });
        matches.sort_by_key(|found| (found.range.start, Reverse(found.range.end)));
        matches
    }

    /// The longest end of `text` that is the start, but not the whole, of a pattern of one of these
    /// secrets.
    pub(super) fn partial_match_at_end(
        &self,
        text: &[u8],
        secret_indexes: &[usize],
    ) -> Option<PartialMatch> {
        if secret_indexes.is_empty() {
            return None;
        }

        // Take the end of the text without its line breaks, and note where each byte came from.
        let backwards = text.iter().enumerate().rev().filter(|(_, byte)| !is_line_break(**byte));
        let (mut positions, mut tail): (Vec<usize>, Vec<u8>) = backwards.take(self.longest).unzip();
        positions.reverse();
        tail.reverse();

        let pattern_lists: Vec<_> =
            secret_indexes.iter().map(|&index| self.of_secret(index)).collect();
        for (skipped, &start) in positions.iter().enumerate() {
            let suffix = tail.get(skipped..)?;
            if pattern_lists.iter().any(|patterns| any_extends(patterns, suffix)) {
                return Some(PartialMatch { start, length: suffix.len() });
            }
        }
        None
    }

    /// The patterns of one secret, sorted by their bytes.
    fn of_secret(&self, secret_index: usize) -> &[Pattern] {
        let start = self.patterns.partition_point(|pattern| pattern.secret_index < secret_index);
        let end = self.patterns.partition_point(|pattern| pattern.secret_index <= secret_index);
        self.patterns.get(start..end).unwrap_or_default()
    }
}

/// Every form of every part of one secret's values, without line breaks.
fn searchable_forms<'a>(values: impl IntoIterator<Item = &'a SecretValue>) -> BTreeSet<Vec<u8>> {
    let mut parts = BTreeSet::new();
    for value in values {
        parts.extend(forms::parts(value.expose()));
    }
    parts.retain(|part| part.len() >= MIN_MASKED_LENGTH);

    let mut searchable = BTreeSet::new();
    for part in parts {
        for mut form in forms::encodings(&part).into_iter().chain([part]) {
            form.retain(|&byte| !is_line_break(byte));
            if form.len() >= MIN_PATTERN_LENGTH {
                searchable.insert(form);
            }
        }
    }
    searchable
}

/// Whether one of the sorted `patterns` starts with `prefix` and is longer. If any does, then the
/// first that sorts after `prefix` does.
fn any_extends(patterns: &[Pattern], prefix: &[u8]) -> bool {
    let next = patterns.partition_point(|pattern| pattern.bytes.as_slice() <= prefix);
    patterns.get(next).is_some_and(|pattern| pattern.bytes.starts_with(prefix))
}

/// The range of `text` that matches `pattern`, if it does so with the pattern's byte at `offset`
/// lying at `position`. Line breaks in the text are skipped.
fn confirm(text: &[u8], position: usize, pattern: &[u8], offset: usize) -> Option<Range<usize>> {
    let is_content = |index: &usize| text.get(*index).is_some_and(|&byte| !is_line_break(byte));
    let (before, after) = pattern.split_at_checked(offset)?;

    let mut last = position;
    let mut forwards = (position..text.len()).filter(is_content);
    for byte in after {
        last = forwards.next()?;
        if text.get(last) != Some(byte) {
            return None;
        }
    }

    let mut first = position;
    let mut backwards = (0..position).rev().filter(is_content);
    for byte in before.iter().rev() {
        first = backwards.next()?;
        if text.get(first) != Some(byte) {
            return None;
        }
    }
    Some(first..last + 1)
}
