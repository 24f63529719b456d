//! Questions for the user. Nothing is asked without a terminal, and the default is no.

use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;

use records::{Code, Refusal};
use rustix::termios::{
    self, LocalModes, OptionalActions, QueueSelector, SpecialCodeIndex, Termios,
};
use session_shim::Interrupts;

/// Whether there is a terminal, on which a question could be asked now or later.
pub(crate) fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Whether a question can be asked now. A background job that read the terminal would be stopped.
pub(crate) fn can_ask() -> bool {
    let is_in_background = rustix::termios::tcgetpgrp(io::stdin())
        .is_ok_and(|group| group != rustix::process::getpgrp());
    has_terminal() && !is_in_background
}

/// Asks a question that is already escaped, and returns whether the user said yes.
pub(crate) fn confirm(question: &str) -> bool {
    read_answer(&format!("{question} [y/N]"), None).is_some_and(|answer| is_yes(&answer))
}

/// Refuses with `code`, unless the user says yes to `question`.
pub(crate) fn require_consent(question: &str, code: Code) -> Result<(), Refusal> {
    let remedy = if !can_ask() {
        "There is no terminal to ask on. To go ahead, add `--yes`."
    } else if confirm(question) {
        return Ok(());
    } else {
        "Run it again when you are ready."
    };
    Err(Refusal::new(code, "nothing was changed", remedy))
}

pub(crate) fn is_yes(answer: &str) -> bool {
    ["y", "yes"].contains(&answer)
}

/// The line that the user types, in lower case. There is none after an interrupt, or once the
/// terminal has closed.
pub(crate) fn read_answer(prompt: &str, interrupts: Option<&Interrupts>) -> Option<String> {
    match try_read_answer(prompt, interrupts) {
        Ok(answer) => answer,
        Err(error) => {
            tracing::debug!(%error, "could not ask a question");
            None
        }
    }
}

fn try_read_answer(prompt: &str, interrupts: Option<&Interrupts>) -> io::Result<Option<String>> {
    io::stderr().write_all(format!("{prompt} ").as_bytes())?;
    if let Some(interrupts) = interrupts
        && !interrupts.wait_for_input(io::stdin().as_fd())
    {
        return Ok(None);
    }
    let mut line = String::new();
    if io::stdin().read_line(&mut line)? == 0 {
        return Ok(None);
    }
    Ok(Some(line.trim().to_lowercase()))
}

/// The terminal, set to pass on each key as it is pressed. Dropping this sets it back.
pub(crate) struct Keyboard {
    saved: Termios,
}

impl Keyboard {
    pub(crate) fn take() -> Result<Self, Refusal> {
        let failed = || Refusal::io("set up the terminal");
        let saved = termios::tcgetattr(io::stdin()).map_err(failed())?;
        let mut settings = saved.clone();
        // Ctrl-C becomes a key too, so that the terminal is set back after it.
        settings.local_modes -= LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG;
        settings.special_codes[SpecialCodeIndex::VMIN] = 1;
        settings.special_codes[SpecialCodeIndex::VTIME] = 0;
        termios::tcsetattr(io::stdin(), OptionalActions::Flush, &settings).map_err(failed())?;
        Ok(Self { saved })
    }

    /// The next key. There is none once the terminal has closed. Several bytes at once are a paste
    /// or a special key, and count as NUL.
    pub(crate) fn read_key(&self) -> Option<u8> {
        let mut bytes = [0; 64];
        let length = rustix::io::read(io::stdin(), &mut bytes).ok()?;
        match bytes.get(..length)? {
            [] => None,
            [key] | [key, b'\n' | b'\r'] => Some(*key),
            _ => Some(0),
        }
    }

    /// Drops what was typed before a question was shown.
    pub(crate) fn discard_typed_keys(&self) -> Result<(), Refusal> {
        termios::tcflush(io::stdin(), QueueSelector::IFlush).map_err(Refusal::io("read a key"))
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        if let Err(error) = termios::tcsetattr(io::stdin(), OptionalActions::Flush, &self.saved) {
            tracing::debug!(%error, "could not restore the terminal's settings");
        }
    }
}
