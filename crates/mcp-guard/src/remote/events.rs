//! Parses a stream of server-sent events, however its bytes are split up. It does no I/O.

use std::mem;
use std::time::Duration;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// An incremental parser for `text/event-stream`.
#[derive(Debug, Default)]
pub struct EventParser {
    /// The start of a line whose end has not arrived.
    line: Vec<u8>,
    /// Whether the last line ended with a carriage return. A line feed after that is skipped.
    after_carriage_return: bool,
    event: Event,
    /// The id of the last whole event, from which the stream can be resumed.
    pub(super) last_id: Option<String>,
    /// How long the server wants us to wait before resuming.
    pub(super) retry_delay: Option<Duration>,
}

/// The fields of an event whose end has not arrived.
#[derive(Debug, Default)]
struct Event {
    id: Option<String>,
    data: Vec<u8>,
    /// Whether it has another type than `message`.
    is_other_type: bool,
}

impl EventParser {
    /// Takes the stream's next bytes, and returns the data of each message that they complete.
    pub fn push(&mut self, mut bytes: &[u8]) -> Vec<Vec<u8>> {
        let mut messages = Vec::new();
        while !bytes.is_empty() {
            if mem::take(&mut self.after_carriage_return) {
                bytes = bytes.strip_prefix(b"\n").unwrap_or(bytes);
            }
            let length = memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len());
            let (text, rest) = bytes.split_at(length);
            self.line.extend_from_slice(text);

            let Some((&line_end, rest)) = rest.split_first() else { break };
            bytes = rest;
            self.after_carriage_return = line_end == b'\r';
            let line = mem::take(&mut self.line);
            match line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&line) {
                [] => messages.extend(self.finish_event()),
                field => self.read_field(field),
            }
        }
        messages
    }

    /// How many bytes of an unfinished event are held.
    pub(super) fn buffered_size(&self) -> usize {
        self.line.len() + self.event.data.len()
    }

    /// Forgets an event that a broken stream left unfinished.
    pub(super) fn discard_unfinished(&mut self) {
        self.line = Vec::new();
        self.after_carriage_return = false;
        self.event = Event::default();
    }

    /// Returns the event's data, if it is a message and has any.
    fn finish_event(&mut self) -> Option<Vec<u8>> {
        let Event { id, data, is_other_type } = mem::take(&mut self.event);
        if id.is_some() {
            self.last_id = id;
        }
        if is_other_type || data.trim_ascii().is_empty() { None } else { Some(data) }
    }

    /// Reads a line of the form `name: value`.
    fn read_field(&mut self, line: &[u8]) {
        let mut parts = line.splitn(2, |&byte| byte == b':');
        let name = parts.next().unwrap_or_default();
        let value = parts.next().unwrap_or_default();
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match name {
            b"data" => {
                self.event.data.extend_from_slice(value);
                self.event.data.push(b'\n');
            }
            b"event" => self.event.is_other_type = !matches!(value, b"" | b"message"),
            b"id" => self.event.id = String::from_utf8(value.into()).ok(),
            b"retry" => {
                if let Ok(milliseconds) = str::from_utf8(value) {
                    self.retry_delay = milliseconds.parse().ok().map(Duration::from_millis);
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_the_same_however_they_are_split() {
        let stream = b": hi\r\nid: 1\r\ndata:\r\n\r\nevent: ping\ndata: no\n\ndata: a\rdata:b\r\rretry: 5\ndata: c\n\nid: 2\ndata: cut";
        for size in 1..stream.len() {
            let mut events = EventParser::default();
            let messages: Vec<_> =
                stream.chunks(size).flat_map(|chunk| events.push(chunk)).collect();
            assert_eq!(messages, [&b"a\nb\n"[..], b"c\n"]);
            assert_eq!(events.last_id.as_deref(), Some("1"));
            assert_eq!(events.retry_delay, Some(Duration::from_millis(5)));
        }
    }
}
