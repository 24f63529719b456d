//! What Airlock's binaries share: how they start, speak and end. It is not an API.

#![doc(hidden)]
#![forbid(unsafe_code)]

mod selection;

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use records::{Code, Environment, Refusal};
use zeroizing_alloc::ZeroAlloc;

pub use self::selection::SelectionFlags;

/// Wipes all memory as it is freed, and so the copies of a secret that parsers and buffers make.
#[global_allocator]
static ALLOCATOR: ZeroAlloc<std::alloc::System> = ZeroAlloc(std::alloc::System);

/// Runs a binary's work with the environment as it is now, and turns the result into an exit status.
pub fn main(work: impl FnOnce(Environment, Reporter) -> Result<u8, Refusal>) -> ExitCode {
    let env: Environment = std::env::vars_os().collect();
    let plain = env.non_empty("NO_COLOR").is_some() || env.get("TERM") == Some("dumb".as_ref());
    let reporter = Reporter { colour: !plain && io::stderr().is_terminal() };
    ExitCode::from(work(env, reporter).unwrap_or_else(|refusal| {
        reporter.say(&refusal);
        refusal.code().exit_status()
    }))
}

/// Airlock's own words, which go to standard error.
#[derive(Debug, Clone, Copy)]
pub struct Reporter {
    colour: bool,
}

impl Reporter {
    /// Says text that is already escaped. With nobody listening, it is dropped.
    pub fn say(self, text: impl Display) {
        // While a session has the terminal raw, it adds no returns itself.
        let settings = rustix::termios::tcgetattr(io::stderr());
        let raw = settings
            .is_ok_and(|now| !now.output_modes.contains(rustix::termios::OutputModes::OPOST));
        let end = if raw { "\r\n" } else { "\n" };
        let painted = |line: &str| match style(line).filter(|_| self.colour) {
            Some(style) => format!("\x1b[{style}m{line}\x1b[0m{end}"),
            None => format!("{line}{end}"),
        };
        let text: String = text.to_string().split('\n').map(painted).collect();
        let _ = io::stderr().write_all(text.as_bytes());
    }

    /// Says a warning that is already escaped.
    pub fn warn(self, text: &str) {
        self.say(format!("warning: {text}"));
    }
}

fn style(line: &str) -> Option<&'static str> {
    let styles =
        [("error[", "1;31"), ("warning", "1;33"), ("Warnings:", "1;33"), ("+", "32"), ("-", "31")];
    styles.into_iter().find(|(start, _)| line.starts_with(start)).map(|(_, style)| style)
}

/// Writes what was asked for to standard output. A reader that left early is no error.
pub fn print(text: impl Display) -> Result<u8, Refusal> {
    print_bytes(text.to_string().as_bytes())
}

/// Like [`print`], for what need not be UTF-8.
pub fn print_bytes(bytes: &[u8]) -> Result<u8, Refusal> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Refusal::io("write to standard output")(error))
        }
        _ => Ok(0),
    }
}

/// Parses the command line. `None` means that help or the version was asked for, and printed.
pub fn parse<T: clap::Parser>() -> Result<Option<T>, Refusal> {
    let error = match T::try_parse() {
        Ok(arguments) => return Ok(Some(arguments)),
        Err(error) if !error.use_stderr() => return print(error).map(|_| None),
        Err(error) => error.to_string(),
    };
    let (cause, detail) = match error.strip_prefix("error: ") {
        Some(error) => error.split_once('\n').unwrap_or((error, "")),
        None => ("a command is required", &*error),
    };
    let detail = detail.lines().filter(|line| !line.starts_with("For more information"));
    let detail = detail.filter(|line| !line.is_empty()).map(str::to_owned);
    Err(Refusal::new(Code::Usage, cause, "`--help` says more.").with_detail(detail))
}

/// Prints JSON in ASCII, so that no string in it can act on a terminal.
pub fn print_json(value: &serde_json::Value) -> Result<u8, Refusal> {
    print(records::ascii_json(&format!("{value:#}\n")))
}
