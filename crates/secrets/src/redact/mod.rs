//! Masks secrets in a stream, however it is split, in constant memory.
//!
//! Holding back exactly what could become a secret would let whoever can have text echoed guess
//! one a byte at a time. So the end of the stream is held whatever it is, and a pause lets it go.
//! Only the secrets that the stream's own writer holds are compared with it.

mod forms;
mod masks;
mod sieve;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use self::masks::Masks;

/// A shorter value is not masked. It would turn up in ordinary text, and so be given away.
pub const MIN_MASKED: usize = 8;

/// The pauses after which more is let go: all but an unfinished word; then that too; then even what
/// looks like the start of the writer's own secret.
const PAUSES: [Duration; 3] =
    [Duration::from_millis(3), Duration::from_millis(500), Duration::from_secs(3)];
/// Ordinary text often ends with this much of some form of a secret.
const COINCIDENCE: usize = 3;
/// A word that ends with one of these is finished, as a prompt or a JSON value is.
const ENDINGS: &[u8] = b":?>.)]}\"";

/// Masks one stream.
#[derive(Default)]
pub struct Redactor {
    own: Vec<usize>,
    /// The latest input.
    buffer: Vec<u8>,
    /// How much of it each of the pauses lets go.
    due: [usize; 3],
    place: Place,
}

impl Redactor {
    /// For the output of a program that holds the secrets with these numbers.
    pub fn for_holder_of(owners: impl IntoIterator<Item = usize>) -> Self {
        let own: std::collections::BTreeSet<_> = owners.into_iter().collect();
        Self { own: own.into_iter().collect(), ..Self::default() }
    }

    /// For protocols that frame by length: each marker is cut, or padded with `*`, to fit.
    pub fn keeping_length() -> Self {
        Self { place: Place { keeps_length: true, ..Place::default() }, ..Self::default() }
    }

    /// Takes more input, and appends to `output` what can now be shown.
    pub fn push(&mut self, masks: &Masks, input: &[u8], output: &mut Vec<u8>) {
        // What was held needs only the start of the input beside it. The rest is searched in place.
        let (held, (start, rest)) = (self.buffer.len(), input.split_at(masks.reach(input.iter())));
        self.buffer.extend_from_slice(start);
        if rest.is_empty() {
            let passed = self.buffer.len() - masks.reach(self.buffer.iter().rev());
            self.place.pass(masks, (&self.buffer, passed), output);
            self.buffer.drain(..passed);
        } else {
            let passed = input.len() - masks.reach(input.iter().rev());
            self.place.pass(masks, (&self.buffer, held), output);
            self.place.pass(masks, (input, passed), output);
            self.buffer.clear();
            self.buffer.extend_from_slice(input.get(passed..).unwrap_or_default());
        }
        let (end, last) = (self.buffer.len(), self.buffer.last().copied().unwrap_or(b'\n'));
        let word = match masks.has_others_than(&self.own) && !ENDINGS.contains(&last) {
            true => self
                .buffer
                .iter()
                .rposition(|byte| !byte.is_ascii_graphic())
                .map_or(0, |space| space + 1),
            false => end,
        };
        self.due = match masks.opening(&self.buffer, &self.own) {
            Some((start, length)) if length > COINCIDENCE => [word.min(start), start, end],
            Some((start, _)) if !sieve::is_break(last) => [word.min(start), end, end],
            _ => [word, end, end],
        };
    }

    /// How long the stream may be silent before [`release`](Self::release) is due, if it ever is.
    pub fn patience(&self) -> Option<Duration> {
        self.next_due().map(|(_, pause)| pause)
    }

    /// Shows what that pause lets go. If it was the start of a secret, the rest is still masked.
    pub fn release(&mut self, masks: &Masks, output: &mut Vec<u8>) {
        if let Some((end, _)) = self.next_due() {
            self.place.settle(masks, (&self.buffer, end), output);
        }
    }

    /// Ends the stream, or one message of it.
    pub fn finish(&mut self, masks: &Masks, output: &mut Vec<u8>) {
        self.place.settle(masks, (&self.buffer, self.buffer.len()), output);
        self.buffer.clear();
        (self.place.settled, self.due, self.place.last_marker) = (0, [0; 3], None);
    }

    fn next_due(&self) -> Option<(usize, Duration)> {
        self.due.into_iter().zip(PAUSES).find(|(end, _)| *end > self.place.settled)
    }
}

/// How far the output has come in the text that is being searched.
#[derive(Default)]
struct Place {
    keeps_length: bool,
    /// How much of the text has been written or masked already.
    settled: usize,
    /// The marker that the output ends with, if it does.
    last_marker: Option<Arc<str>>,
}

impl Place {
    /// Leaves behind all before `end`. The text that is searched next must start there.
    fn pass(&mut self, masks: &Masks, (text, end): (&[u8], usize), output: &mut Vec<u8>) {
        if end > 0 {
            self.settle(masks, (text, end), output);
            self.settled -= end;
        }
    }

    /// Decides everything that starts before `end`.
    fn settle(&mut self, masks: &Masks, (text, end): (&[u8], usize), output: &mut Vec<u8>) {
        for (range, marker) in masks.find(text) {
            if range.start >= end || range.end <= self.settled {
                continue;
            }
            self.show(text, range.start, output);
            if self.keeps_length {
                output.extend(
                    marker.bytes().chain(std::iter::repeat(b'*')).take(range.end - self.settled),
                );
            } else if range.start == self.settled || self.last_marker.as_ref() != Some(&marker) {
                output.extend_from_slice(marker.as_bytes());
            }
            (self.settled, self.last_marker) = (range.end, Some(marker));
        }
        self.show(text, end, output);
    }

    fn show(&mut self, text: &[u8], end: usize, output: &mut Vec<u8>) {
        if let Some(text) = text.get(self.settled..end).filter(|text| !text.is_empty()) {
            output.extend_from_slice(text);
            (self.settled, self.last_marker) = (end, None);
        }
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Redactor(..)")
    }
}
