//! Notifies the user through the terminal that a command is drawing on, and leaves its screen whole.
//!
//! A notice is the terminal's own notification (`OSC 9`) and a bell. Neither prints or moves anything.
//! They are written only between the command's own escape sequences and characters.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::sync::mpsc::{self, Receiver, Sender};

use crate::fd::{PollEntry, readable};

const BEL: u8 = 0x07;
const ESC: u8 = 0x1b;
/// These two cancel a sequence.
const CAN: u8 = 0x18;
const SUB: u8 = 0x1a;
/// How many notices may wait for the command to end a sequence.
const MAX_WAITING: usize = 8;

/// Something that the user should hear of at once.
#[derive(Debug)]
pub struct Notice {
    /// One line. It is escaped when it is shown.
    pub text: String,
    /// Whether to print it too, if the command only prints lines.
    pub is_printed: bool,
}

/// Sends notices to a [`Console`](super::Console)'s terminal, from any thread.
#[derive(Debug)]
pub struct TerminalNotifier {
    notices: Sender<Notice>,
    wake: PipeWriter,
}

impl TerminalNotifier {
    /// Fails once the command has ended.
    pub fn notify(&self, notice: Notice) -> io::Result<()> {
        self.notices.send(notice).map_err(|_| io::ErrorKind::BrokenPipe)?;
        (&self.wake).write_all(b".")
    }
}

/// What a command does with its screen.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Screen {
    /// It prints one line after another, so one more does no harm.
    Lines,
    Drawn,
}

/// The console's end.
#[derive(Debug)]
pub(super) struct Notices {
    incoming: Receiver<Notice>,
    /// It is `None` once the notifier is gone.
    wake: Option<PipeReader>,
    waiting: Vec<Notice>,
    position: Position,
}

impl Notices {
    pub(super) fn new() -> io::Result<(Self, TerminalNotifier)> {
        let (reader, wake) = io::pipe()?;
        rustix::io::ioctl_fionbio(&wake, true)?;
        let (notices, incoming) = mpsc::channel();
        let own_end =
            Self { incoming, wake: Some(reader), waiting: Vec::new(), position: Position::Between };
        Ok((own_end, TerminalNotifier { notices, wake }))
    }

    pub(super) fn entry(&self) -> PollEntry<'_> {
        self.wake.as_ref().and_then(readable)
    }

    /// Call it when [`entry`](Self::entry) is readable.
    pub(super) fn receive(&mut self) {
        if let Some(wake) = &mut self.wake
            && !matches!(wake.read(&mut [0; 64]), Ok(1..))
        {
            self.wake = None;
        }
        self.waiting.extend(self.incoming.try_iter());
        self.waiting.truncate(MAX_WAITING);
    }

    /// Takes note of the next bytes that the terminal is given, which may be split anywhere.
    pub(super) fn observe(&mut self, output: &[u8]) {
        for &byte in output {
            self.position = self.position.after(byte);
        }
    }

    pub(super) fn is_ready(&self) -> bool {
        !self.waiting.is_empty() && self.position == Position::Between
    }

    /// What to write for the notices that wait.
    pub(super) fn take(&mut self, screen: Screen) -> Vec<u8> {
        let mut output = String::new();
        for Notice { text, is_printed } in self.waiting.drain(..) {
            let text = records::escape(&text);
            // The second bell rings. The first only ends the sequence.
            output += &format!("\x1b]9;Airlock: {text}\x07\x07");
            if is_printed && screen == Screen::Lines {
                output += &format!("warning: {text}\r\n");
            }
        }
        output.into_bytes()
    }
}

/// Where a terminal's parser is, in the command's output.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Position {
    /// Outside any sequence or character.
    Between,
    /// Inside a UTF-8 character, with this many bytes to come.
    Character(u8),
    AfterEscape,
    /// After `ESC` and a byte such as `(`, which another must follow.
    ShortSequence,
    /// After `ESC [`.
    ControlSequence,
    /// After `ESC ]`, which a bell may end.
    SystemCommand,
    /// In any other string, such as an image, which only `ESC \` ends.
    String,
    /// After an `ESC` in such a string. tmux doubles those that it is to pass on.
    StringAfterEscape,
}

impl Position {
    fn after(self, byte: u8) -> Self {
        match (self, byte) {
            (_, CAN | SUB) | (Self::StringAfterEscape, b'\\') => Self::Between,
            (Self::String, ESC) => Self::StringAfterEscape,
            (Self::String | Self::StringAfterEscape, _) => Self::String,
            (_, ESC) => Self::AfterEscape,
            (Self::SystemCommand, BEL) => Self::Between,
            (Self::AfterEscape, b'[') => Self::ControlSequence,
            (Self::AfterEscape, b']') => Self::SystemCommand,
            (Self::AfterEscape, b'P' | b'X' | b'^' | b'_') => Self::String,
            (Self::AfterEscape, 0x20..=0x2f) => Self::ShortSequence,
            (Self::AfterEscape | Self::ShortSequence, 0x30..) | (Self::ControlSequence, 0x40..) => {
                Self::Between
            }
            (Self::Character(left @ 2..), 0x80..=0xbf) => Self::Character(left - 1),
            (Self::Between | Self::Character(_), 0xc2..=0xdf) => Self::Character(1),
            (Self::Between | Self::Character(_), 0xe0..=0xef) => Self::Character(2),
            (Self::Between | Self::Character(_), 0xf0..=0xf4) => Self::Character(3),
            (Self::Character(_), _) => Self::Between,
            (unchanged, _) => unchanged,
        }
    }
}

#[test]
fn a_notice_waits_for_the_end_of_a_sequence_or_a_character() {
    let wholes =
        ["\x1b[1;31m", "\x1b]0;title\x07", "\x1b]8;;x\x1b\\", "\x1bPtmux;\x1b\x1b]9;x\x07\x1b\\"];
    for whole in wholes.into_iter().chain(["\x1b(B", "\x1b7", "é", "語", "🙂", "a"]) {
        let (mut notices, notifier) = Notices::new().unwrap();
        notifier.notify(Notice { text: "a\x07b".into(), is_printed: true }).unwrap();
        notices.receive();
        for (index, byte) in whole.bytes().enumerate() {
            notices.observe(&[byte]);
            assert_eq!(notices.is_ready(), index + 1 == whole.len(), "{whole:?} at {index}");
        }
        assert_eq!(notices.take(Screen::Drawn), b"\x1b]9;Airlock: a\\u{7}b\x07\x07");
    }
}
