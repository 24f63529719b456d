//! Everything to mask for a set of secrets.

use std::fmt;

use super::cursor::{Cursor, MarkerStyle};
use super::patterns::Patterns;
use crate::value::SecretValue;

/// Everything to mask for a set of secrets. `Debug` shows none of it.
pub struct Masks {
    pub(super) patterns: Patterns,
}

impl Masks {
    /// Takes each secret's label and values. A value is replaced with `[REDACTED:label]`.
    ///
    /// The secrets are indexed from 0, in the order given.
    pub fn new<'a>(
        secrets: impl IntoIterator<Item = (&'a str, impl IntoIterator<Item = &'a SecretValue>)>,
    ) -> Self {
        Self { patterns: Patterns::new(secrets) }
    }

    /// `text` with each secret masked.
    pub fn mask(&self, text: &[u8]) -> Vec<u8> {
        let mut masked = Vec::new();
        Cursor::new(MarkerStyle::Whole).write_up_to(&self.patterns, text, text.len(), &mut masked);
        masked
    }

    /// Like [`mask`](Self::mask), but `None` if `text` has no secret in it.
    pub fn mask_if_found(&self, text: &[u8]) -> Option<Vec<u8>> {
        if self.patterns.find_all(text).is_empty() {
            return None;
        }
        Some(self.mask(text))
    }

    /// The most bytes that a secret can take up in a stream, line breaks included, and be sure to
    /// be masked. It is rounded, so that it gives away no secret's length.
    pub fn max_span(&self) -> usize {
        self.patterns.max_span()
    }
}

impl fmt::Debug for Masks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Masks(..)")
    }
}
