//! Prints the `tracing` events of Airlock's own crates, for `-v` and `AIRLOCK_LOG`.
//!
//! Each process calls [`init`] once. Other crates only emit events and spans, and call [`pass_to`]
//! when they start `airlock` or `airlockd`.
//!
//! **Invariant:** only Airlock's own crates are ever enabled, since libraries log headers and
//! message bodies. Each event is one escaped line on standard error. With diagnostics off, no
//! subscriber is installed and no system call is made.
//!
//! **Never knows:** what an event means. The crate that emits one keeps secrets out of it.

#![forbid(unsafe_code)]

mod filter;
mod lines;
mod stderr;

use std::process::Command;
use std::sync::OnceLock;

use records::{Environment, Refusal};
use tracing_subscriber::layer::SubscriberExt;

pub use self::filter::LogFilter;
use self::filter::VARIABLE;
use self::lines::LineLayer;
pub use self::stderr::{line_ending, write_to_stderr};

/// The verbosity that this process was given in [`init`].
static VERBOSITY: OnceLock<Verbosity> = OnceLock::new();

/// How much Airlock says on standard error.
#[derive(Debug, Clone)]
pub enum Verbosity {
    /// Errors alone.
    Quiet,
    /// Errors, warnings and notices.
    Normal,
    /// All of those, and the events that pass the filter.
    Diagnostics(LogFilter),
}

impl Verbosity {
    /// The verbosity that `AIRLOCK_LOG` asks for. A filter that is not valid is refused.
    pub fn from_env(env: &Environment) -> Result<Self, Refusal> {
        let Some(text) = env.non_empty(VARIABLE) else { return Ok(Self::Normal) };
        let filter: LogFilter = text.to_string_lossy().parse()?;
        if filter.enables_nothing() { Ok(Self::Normal) } else { Ok(Self::Diagnostics(filter)) }
    }
}

/// Sets this process's verbosity. `program` is the name that its lines will carry.
///
/// Only the first call has any effect.
pub fn init(program: &'static str, verbosity: Verbosity) {
    if VERBOSITY.set(verbosity).is_err() {
        return;
    }
    let Some(filter) = current_filter() else { return };

    let lines = LineLayer::new(program, write_to_stderr);
    let subscriber = tracing_subscriber::registry().with(lines).with(filter.clone());
    if let Err(error) = tracing::subscriber::set_global_default(subscriber) {
        tracing::debug!(%error, "another subscriber was installed first");
    }
}

/// This process's filter, if diagnostics are on.
pub fn current_filter() -> Option<&'static LogFilter> {
    match VERBOSITY.get()? {
        Verbosity::Diagnostics(filter) => Some(filter),
        Verbosity::Quiet | Verbosity::Normal => None,
    }
}

/// Whether the user has asked for errors alone.
pub fn is_quiet() -> bool {
    matches!(VERBOSITY.get(), Some(Verbosity::Quiet))
}

/// Gives this process's verbosity to `command`, which must run `airlock` or `airlockd`.
///
/// Call it after any `env_clear`. Never call it for a command that runs in a sandbox.
pub fn pass_to(command: &mut Command) {
    if let Some(filter) = current_filter() {
        command.env(VARIABLE, filter.as_str());
    } else if is_quiet() {
        // The flag outranks any `AIRLOCK_LOG` that the command inherits.
        command.arg("--quiet");
    }
}
