//! What `draft apply` is given.

use std::path::{Path, PathBuf};

use records::Refusal;
use snapshot::ShowProgress;

use super::commits::Commits;
use crate::names::DraftName;
use crate::screen::Screen;

/// What to do if the draft and the project have changed the same thing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnConflict {
    /// Refuse, and change nothing.
    Refuse,
    /// Write both versions, for the user to choose from.
    Mark,
}

/// Which parts of a draft to take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Parts {
    /// Its files, and its commits as branches.
    All,
    /// Its files alone.
    FilesOnly,
    /// Its commits alone, for the user to merge with git.
    CommitsOnly,
}

/// How the user wants a draft applied.
#[derive(Debug, Clone, Copy)]
pub struct ApplyOptions {
    /// What to do about a conflict.
    pub on_conflict: OnConflict,
    /// What to take.
    pub parts: Parts,
}

/// The things that an apply needs, and that take git or the project's config. Paths are real ones.
pub trait Importer {
    /// The screen for changes that come from the copy of the project at `draft_root`.
    fn screen(&self, draft_root: &Path) -> Result<Box<dyn Screen>, Refusal>;

    /// The paths that the config keeps an agent from writing.
    fn read_only_paths(&self) -> Vec<PathBuf>;

    /// Those of `paths` that the project's git ignores.
    fn ignored(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>, Refusal>;

    /// Fetches the commits, and checks every object.
    fn fetch(&self, commits: &[Commits]) -> Result<(), Refusal>;
}

/// What an apply needs from its caller.
pub struct ApplyRequest<'a> {
    /// The draft.
    pub name: &'a DraftName,
    /// How to apply it.
    pub options: ApplyOptions,
    /// See [`Importer`].
    pub importer: &'a dyn Importer,
    /// Shows how far a scan has come.
    pub show_progress: ShowProgress<'a>,
}
