//! Reads lines from a hostile peer, in a bounded amount of memory.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;

/// The least free room that a read is given.
const READ_SIZE: usize = 64 << 10;
/// Of a line that is too long, this much of each end is kept, to find its id in.
const EDGE_SIZE: usize = 512;
/// A line that is this many times too long is reported without waiting for its end.
const MAX_OVERRUN: usize = 4;
/// A buffer that has grown past this size is freed once it is empty.
const MAX_IDLE_BUFFER: usize = 4 << 20;

/// What [`LineReader::next_line`] found.
#[derive(Debug)]
pub enum ReadLine<'a> {
    /// A line, with its line break.
    Line(&'a [u8]),
    /// A line that is longer than the limit. Only its two ends were kept.
    TooLong {
        /// Its first bytes.
        head: Vec<u8>,
        /// Its last bytes, or nothing if its end has not arrived.
        tail: Vec<u8>,
    },
    /// The source has ended.
    End,
}

/// Splits a stream into lines of a limited length.
#[derive(Debug)]
pub struct LineReader<R> {
    source: R,
    max_length: usize,
    buffer: Vec<u8>,
    /// The part of `buffer` that has been filled and not yet returned.
    unread: Range<usize>,
    /// Whether the input is in the middle of a line that has been reported as too long.
    is_skipping: bool,
}

impl<R: Read> LineReader<R> {
    /// `max_length` does not count the line break.
    pub fn new(source: R, max_length: usize) -> Self {
        Self { source, max_length, buffer: Vec::new(), unread: 0..0, is_skipping: false }
    }

    /// Reads the next line. An error from the source counts as its end.
    pub fn next_line(&mut self) -> ReadLine<'_> {
        if self.unread.is_empty() && self.buffer.len() > MAX_IDLE_BUFFER {
            self.buffer = Vec::new();
            self.unread = 0..0;
        }

        // How many of the unread bytes are known to have no line break.
        let mut searched = 0;
        // The start of the line, once the line is known to be too long.
        let mut head = None;
        let mut discarded = 0;
        loop {
            let unread = self.buffer.get(self.unread.clone()).unwrap_or_default();
            let line_break = memchr::memchr(b'\n', unread.get(searched..).unwrap_or_default());
            let length = line_break.map_or(unread.len(), |offset| searched + offset);
            if length > self.max_length && head.is_none() {
                head = unread.get(..EDGE_SIZE).map(Vec::from);
            }

            if line_break.is_some() {
                if !self.is_skipping {
                    return self.take_line(length, head);
                }
                self.is_skipping = false;
                self.unread.start += length + 1;
                searched = 0;
                head = None;
                continue;
            }

            if !self.is_skipping
                && discarded > MAX_OVERRUN * self.max_length
                && let Some(head) = head
            {
                self.is_skipping = true;
                return ReadLine::TooLong { head, tail: Vec::new() };
            }
            if head.is_some() || self.is_skipping {
                // Keep only what may turn out to be the line's tail.
                let excess = length.saturating_sub(EDGE_SIZE);
                self.unread.start += excess;
                discarded += excess;
            }

            searched = self.unread.len();
            if self.read_more() == 0 {
                if self.unread.is_empty() {
                    return ReadLine::End;
                }
                self.add_final_line_break();
            }
        }
    }

    /// Consumes `length` unread bytes, and the line break after them.
    fn take_line(&mut self, length: usize, head: Option<Vec<u8>>) -> ReadLine<'_> {
        let start = self.unread.start;
        self.unread.start += length + 1;
        let line = self.buffer.get(start..self.unread.start).unwrap_or_default();

        let Some(head) = head else { return ReadLine::Line(line) };
        let tail = line.get(length.saturating_sub(EDGE_SIZE)..length).unwrap_or_default();
        ReadLine::TooLong { head, tail: tail.to_vec() }
    }

    /// Adds to the unread bytes, and returns how many it added. That is 0 only at the end.
    fn read_more(&mut self) -> usize {
        loop {
            match self.read_once() {
                Ok(length) => return length,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => {
                    tracing::debug!(%error, "a stream failed, and is taken to have ended");
                    return 0;
                }
            }
        }
    }

    fn read_once(&mut self) -> io::Result<usize> {
        if self.unread.is_empty() || self.free_room() < READ_SIZE {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        if self.free_room() < READ_SIZE {
            let size =
                (2 * self.buffer.len()).clamp(2 * READ_SIZE, self.max_length + 2 * READ_SIZE);
            self.buffer.resize(size, 0);
        }
        let room = self.buffer.get_mut(self.unread.end..).unwrap_or_default();
        let length = self.source.read(room)?;
        self.unread.end += length;
        Ok(length)
    }

    fn free_room(&self) -> usize {
        self.buffer.len() - self.unread.end
    }

    /// Completes a last line that lacks its line break.
    fn add_final_line_break(&mut self) {
        self.buffer.truncate(self.unread.end);
        self.buffer.push(b'\n');
        self.unread.end += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::MAX_MESSAGE;

    /// `<xx…x>` of `size` bytes, and a line break.
    fn line_of(size: usize) -> impl Read {
        b"<".chain(io::repeat(b'x').take(size as u64 - 2)).chain(&b">\n"[..])
    }

    #[test]
    fn a_line_past_the_limit_is_reported_once_and_the_next_is_read() {
        let source = line_of(MAX_MESSAGE)
            .chain(line_of(MAX_MESSAGE + 1))
            .chain(line_of(5 * MAX_MESSAGE))
            .chain(&b"a\nb"[..]);
        let mut lines = LineReader::new(source, MAX_MESSAGE);
        let mut seen = Vec::new();
        loop {
            match lines.next_line() {
                ReadLine::Line(line) => seen.push(line.len().to_string()),
                ReadLine::TooLong { head, tail } => {
                    let first = head.first().copied().map(char::from);
                    let last = tail.last().copied().map(char::from);
                    seen.push(format!("{:?}", [first, last]));
                }
                ReadLine::End => break,
            }
        }
        assert_eq!(seen, ["67108865", "[Some('<'), Some('>')]", "[Some('<'), None]", "2", "2"]);
    }
}
