//! Prints a command's results. Each function returns the status for a command that ends there.

use std::fmt::Display;
use std::io::{self, Write};

use records::Refusal;

/// The exit status of a command that has done its work.
pub const SUCCESS: u8 = 0;

/// Prints text that is already escaped.
pub fn print(text: impl Display) -> Result<u8, Refusal> {
    print_bytes(text.to_string().as_bytes())
}

/// Prints lines that are already escaped.
pub fn print_lines(lines: &[String]) -> Result<u8, Refusal> {
    print(lines.join("\n") + "\n")
}

/// Escapes each line, and prints it.
pub fn print_escaped(lines: &[String]) -> Result<u8, Refusal> {
    let text: String = lines.iter().map(|line| records::escape(line) + "\n").collect();
    print(text)
}

/// Prints JSON in ASCII, so that no string in it can act on a terminal.
pub fn print_json(value: &serde_json::Value) -> Result<u8, Refusal> {
    print(records::ascii_json(&format!("{value:#}\n")))
}

/// Prints what need not be UTF-8. A reader that left early is no error.
pub fn print_bytes(bytes: &[u8]) -> Result<u8, Refusal> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Refusal::io("write to standard output")(error))
        }
        _ => Ok(SUCCESS),
    }
}
