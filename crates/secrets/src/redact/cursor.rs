//! Writes a text with markers in place of its secrets, and remembers how far it has come.

use std::iter;
use std::sync::Arc;

use super::patterns::{Match, Patterns};

/// How a marker is written in place of a secret.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum MarkerStyle {
    /// The whole marker is written, whatever the secret's length.
    #[default]
    Whole,
    /// The marker is cut, or padded with `*`, to the length of what it replaces.
    SameLength,
}

/// How far the output has come in the text that is being searched.
#[derive(Default)]
pub(super) struct Cursor {
    style: MarkerStyle,
    /// How much of the text has been written or masked already.
    position: usize,
    /// The marker that the output ends with, if it ends with one.
    last_marker: Option<Arc<str>>,
}

impl Cursor {
    pub(super) fn new(style: MarkerStyle) -> Self {
        Self { style, position: 0, last_marker: None }
    }

    pub(super) fn position(&self) -> usize {
        self.position
    }

    /// Goes back to the start, for a new text.
    pub(super) fn reset(&mut self) {
        *self = Self::new(self.style);
    }

    /// Writes `text` as far as `end`, masked. A secret that starts before `end` is masked whole, so
    /// the cursor may stop beyond `end`.
    pub(super) fn write_up_to(
        &mut self,
        patterns: &Patterns,
        text: &[u8],
        end: usize,
        output: &mut Vec<u8>,
    ) {
        for found in patterns.find_all(text) {
            if found.range.start >= end || found.range.end <= self.position {
                continue;
            }
            self.copy_up_to(text, found.range.start, output);
            self.write_marker(found, output);
        }
        self.copy_up_to(text, end, output);
    }

    /// Like [`write_up_to`](Self::write_up_to), and then counts positions from `end`. The caller
    /// must discard all before `end`, so that the next text starts there.
    pub(super) fn consume(
        &mut self,
        patterns: &Patterns,
        text: &[u8],
        end: usize,
        output: &mut Vec<u8>,
    ) {
        if end > 0 {
            self.write_up_to(patterns, text, end, output);
            self.position -= end;
        }
    }

    /// Writes the bytes from the cursor to `end`, which hold no secret.
    fn copy_up_to(&mut self, text: &[u8], end: usize, output: &mut Vec<u8>) {
        if let Some(plain) = text.get(self.position..end)
            && !plain.is_empty()
        {
            output.extend_from_slice(plain);
            self.position = end;
            self.last_marker = None;
        }
    }

    /// Masks the bytes from the cursor to the end of a match.
    fn write_marker(&mut self, Match { range, marker }: Match, output: &mut Vec<u8>) {
        match self.style {
            MarkerStyle::SameLength => {
                let padded = marker.bytes().chain(iter::repeat(b'*'));
                output.extend(padded.take(range.end - self.position));
            }
            MarkerStyle::Whole => {
                // Matches of one secret that overlap share a marker.
                let overlaps_last = range.start != self.position;
                if !(overlaps_last && self.last_marker.as_ref() == Some(&marker)) {
                    output.extend_from_slice(marker.as_bytes());
                }
            }
        }
        self.position = range.end;
        self.last_marker = Some(marker);
    }
}
