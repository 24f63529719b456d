//! Remembers which screen modes a command has switched, to switch them back if it is killed.
//!
//! A terminal sets the modes with the numbers N on `ESC [ ? N ; N h`, and resets them on the same
//! sequence with `l`.

use std::collections::BTreeSet;

const ESC: u8 = 0x1b;
const INTRODUCER: &[u8] = b"\x1b[?";
const SET: u8 = b'h';
const RESET: u8 = b'l';
/// A longer sequence is ignored.
const MAX_SEQUENCE: usize = 64;

/// The one mode that we follow which is set in a shell.
const SHOW_CURSOR: u32 = 25;
/// Modes that are reset in a shell: cursor keys, the alternate screen, mouse and focus reports,
/// bracketed paste and synchronised output.
const RESET_BY_DEFAULT: [u32; 11] = [1, 47, 1000, 1002, 1003, 1004, 1006, 1047, 1049, 2004, 2026];

/// The screen modes that some output has left different from a shell's.
#[derive(Debug, Default)]
pub struct ScreenModes {
    switched: BTreeSet<u32>,
    /// The start of a sequence that may end in later output.
    partial: Vec<u8>,
}

impl ScreenModes {
    /// Takes note of the next bytes that the terminal is given, which may be split anywhere.
    pub fn observe(&mut self, output: &[u8]) {
        for &byte in output {
            let expected = INTRODUCER.get(self.partial.len());
            let is_past_introducer = expected.is_none();
            match byte {
                ESC => self.partial = vec![ESC],
                _ if expected == Some(&byte) => self.partial.push(byte),
                b'0'..=b'9' | b';' if is_past_introducer && self.partial.len() < MAX_SEQUENCE => {
                    self.partial.push(byte);
                }
                SET | RESET if is_past_introducer => self.end_sequence(byte),
                _ => self.partial.clear(),
            }
        }
    }

    /// What to write to undo every switch. It is empty if there was none.
    pub fn undo_sequence(&self) -> Vec<u8> {
        let mut sequence = Vec::new();
        for &mode in &self.switched {
            sequence.extend(INTRODUCER);
            sequence.extend(mode.to_string().bytes());
            sequence.push(if mode == SHOW_CURSOR { SET } else { RESET });
        }
        sequence
    }

    fn end_sequence(&mut self, action: u8) {
        let sequence = std::mem::take(&mut self.partial);
        let numbers = String::from_utf8_lossy(sequence.get(INTRODUCER.len()..).unwrap_or_default());
        for mode in numbers.split(';').filter_map(|number| number.parse().ok()) {
            let differs_from_shell = match action {
                SET => RESET_BY_DEFAULT.contains(&mode),
                _ => mode == SHOW_CURSOR,
            };
            if differs_from_shell {
                self.switched.insert(mode);
            } else {
                self.switched.remove(&mode);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_left_switched_is_undone_however_it_is_split() {
        let output = b"plain \x1b[1m \x1b[?1049h\x1b[?25l\x1b[?1000;2004h \x1b[?2004l \x1b[?9999h";
        for size in 1..output.len() {
            let mut modes = ScreenModes::default();
            for chunk in output.chunks(size) {
                modes.observe(chunk);
            }
            assert_eq!(modes.undo_sequence(), b"\x1b[?25h\x1b[?1000l\x1b[?1049l");
        }
    }
}
