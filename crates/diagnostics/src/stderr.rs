//! Writes to standard error, which may be a terminal that a session has made raw.

use std::io::{self, Write};

use rustix::termios::{self, OutputModes};

/// What ends a line on standard error just now. A raw terminal adds no carriage return itself.
pub fn line_ending() -> &'static str {
    match termios::tcgetattr(io::stderr()) {
        Ok(settings) if !settings.output_modes.contains(OutputModes::OPOST) => "\r\n",
        _ => "\n",
    }
}

/// Writes `text` with one system call, so that another process's lines do not cut into it.
pub fn write_to_stderr(text: &str) {
    #[expect(clippy::let_underscore_must_use, reason = "there is nowhere left to report it")]
    let _ = io::stderr().write_all(text.as_bytes());
}
