//! What Airlock's binaries share: their command line, and how they start, print and end. It is not
//! an API.
//!
//! **Invariant:** Airlock's own words go to standard error, and only a command's results to
//! standard output. A refusal is always printed, and becomes the exit status.
//!
//! **Never knows:** why anything is allowed or refused. The binaries only wire the crates together.

#![doc(hidden)]
#![forbid(unsafe_code)]

mod background_log;
pub mod cli;
mod flags;
mod reporter;
mod stdout;

use std::process::ExitCode;

use records::{Code, Environment, Refusal};
use zeroizing_alloc::ZeroAlloc;

pub use self::background_log::BackgroundLog;
pub use self::flags::{SelectionFlags, VerbosityFlags};
pub use self::reporter::Reporter;
pub use self::stdout::{SUCCESS, print, print_bytes, print_escaped, print_json, print_lines};

/// Wipes all memory as it is freed, and so the copies of a secret that parsers and buffers make.
#[global_allocator]
static ALLOCATOR: ZeroAlloc<std::alloc::System> = ZeroAlloc(std::alloc::System);

/// Runs a binary's work with the environment as it is now, and turns the result into an exit status.
pub fn main(work: impl FnOnce(Environment, Reporter) -> Result<u8, Refusal>) -> ExitCode {
    let env: Environment = std::env::vars_os().collect();
    let reporter = Reporter::new(&env);
    match work(env, reporter) {
        Ok(status) => ExitCode::from(status),
        Err(refusal) => {
            reporter.error(&refusal);
            ExitCode::from(refusal.code().exit_status())
        }
    }
}

/// Parses the command line. `None` means that help or the version was asked for, and printed.
pub fn parse<T: clap::Parser>() -> Result<Option<T>, Refusal> {
    match T::try_parse() {
        Ok(arguments) => Ok(Some(arguments)),
        Err(error) if error.use_stderr() => Err(usage_refusal(&error.to_string())),
        Err(help) => {
            print(help)?;
            Ok(None)
        }
    }
}

/// Puts an error message of clap's into the form that all refusals have.
fn usage_refusal(message: &str) -> Refusal {
    let (cause, rest) = match message.strip_prefix("error: ") {
        Some(error) => error.split_once('\n').unwrap_or((error, "")),
        // Given no command, clap's whole message is the help.
        None => ("a command is required", message),
    };
    let detail = rest
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with("For more information"))
        .map(str::to_owned);
    Refusal::new(Code::Usage, cause, "`--help` says more.").with_detail(detail)
}
