//! The arguments of the commands that are about past sessions and drafts.

use std::path::PathBuf;

use checkpoint::DraftName;
use clap::{Args, Subcommand};

use crate::flags::FormatArgs;

#[derive(Debug, Args)]
pub struct StatusArgs {
    /// Show past sessions too
    #[arg(long)]
    pub all: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub struct DiffArgs {
    /// Its id, or the start of that [default: the latest with a checkpoint]
    pub session: Option<String>,
    #[command(flatten)]
    pub format: DiffFormatArgs,
    /// Only these files, or those beneath them
    #[arg(last = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
}

#[derive(Debug, Args)]
#[group(multiple = false)]
pub struct DiffFormatArgs {
    /// Print a line for each file
    #[arg(long)]
    pub stat: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub struct UndoArgs {
    /// Its id, or the start of that [default: the latest with a checkpoint]
    pub session: Option<String>,
    /// Show what would be put back, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Go ahead without asking
    #[arg(long, short)]
    pub yes: bool,
    /// Only these files, or those beneath them
    #[arg(last = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
}

#[derive(Debug, Subcommand)]
pub enum DraftCommand {
    /// List this project's drafts
    List(FormatArgs),
    /// Show what a draft has changed
    Diff {
        /// The draft
        name: DraftName,
        #[command(flatten)]
        format: DiffFormatArgs,
    },
    /// Merge a draft into the project, and bring its commits as a branch
    Apply(ApplyArgs),
    /// Delete a draft
    Discard(DiscardArgs),
}

#[derive(Debug, Args)]
pub struct ApplyArgs {
    /// The draft
    pub name: DraftName,
    /// Go ahead without asking
    #[arg(long, short)]
    pub yes: bool,
    /// Write both versions of each conflict, for you to resolve
    #[arg(long)]
    pub markers: bool,
    /// Take the files, and not the commits
    #[arg(long)]
    pub files_only: bool,
    /// Take the commits, and not the files
    #[arg(long, conflicts_with_all = ["files_only", "markers"])]
    pub commits_only: bool,
}

#[derive(Debug, Args)]
pub struct DiscardArgs {
    /// The draft
    pub name: DraftName,
    /// Go ahead without asking
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Debug, Args)]
pub struct CleanArgs {
    /// Show it, and free nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Go ahead without asking
    #[arg(long, short)]
    pub yes: bool,
}
