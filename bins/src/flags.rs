//! The flags that several commands of `airlock` take, and `airlockd` too.

#![allow(missing_docs, reason = "clap would take a struct's doc comment for the command's own")]

use std::path::PathBuf;

use diagnostics::{LogFilter, Verbosity};
use project::Selection;
use records::{Code, Environment, Refusal};
use tracing::Level;

#[derive(Debug, clap::Args)]
pub struct SelectionFlags {
    /// Use this one config file; its directory is the project root
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Use the global config alone
    #[arg(long, global = true)]
    no_project_config: bool,
}

impl SelectionFlags {
    /// The config files that the flags select.
    pub fn selection(&self) -> Result<Selection, Refusal> {
        match (&self.config, self.no_project_config) {
            (None, false) => Ok(Selection::Discover),
            (None, true) => Ok(Selection::GlobalOnly),
            (Some(file), false) => Ok(Selection::File(file.clone())),
            (Some(_), true) => Err(conflict("--config", "--no-project-config")),
        }
    }
}

#[derive(Debug, clap::Args)]
pub struct VerbosityFlags {
    /// Print diagnostics; -vv prints more
    #[arg(long, short, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
    /// Print errors alone
    #[arg(long, short, global = true)]
    quiet: bool,
}

impl VerbosityFlags {
    /// The verbosity that the flags ask for. With neither, `AIRLOCK_LOG` decides.
    pub fn verbosity(&self, env: &Environment) -> Result<Verbosity, Refusal> {
        match (self.verbose, self.quiet) {
            (0, false) => Verbosity::from_env(env),
            (0, true) => Ok(Verbosity::Quiet),
            (1, false) => Ok(Verbosity::Diagnostics(LogFilter::up_to(Level::DEBUG))),
            (_, false) => Ok(Verbosity::Diagnostics(LogFilter::up_to(Level::TRACE))),
            (_, true) => Err(conflict("--verbose", "--quiet")),
        }
    }
}

/// Clap's own check would miss two flags that stand on either side of a command's name.
fn conflict(flag: &str, other: &str) -> Refusal {
    Refusal::new(Code::Usage, format!("{flag} cannot be used with {other}"), "Give one of them.")
}

#[derive(Debug, clap::Args)]
pub struct FormatArgs {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}
