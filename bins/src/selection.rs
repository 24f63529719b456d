//! The flags that choose config files.

use std::path::PathBuf;

use project::Selection;
use records::{Code, Refusal};

// Not a doc comment, which clap would take for the command's own.
#[allow(missing_docs)]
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
    /// What they select. Clap would miss their conflict across a command's name.
    pub fn selection(&self) -> Result<Selection, Refusal> {
        match (&self.config, self.no_project_config) {
            (None, false) => Ok(Selection::Discover),
            (None, true) => Ok(Selection::GlobalOnly),
            (Some(file), false) => Ok(Selection::File(file.clone())),
            (Some(_), true) => Err(Refusal::new(
                Code::Usage,
                "--config cannot be used with --no-project-config",
                "Give one of them.",
            )),
        }
    }
}
