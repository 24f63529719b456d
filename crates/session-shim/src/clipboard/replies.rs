//! Empties the terminal's answers to clipboard reads, which arrive among the user's keys.

use super::controls::{C1_OSC, ESC};

/// How an answer starts, after `ESC ]`.
const ANSWERS: [&[u8]; 2] = [b"52;", b"5522;"];

/// Drops the contents of each answer.
///
/// It holds no key back, since a lone Escape must arrive at once. So an answer's start and end
/// pass, and only what lies between them is dropped.
#[derive(Debug, Default)]
pub(crate) struct ReplyFilter {
    state: State,
}

#[derive(Debug, Default)]
enum State {
    #[default]
    Keys,
    Escape,
    /// After `ESC ]`, with what has followed it.
    Start(Vec<u8>),
    /// Inside an answer, whose contents are dropped.
    Answer,
}

impl ReplyFilter {
    pub(crate) fn push(&mut self, keys: &[u8], output: &mut Vec<u8>) {
        for &key in keys {
            // Any other key ends an answer, so a user who types its start by chance is not stuck.
            if matches!(self.state, State::Answer) && key.is_ascii_graphic() {
                continue;
            }
            output.push(key);
            self.state = match (std::mem::take(&mut self.state), key) {
                (_, ESC) => State::Escape,
                (_, C1_OSC) | (State::Escape, b']') => State::Start(Vec::new()),
                (State::Start(mut start), _) => {
                    start.push(key);
                    after_start(start)
                }
                _ => State::Keys,
            };
        }
    }
}

/// The state once `start` has followed an `ESC ]`.
fn after_start(start: Vec<u8>) -> State {
    if ANSWERS.contains(&start.as_slice()) {
        State::Answer
    } else if ANSWERS.iter().any(|answer| answer.starts_with(&start)) {
        State::Start(start)
    } else {
        State::Keys
    }
}
