//! Masks a stream, and decides how much of it to hold back and for how long.
//!
//! A secret may be split between two reads, so the end of the input has to wait for the next one.
//! Holding back exactly what could become a secret would be an oracle: whoever can have text echoed
//! could guess a secret a byte at a time, by watching what is delayed. So the end of the stream is
//! held whatever it is, and is released in steps once the stream falls idle. It is compared only
//! with the secrets that the stream's own writer holds, and so knows already.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use super::cursor::{Cursor, MarkerStyle};
use super::masks::Masks;
use super::patterns::Patterns;
use super::prefilter::is_line_break;

/// After this pause, all but an unfinished word is released.
const SHORT_PAUSE: Duration = Duration::from_millis(3);
/// After this pause, an unfinished word is released too.
const MEDIUM_PAUSE: Duration = Duration::from_millis(500);
/// After this pause, even what looks like the start of the writer's own secret is released.
const LONG_PAUSE: Duration = Duration::from_secs(3);

/// Ordinary text often ends, by chance, with this many bytes of some form of a secret.
const MAX_CHANCE_MATCH: usize = 3;
/// A word that ends with one of these is finished, as a prompt or a JSON value is.
const WORD_ENDINGS: &[u8] = b":?>.)]}\"";

/// Masks one stream.
#[derive(Default)]
pub struct Redactor {
    /// The indexes of the secrets that the stream's writer holds, each once.
    writers_secrets: Vec<usize>,
    /// The end of the input so far. A secret that is still incomplete could start in it.
    tail: Vec<u8>,
    /// How much of `tail` has been written.
    cursor: Cursor,
    release_points: ReleasePoints,
}

/// How far into the tail the output may go after each of the pauses.
#[derive(Default)]
struct ReleasePoints {
    after_short_pause: usize,
    after_medium_pause: usize,
    after_long_pause: usize,
}

/// After `pause` with no input, the tail may be written as far as `end`.
struct Release {
    pause: Duration,
    end: usize,
}

impl Redactor {
    /// A redactor for the output of a program that holds the secrets with these indexes.
    pub fn for_holder_of(secret_indexes: impl IntoIterator<Item = usize>) -> Self {
        let distinct: BTreeSet<_> = secret_indexes.into_iter().collect();
        Self { writers_secrets: distinct.into_iter().collect(), ..Self::default() }
    }

    /// A redactor for protocols that frame by length. Each marker is cut, or padded with `*`, to
    /// the length of what it replaces.
    pub fn keeping_length() -> Self {
        Self { cursor: Cursor::new(MarkerStyle::SameLength), ..Self::default() }
    }

    /// Takes more input, and appends to `output` what can now be shown.
    pub fn push(&mut self, masks: &Masks, input: &[u8], output: &mut Vec<u8>) {
        let patterns = &masks.patterns;

        // A secret that starts in the old tail can reach only so far into the input. Just that much
        // is copied, and the rest is searched where it is.
        let old_tail_length = self.tail.len();
        let (input_start, input_rest) = input.split_at(patterns.edge_length(input.iter()));
        self.tail.extend_from_slice(input_start);

        if input_rest.is_empty() {
            let new_tail_start = self.tail.len() - patterns.edge_length(self.tail.iter().rev());
            self.cursor.consume(patterns, &self.tail, new_tail_start, output);
            self.tail.drain(..new_tail_start);
        } else {
            let new_tail_start = input.len() - patterns.edge_length(input.iter().rev());
            self.cursor.consume(patterns, &self.tail, old_tail_length, output);
            self.cursor.consume(patterns, input, new_tail_start, output);
            self.tail.clear();
            self.tail.extend_from_slice(input.get(new_tail_start..).unwrap_or_default());
        }

        self.release_points = self.plan_releases(patterns);
    }

    /// How long the stream may be idle before the caller should call [`release`](Self::release).
    /// It is `None` if nothing is held back.
    pub fn idle_timeout(&self) -> Option<Duration> {
        self.next_release().map(|release| release.pause)
    }

    /// Writes what may be shown once the stream has been idle for that long. If this turns out to
    /// have been the start of a secret, the rest of the secret is still masked.
    pub fn release(&mut self, masks: &Masks, output: &mut Vec<u8>) {
        if let Some(release) = self.next_release() {
            self.cursor.write_up_to(&masks.patterns, &self.tail, release.end, output);
        }
    }

    /// Ends the stream, or one message of it, and writes all that was held back.
    pub fn finish(&mut self, masks: &Masks, output: &mut Vec<u8>) {
        self.cursor.write_up_to(&masks.patterns, &self.tail, self.tail.len(), output);
        self.tail.clear();
        self.cursor.reset();
        self.release_points = ReleasePoints::default();
    }

    fn plan_releases(&self, patterns: &Patterns) -> ReleasePoints {
        let end = self.tail.len();
        let last_byte = self.tail.last().copied().unwrap_or(b'\n');
        let mut points = ReleasePoints {
            after_short_pause: end,
            after_medium_pause: end,
            after_long_pause: end,
        };

        // The tail is never compared with a secret that the writer does not hold, so any unfinished
        // word might be the start of one.
        if patterns.has_secrets_besides(&self.writers_secrets) && !WORD_ENDINGS.contains(&last_byte)
        {
            let last_separator = self.tail.iter().rposition(|byte| !byte.is_ascii_graphic());
            points.after_short_pause = last_separator.map_or(0, |index| index + 1);
        }

        if let Some(partial) = patterns.partial_match_at_end(&self.tail, &self.writers_secrets) {
            let is_more_than_chance = partial.length > MAX_CHANCE_MATCH;
            if is_more_than_chance || !is_line_break(last_byte) {
                points.after_short_pause = points.after_short_pause.min(partial.start);
            }
            if is_more_than_chance {
                points.after_medium_pause = partial.start;
            }
        }
        points
    }

    /// The earliest release that would write anything new.
    fn next_release(&self) -> Option<Release> {
        let releases = [
            Release { pause: SHORT_PAUSE, end: self.release_points.after_short_pause },
            Release { pause: MEDIUM_PAUSE, end: self.release_points.after_medium_pause },
            Release { pause: LONG_PAUSE, end: self.release_points.after_long_pause },
        ];
        releases.into_iter().find(|release| release.end > self.cursor.position())
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Redactor(..)")
    }
}
