//! Masks the payloads of gRPC's and WebSocket's frames, and leaves their headers alone.
//!
//! The payloads of one message are filtered as one stream, so a secret is found across its
//! fragments. The filter is flushed at the end of each message, so a whole one is never held back.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use records::StreamFilter;

/// If more headers than this are waiting behind bytes that the filter holds, the filter is flushed.
const MAX_PENDING_HEADERS: usize = 4096;

/// Parses a frame's header. It returns `None` until it is given the whole header.
type ParseHeader = fn(&[u8]) -> Option<Frame>;

pub(super) struct FramedFilter {
    /// It keeps the length of what it masks, so the headers stay true.
    payload_filter: Box<dyn StreamFilter>,
    parse_header: ParseHeader,
    /// As much of the next header as has come.
    partial_header: Vec<u8>,
    frame: Frame,
    /// Headers that cannot be written yet, because the filter holds payload that comes before them.
    pending_headers: VecDeque<PendingHeader>,
    /// How much payload has come since the last of those headers, and has not been written.
    unwritten_payload: u64,
}

/// The frame that is being read.
#[derive(Clone, Copy)]
struct Frame {
    /// How much of its payload is still to come.
    payload_left: u64,
    ends_message: bool,
}

struct PendingHeader {
    /// How much payload must be written between the previous header and this one.
    payload_before: u64,
    bytes: Vec<u8>,
}

impl FramedFilter {
    pub(super) fn grpc(payload_filter: Box<dyn StreamFilter>) -> Self {
        Self::new(payload_filter, parse_grpc_header)
    }

    /// This is for a server's frames only.
    pub(super) fn websocket(payload_filter: Box<dyn StreamFilter>) -> Self {
        Self::new(payload_filter, parse_websocket_header)
    }

    fn new(payload_filter: Box<dyn StreamFilter>, parse_header: ParseHeader) -> Self {
        Self {
            payload_filter,
            parse_header,
            partial_header: Vec::new(),
            frame: Frame { payload_left: 0, ends_message: false },
            pending_headers: VecDeque::new(),
            unwritten_payload: 0,
        }
    }

    fn push_payload(&mut self, payload: &[u8], output: &mut Vec<u8>) {
        self.frame.payload_left -= payload.len() as u64;
        self.unwritten_payload += payload.len() as u64;
        let mut masked = Vec::new();
        self.payload_filter.push(payload, &mut masked);
        self.write(&masked, output);
    }

    /// Begins the frame whose header has just been read.
    fn start_frame(&mut self, frame: Frame, output: &mut Vec<u8>) {
        self.frame = frame;
        self.pending_headers.push_back(PendingHeader {
            payload_before: mem::take(&mut self.unwritten_payload),
            bytes: mem::take(&mut self.partial_header),
        });
        // If the filter holds nothing back, the header can go at once.
        self.write(&[], output);
    }

    /// Writes all that the filter holds back.
    fn flush(&mut self, output: &mut Vec<u8>) {
        let mut masked = Vec::new();
        self.payload_filter.finish(&mut masked);
        self.write(&masked, output);
    }

    /// Writes payload that has been through the filter, with the headers back in their places.
    fn write(&mut self, mut masked: &[u8], output: &mut Vec<u8>) {
        while let Some(header) = self.pending_headers.front_mut() {
            let (payload, rest) = masked.split_at(clamp(header.payload_before, masked.len()));
            masked = rest;
            output.extend_from_slice(payload);
            header.payload_before -= payload.len() as u64;
            if header.payload_before > 0 {
                return;
            }
            output.append(&mut header.bytes);
            self.pending_headers.pop_front();
        }
        output.extend_from_slice(masked);
        self.unwritten_payload = self.unwritten_payload.saturating_sub(masked.len() as u64);
    }
}

