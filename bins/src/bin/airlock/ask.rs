//! Questions for the user. Nothing is asked without a terminal, and the default is no.

use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;

use session_shim::Interrupts;

pub(crate) fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

pub(crate) fn is_possible() -> bool {
    let in_background = rustix::termios::tcgetpgrp(io::stdin())
        .is_ok_and(|group| group != rustix::process::getpgrp());
    has_terminal() && !in_background
}

/// `question` is already escaped.
pub(crate) fn yes(question: &str) -> bool {
    answer(&format!("{question} [y/N]"), None).is_some_and(|answer| is_yes(&answer))
}

pub(crate) fn is_yes(answer: &str) -> bool {
    ["y", "yes"].contains(&answer)
}

/// The line that the user types, in lower case. There is none after an interrupt, or once the
/// terminal has closed.
pub(crate) fn answer(prompt: &str, interrupts: Option<&Interrupts>) -> Option<String> {
    io::stderr().write_all(format!("{prompt} ").as_bytes()).ok()?;
    if interrupts.is_some_and(|interrupts| !interrupts.wait_for_input(io::stdin().as_fd())) {
        return None;
    }
    let mut line = String::new();
    let length = io::stdin().read_line(&mut line).ok()?;
    (length > 0).then(|| line.trim().to_lowercase())
}
