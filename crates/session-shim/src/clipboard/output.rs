//! Finds the clipboard's escape sequences in what a command writes to a terminal.
//!
//! The start of a sequence is held until it is known to be harmless, which takes a few bytes that a
//! terminal would not show yet either. So dropping one sequence never joins two pieces into another.
//!
//! tmux and screen pass the contents of a DCS string (`ESC P` to `ESC \`) on to the terminal that
//! they run in. Sequences are looked for inside such a wrapper as they are outside.

use std::time::Duration;

use records::StreamFilter;

use super::controls::{BEL, C1_CSI, C1_DCS, C1_OSC, C1_ST, ESC};
use super::write;

/// These two cancel a sequence.
const CAN: u8 = 0x18;
const SUB: u8 = 0x1a;
/// What precedes a C1 control in UTF-8.
const C1_LEAD: u8 = 0xc2;

/// The most that is held of a sequence's start. Only padding makes one so long, and it is dropped.
const MAX_START: usize = 4096;
/// The largest clipboard write, in base64. A larger one is dropped.
const MAX_WRITE: usize = 4 << 20;
/// screen passes on only short strings, so a write for it is cut into wrappers of this size.
const SCREEN_PIECE: usize = 76;

/// The sequences that do not simply pass, by the text that follows their introducer.
const RULES: &[(Introducer, &[u8], Action)] = &[
    (Introducer::Osc, b"52;", Action::CleanWrite { separator: ';' }),
    // kitty's protocol for the clipboard. In its paste mode, the user's own paste would need a read.
    (Introducer::Osc, b"5522;", Action::DropString),
    (Introducer::Csi, b"?5522h", Action::Drop),
    // kitty's remote control, which can start a program with the clipboard as its input.
    (Introducer::Dcs, b"@kitty-cmd", Action::DropString),
    // iTerm2's writes. The second form copies whatever is printed after it.
    (Introducer::Osc, b"1337;Copy=", Action::CleanWrite { separator: ':' }),
    (Introducer::Osc, b"1337;CopyToClipboard", Action::DropString),
    (Introducer::Osc, b"50;CopyToClipboard", Action::DropString),
    // With these, iTerm2 takes the command for tmux or for its own ssh helper, and obeys it.
    (Introducer::Dcs, b"1000p", Action::DropString),
    (Introducer::Dcs, b"2000p", Action::DropString),
    (Introducer::Dcs, b"tmux;", Action::LookInside),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Introducer {
    /// `ESC [`, a control sequence.
    Csi,
    /// `ESC P`, a device control string.
    Dcs,
    /// `ESC ]`, an operating system command.
    Osc,
}

#[derive(Debug, Clone, Copy)]
enum Action {
    /// Drop the sequence, which ends with its header.
    Drop,
    /// Drop all up to the string's terminator.
    DropString,
    /// Keep a write, without its control characters. The separator precedes its base64 text.
    CleanWrite { separator: char },
    /// Look for more sequences in what follows, which a multiplexer will pass on.
    LookInside,
}

#[derive(Debug, Clone, Copy, Default)]
enum State {
    #[default]
    Text,
    /// Inside a UTF-8 character, with this many bytes to come. They may look like C1 controls.
    Character(u8),
    /// After a byte that may start a C1 control in UTF-8.
    AfterC1Lead,
    AfterEscape,
    /// After an introducer, while a rule could still match.
    Header(Introducer),
    /// In a string that a rule has matched, after this many ESC bytes.
    Body {
        escapes: usize,
    },
    /// A wrapper has ended inside such a string, which may go on in the next wrapper.
    BetweenWrappers,
    /// The same, after an ESC that may start that wrapper.
    BetweenWrappersAfterEscape,
}

/// A clipboard write, as far as it has come.
#[derive(Debug)]
struct PendingWrite {
    separator: char,
    body: Vec<u8>,
    /// Whether it came cut into several wrappers, as screen needs it.
    is_in_pieces: bool,
}

/// Drops clipboard reads and cleans clipboard writes. All else passes unchanged.
#[derive(Debug, Default)]
pub(crate) struct OutputFilter {
    state: State,
    /// The start of the current sequence as it came, with any wrappers that open just before it.
    held: Vec<u8>,
    /// What follows the introducer, less the bytes that terminals skip.
    header: Vec<u8>,
    /// `None` in a string that is being dropped.
    write: Option<PendingWrite>,
    /// Whether a DCS string has begun, and not yet ended.
    is_in_wrapper: bool,
    /// How many wrappers have had their start held or dropped. If dropped, so is their end.
    unsent_wrappers: usize,
}

impl StreamFilter for OutputFilter {
    fn push(&mut self, input: &[u8], output: &mut Vec<u8>) {
        for &byte in input {
            self.take(byte, output);
        }
    }

    /// Waiting never frees what is held, or a pause would get a read through.
    fn idle_timeout(&self) -> Option<Duration> {
        None
    }

    fn release(&mut self, _: &mut Vec<u8>) {}

    fn finish(&mut self, output: &mut Vec<u8>) {
        let is_in_matched_string = matches!(
            self.state,
            State::Body { .. } | State::BetweenWrappers | State::BetweenWrappersAfterEscape
        );
        if !is_in_matched_string {
            output.append(&mut self.held);
        }
        *self = Self::default();
    }
}

impl OutputFilter {
    fn take(&mut self, byte: u8, output: &mut Vec<u8>) {
        match self.state {
            State::Character(left) if matches!(byte, 0x80..=0xbf) => {
                output.push(byte);
                self.state = if left > 1 { State::Character(left - 1) } else { State::Text };
            }
            State::Text | State::Character(_) => self.in_text(byte, output),
            State::AfterC1Lead if starts_sequence(byte) => self.in_text(byte, output),
            State::AfterC1Lead => self.pass(byte, output),
            State::AfterEscape => self.after_escape(byte, output),
            State::Header(introducer) => self.in_header(introducer, byte, output),
            State::Body { escapes } => self.in_body(escapes, byte, output),
            State::BetweenWrappers | State::BetweenWrappersAfterEscape => {
                self.between_wrappers(byte, output);
            }
        }
    }

    fn in_text(&mut self, byte: u8, output: &mut Vec<u8>) {
        match byte {
            ESC => self.hold(byte, State::AfterEscape),
            C1_LEAD => self.hold(byte, State::AfterC1Lead),
            C1_CSI => self.begin(byte, Introducer::Csi),
            C1_DCS => self.begin(byte, Introducer::Dcs),
            C1_OSC => self.begin(byte, Introducer::Osc),
            _ => {
                output.push(byte);
                // The first byte of a UTF-8 character says how many follow it.
                self.state = match byte {
                    0xc3..=0xdf => State::Character(1),
                    0xe0..=0xef => State::Character(2),
                    0xf0..=0xf4 => State::Character(3),
                    _ => State::Text,
                };
            }
        }
    }

    fn after_escape(&mut self, byte: u8, output: &mut Vec<u8>) {
        match byte {
            b'[' => self.begin(byte, Introducer::Csi),
            b']' => self.begin(byte, Introducer::Osc),
            b'P' => {
                self.is_in_wrapper = true;
                self.begin(byte, Introducer::Dcs);
            }
            b'\\' => self.end_wrapper(output),
            _ if is_skipped(byte) => self.hold(byte, State::AfterEscape),
            _ if starts_sequence(byte) => self.in_text(byte, output),
            _ => self.pass(byte, output),
        }
    }

    fn end_wrapper(&mut self, output: &mut Vec<u8>) {
        // tmux doubles each ESC that belongs to the contents.
        if !self.held.ends_with(&[ESC, ESC]) {
            self.is_in_wrapper = false;
        }
        if self.unsent_wrappers > 0 && self.held.iter().all(|&byte| byte == ESC) {
            self.unsent_wrappers -= 1;
            self.discard();
        } else {
            self.pass(b'\\', output);
        }
    }

    fn in_header(&mut self, introducer: Introducer, byte: u8, output: &mut Vec<u8>) {
        // screen's wrapper has no header. An earlier one may have ended with the ESC for this `]`.
        let is_wrapper = introducer == Introducer::Dcs && self.header.is_empty();
        if is_wrapper && (byte == ESC || byte == b']') {
            self.unsent_wrappers += 1;
            return self.after_escape(byte, output);
        }
        if starts_sequence(byte) {
            if byte == ESC && self.is_in_wrapper && introducer != Introducer::Csi {
                // The next wrapper could complete this header.
                self.held.clear();
            }
            return self.in_text(byte, output);
        }
        let ends_string = byte == BEL && introducer == Introducer::Osc;
        let pads_number = self.header.is_empty() && b"0+ ".contains(&byte);
        if pads_number || (is_skipped(byte) && !ends_string) {
            return self.hold(byte, self.state);
        }

        self.header.push(byte);
        let rule = RULES
            .iter()
            .find(|(kind, header, _)| *kind == introducer && header.starts_with(&self.header));
        let Some(&(_, header, action)) = rule else { return self.pass(byte, output) };
        self.hold(byte, self.state);
        if header == self.header {
            self.apply(introducer, action);
        }
    }

    fn apply(&mut self, introducer: Introducer, action: Action) {
        match action {
            Action::Drop => self.discard(),
            Action::DropString => {
                if introducer == Introducer::Dcs {
                    self.unsent_wrappers += 1;
                }
                self.state = State::Body { escapes: 0 };
            }
            Action::CleanWrite { separator } => {
                self.write =
                    Some(PendingWrite { separator, body: Vec::new(), is_in_pieces: false });
                self.state = State::Body { escapes: 0 };
            }
            Action::LookInside => self.header.clear(),
        }
    }

    fn in_body(&mut self, escapes: usize, byte: u8, output: &mut Vec<u8>) {
        match byte {
            ESC => self.state = State::Body { escapes: MAX_START.min(escapes + 1) },
            b'\\' if escapes == 1 && self.is_in_wrapper => {
                self.state = State::BetweenWrappers;
            }
            b'\\' if escapes > 0 => {
                let mut terminator = vec![ESC; escapes];
                terminator.push(byte);
                self.end_string(&terminator, output);
            }
            _ if escapes > 0 => {
                // Another sequence has cut the string short.
                self.discard();
                self.hold(ESC, State::AfterEscape);
                self.take(byte, output);
            }
            // Not every terminal takes the C1 terminator for one, so it becomes BEL.
            BEL | C1_ST => self.end_string(&[BEL], output),
            CAN | SUB => self.discard(),
            _ if is_skipped(byte) || byte == C1_LEAD => {}
            _ => match &mut self.write {
                Some(write) if write.body.len() < MAX_WRITE => write.body.push(byte),
                _ => self.write = None,
            },
        }
    }

    fn between_wrappers(&mut self, byte: u8, output: &mut Vec<u8>) {
        let has_escape = matches!(self.state, State::BetweenWrappersAfterEscape);
        match byte {
            ESC if !has_escape => self.state = State::BetweenWrappersAfterEscape,
            b'P' if has_escape => {
                if let Some(write) = &mut self.write {
                    write.is_in_pieces = true;
                }
                self.state = State::Body { escapes: 0 };
            }
            _ => {
                // No wrapper follows, so the string has no end of its own.
                self.discard();
                self.push(b"\x1b\\", output);
                if has_escape {
                    self.take(ESC, output);
                }
                self.take(byte, output);
            }
        }
    }

    fn end_string(&mut self, terminator: &[u8], output: &mut Vec<u8>) {
        let Some(write) = self.write.take() else { return self.discard() };
        let Some(body) = write::cleaned(&write.body, write.separator) else {
            return self.discard();
        };
        self.send_held(output);
        if write.is_in_pieces {
            let pieces: Vec<_> = body.as_bytes().chunks(SCREEN_PIECE).collect();
            output.extend(pieces.join(b"\x1b\\\x1bP".as_slice()));
        } else {
            output.extend(body.as_bytes());
        }
        output.extend(terminator);
    }

    fn begin(&mut self, byte: u8, introducer: Introducer) {
        self.header.clear();
        self.hold(byte, State::Header(introducer));
    }

    fn hold(&mut self, byte: u8, next: State) {
        if self.held.len() >= MAX_START {
            self.held.clear();
        }
        self.held.push(byte);
        self.state = next;
    }

    /// Sends what is held, which `byte` has shown to be harmless.
    fn pass(&mut self, byte: u8, output: &mut Vec<u8>) {
        self.send_held(output);
        self.in_text(byte, output);
    }

    fn send_held(&mut self, output: &mut Vec<u8>) {
        output.append(&mut self.held);
        self.unsent_wrappers = 0;
        self.state = State::Text;
    }

    fn discard(&mut self) {
        self.held.clear();
        self.write = None;
        self.state = State::Text;
    }
}

/// Whether a new sequence may start with this byte, wherever it comes.
fn starts_sequence(byte: u8) -> bool {
    matches!(byte, ESC | C1_LEAD | C1_CSI | C1_DCS | C1_OSC)
}

/// Whether terminals go on with a sequence as if this byte were not there.
fn is_skipped(byte: u8) -> bool {
    byte.is_ascii_control() && !matches!(byte, ESC | CAN | SUB)
}
