//! Finds the forms of a set of secrets in bytes. Line breaks are ignored, so wrapping hides nothing.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::sieve::{Sieve, is_break};
use super::{MIN_MASKED, forms};
use crate::Value;

/// Line breaks may make a secret in a stream this many times as long. Memory is bounded by it.
const MAX_STRETCH: usize = 16;

/// Everything to mask for a set of secrets. `Debug` shows none of it.
pub struct Masks {
    /// By owner, and for each owner sorted by their bytes.
    patterns: Vec<Pattern>,
    longest: usize,
    sieve: Sieve,
}

struct Pattern {
    owner: usize,
    bytes: Vec<u8>,
    marker: Arc<str>,
}

impl Masks {
    /// Masks the values of each secret under its label. The secrets are numbered from 0, as owners.
    pub fn new<'a>(
        secrets: impl IntoIterator<Item = (&'a str, impl IntoIterator<Item = &'a Value>)>,
    ) -> Self {
        let mut patterns = Vec::new();
        for (owner, (label, values)) in secrets.into_iter().enumerate() {
            let parts = values.into_iter().flat_map(|value| forms::parts(value.expose()));
            let parts: BTreeSet<_> = parts.filter(|part| part.len() >= MIN_MASKED).collect();
            let forms = parts
                .into_iter()
                .flat_map(|part| forms::encodings(&part).into_iter().chain([part]));
            let forms: BTreeSet<Vec<u8>> = forms
                .map(|form| form.into_iter().filter(|byte| !is_break(*byte)).collect())
                .collect();
            let marker = Arc::<str>::from(format!("[REDACTED:{label}]"));
            let forms = forms.into_iter().filter(|bytes| bytes.len() >= MIN_MASKED / 2);
            patterns.extend(forms.map(|bytes| Pattern { owner, bytes, marker: marker.clone() }));
        }
        let longest = patterns.iter().map(|pattern| pattern.bytes.len()).max().unwrap_or(0);
        Self {
            sieve: Sieve::new(patterns.iter().map(|pattern| &*pattern.bytes)),
            longest,
            patterns,
        }
    }

    /// `text` with each secret masked.
    pub fn mask(&self, text: &[u8]) -> Vec<u8> {
        let (mut redactor, mut masked) = (super::Redactor::default(), Vec::new());
        redactor.buffer = text.to_vec();
        redactor.finish(self, &mut masked);
        masked
    }

    /// Like [`mask`](Self::mask), and nothing if `text` has no secret.
    pub fn mask_if_found(&self, text: &[u8]) -> Option<Vec<u8>> {
        (!self.find(text).is_empty()).then(|| self.mask(text))
    }

    /// The most bytes that a secret can take up in a stream, line breaks included, and be sure to
    /// be masked. It is rounded, so that it gives away no secret's length.
    pub fn max_span(&self) -> usize {
        self.rounded_longest() * MAX_STRETCH
    }

    fn rounded_longest(&self) -> usize {
        if self.patterns.is_empty() { 0 } else { self.longest.next_power_of_two() }
    }

    /// How many bytes from one end of a text an occurrence there can take up, line breaks included.
    /// It is rounded, so that it gives away no secret's length.
    pub(super) fn reach<'a>(&self, from_the_end: impl Iterator<Item = &'a u8>) -> usize {
        let mut wanted = self.rounded_longest();
        let within = from_the_end.take(self.max_span()).take_while(|byte| {
            let is_wanted = wanted > 0;
            wanted = wanted.saturating_sub(usize::from(!is_break(**byte)));
            is_wanted
        });
        within.count()
    }

    pub(super) fn has_others_than(&self, owners: &[usize]) -> bool {
        owners.iter().map(|owner| self.of(*owner).len()).sum::<usize>() < self.patterns.len()
    }

    /// Every match with its marker, by start, and the longest first.
    pub(super) fn find(&self, text: &[u8]) -> Vec<(Range<usize>, Arc<str>)> {
        let mut found = Vec::new();
        if !self.patterns.is_empty() {
            self.sieve.sift(text, |at, pattern, offset| {
                let pattern = self.patterns.get(pattern);
                found.extend(pattern.and_then(|it| {
                    Some((occurrence(text, at, &it.bytes, offset)?, it.marker.clone()))
                }));
            });
        }
        found.sort_by_key(|(range, _)| (range.start, std::cmp::Reverse(range.end)));
        found
    }

    /// The longest end of `text` that a longer pattern of one of `owners` starts with: where it
    /// starts, and its length without line breaks.
    pub(super) fn opening(&self, text: &[u8], owners: &[usize]) -> Option<(usize, usize)> {
        let kept = text.iter().enumerate().rev().filter(|(_, byte)| !is_break(**byte));
        let (mut places, mut tail): (Vec<usize>, Vec<u8>) =
            kept.take(if owners.is_empty() { 0 } else { self.longest }).unzip();
        places.reverse();
        tail.reverse();
        let owned: Vec<_> = owners.iter().map(|owner| self.of(*owner)).collect();
        places.iter().enumerate().find_map(|(index, &start)| {
            let end = tail.get(index..)?;
            let mut next = owned.iter().filter_map(|patterns| {
                patterns.get(patterns.partition_point(|it| *it.bytes <= *end))
            });
            next.any(|pattern| pattern.bytes.starts_with(end)).then_some((start, end.len()))
        })
    }

    fn of(&self, owner: usize) -> &[Pattern] {
        let [start, end] =
            [owner, owner + 1].map(|bound| self.patterns.partition_point(|it| it.owner < bound));
        self.patterns.get(start..end).unwrap_or_default()
    }
}

/// Where `pattern` is in `text`, if its byte at `offset` is the one at `at`.
fn occurrence(text: &[u8], at: usize, pattern: &[u8], offset: usize) -> Option<Range<usize>> {
    let is_kept = |place: &usize| text.get(*place).is_some_and(|byte| !is_break(*byte));
    let (before, after) = pattern.split_at_checked(offset)?;
    let (mut backwards, mut forwards) =
        ((0..at).rev().filter(is_kept), (at..text.len()).filter(is_kept));
    let end = after
        .iter()
        .try_fold(at, |_, byte| forwards.next().filter(|place| text.get(*place) == Some(byte)))?;
    let start = before
        .iter()
        .rev()
        .try_fold(at, |_, byte| backwards.next().filter(|place| text.get(*place) == Some(byte)))?;
    Some(start..end + 1)
}

impl fmt::Debug for Masks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Masks(..)")
    }
}