impl StreamFilter for FramedFilter {
    fn push(&mut self, mut input: &[u8], output: &mut Vec<u8>) {
        while !input.is_empty() {
            if self.frame.payload_left > 0 {
                let (payload, rest) = input.split_at(clamp(self.frame.payload_left, input.len()));
                input = rest;
                self.push_payload(payload, output);
            } else {
                // A header's length depends on its contents, so it is read a byte at a time.
                self.partial_header.extend(input.split_off_first());
                let Some(frame) = (self.parse_header)(&self.partial_header) else { continue };
                self.start_frame(frame, output);
            }

            let message_ended = self.frame.payload_left == 0 && self.frame.ends_message;
            if message_ended || self.pending_headers.len() > MAX_PENDING_HEADERS {
                self.flush(output);
            }
        }
    }

    fn idle_timeout(&self) -> Option<Duration> {
        self.payload_filter.idle_timeout()
    }

    fn release(&mut self, output: &mut Vec<u8>) {
        let mut masked = Vec::new();
        self.payload_filter.release(&mut masked);
        self.write(&masked, output);
    }

    fn finish(&mut self, output: &mut Vec<u8>) {
        self.flush(output);
        output.append(&mut self.partial_header);
    }
}

/// The smaller of a length on the wire and one in memory.
fn clamp(wanted: u64, available: usize) -> usize {
    usize::try_from(wanted).map_or(available, |wanted| wanted.min(available))
}

/// A gRPC header is one byte of flags, and the payload's length in four. Each frame is a message.
fn parse_grpc_header(header: &[u8]) -> Option<Frame> {
    let (_flags, length) = header.split_first()?;
    let length = u32::from_be_bytes(length.try_into().ok()?);
    Some(Frame { payload_left: length.into(), ends_message: true })
}

/// Reads a header as in RFC 6455, section 5.2. A server's has no masking key.
fn parse_websocket_header(header: &[u8]) -> Option<Frame> {
    const FIN_BIT: u8 = 0x80;
    const LENGTH_BITS: u8 = 0x7f;
    const LENGTH_IN_TWO_BYTES: u8 = 126;
    const LENGTH_IN_EIGHT_BYTES: u8 = 127;

    let [first, second, extended_length @ ..] = header else { return None };
    let length = match second & LENGTH_BITS {
        LENGTH_IN_TWO_BYTES => u16::from_be_bytes(extended_length.try_into().ok()?).into(),
        LENGTH_IN_EIGHT_BYTES => u64::from_be_bytes(extended_length.try_into().ok()?),
        length => length.into(),
    };
    Some(Frame { payload_left: length, ends_message: first & FIN_BIT != 0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Holds everything until a message ends, and then writes it in upper case.
    struct Uppercase(Vec<u8>);

    impl StreamFilter for Uppercase {
        fn push(&mut self, input: &[u8], _: &mut Vec<u8>) {
            self.0.extend(input.to_ascii_uppercase());
        }
        fn idle_timeout(&self) -> Option<Duration> {
            None
        }
        fn release(&mut self, _: &mut Vec<u8>) {}
        fn finish(&mut self, output: &mut Vec<u8>) {
            output.append(&mut self.0);
        }
    }

    #[test]
    fn only_payloads_are_filtered_and_whole_messages_go_at_once() {
        type New = fn(Box<dyn StreamFilter>) -> FramedFilter;
        let cases: [(New, &[u8]); 2] = [
            (FramedFilter::grpc, b"\0\0\0\0\x02hi\0\0\0\0\0"),
            (FramedFilter::websocket, b"\x01\x02hi\0\0\x80\x7e\0\x01x\x81\x02ok"),
        ];
        for (new, bytes) in cases {
            for size in 1..=bytes.len() {
                let mut filter = new(Box::new(Uppercase(Vec::new())));
                let mut output = Vec::new();
                for chunk in bytes.chunks(size) {
                    filter.push(chunk, &mut output);
                }
                assert_eq!(output, bytes.to_ascii_uppercase());
            }
        }
    }
}
