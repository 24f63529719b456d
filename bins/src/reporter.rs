//! Prints Airlock's own words on standard error, and leaves out those that `--quiet` silences.

use std::fmt::Display;
use std::io::{self, IsTerminal};

use records::{Environment, Refusal};

const BOLD_RED: &str = "1;31";
const BOLD_YELLOW: &str = "1;33";
const GREEN: &str = "32";
const RED: &str = "31";

/// The colour of a line, by how it starts. The last two are for diffs.
const STYLES: [(&str, &str); 5] = [
    ("error[", BOLD_RED),
    ("warning", BOLD_YELLOW),
    ("Warnings:", BOLD_YELLOW),
    ("+", GREEN),
    ("-", RED),
];

/// Prints messages for the user. All text that it is given must be escaped already.
#[derive(Debug, Clone, Copy)]
pub struct Reporter {
    has_colour: bool,
}

impl Reporter {
    pub(crate) fn new(env: &Environment) -> Self {
        let is_plain =
            env.non_empty("NO_COLOR").is_some() || env.get("TERM") == Some("dumb".as_ref());
        Self { has_colour: !is_plain && io::stderr().is_terminal() }
    }

    /// Says what was done, or gives a hint. `--quiet` silences it.
    pub fn notice(self, text: impl Display) {
        if !diagnostics::is_quiet() {
            self.show(text);
        }
    }

    /// Warns of something that has cost the user nothing. `--quiet` silences it.
    pub fn warn(self, text: &str) {
        if !diagnostics::is_quiet() {
            self.alert(text);
        }
    }

    /// Warns that something has failed, or that the user's work or settings have been moved. It
    /// reads like any warning, but it is said only once, so `--quiet` keeps it.
    pub fn alert(self, text: &str) {
        self.show(format!("warning: {text}"));
    }

    /// Prints a refusal.
    pub fn error(self, refusal: &Refusal) {
        self.show(refusal);
    }

    /// Prints all of `failures` but the last, and returns that one to give the exit status.
    pub fn finish_with(self, mut failures: Vec<Refusal>) -> Result<(), Refusal> {
        let Some(last) = failures.pop() else { return Ok(()) };
        for failure in &failures {
            self.error(failure);
        }
        Err(last)
    }

    /// Prints what the user has asked to see, or is about to be asked about. `--quiet` keeps it.
    pub fn show(self, text: impl Display) {
        let ending = diagnostics::line_ending();
        let mut output = String::new();
        for line in text.to_string().split('\n') {
            match self.style_of(line) {
                Some(style) => output += &format!("\x1b[{style}m{line}\x1b[0m"),
                None => output += line,
            }
            output += ending;
        }
        diagnostics::write_to_stderr(&output);
    }

    fn style_of(self, line: &str) -> Option<&'static str> {
        if !self.has_colour {
            return None;
        }
        let (_, style) = STYLES.into_iter().find(|(start, _)| line.starts_with(start))?;
        Some(style)
    }
}
