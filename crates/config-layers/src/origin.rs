//! Where a value came from.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use records::{Code, Refusal};
use serde::Serialize;

/// The widest excerpt of a line that an error shows, on each side of the fault.
const MAX_EXCERPT: usize = 60;

/// A layer of configuration. Later ones outrank earlier ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Layer {
    /// The agent's profile.
    Profile,
    /// The user's own file, for every project.
    Global,
    /// `airlock.toml`, which the team shares.
    Repo,
    /// `airlock.local.toml`, the user's own for one project.
    Local,
    /// The command line.
    Flag,
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Profile => "profile",
            Self::Global => "global",
            Self::Repo => "repo",
            Self::Local => "local",
            Self::Flag => "flag",
        })
    }
}

/// The text of one config file.
#[derive(Debug)]
pub(crate) struct SourceFile {
    path: PathBuf,
    pub(crate) text: String,
    /// The byte offset at which each line starts.
    line_starts: Vec<usize>,
}

impl SourceFile {
    pub(crate) fn new(path: &Path, text: String) -> Arc<Self> {
        let mut line_starts = vec![0];
        line_starts.extend(text.match_indices('\n').map(|(offset, _)| offset + 1));
        Arc::new(Self { path: path.to_owned(), text, line_starts })
    }
}

/// A place in a config file.
#[derive(Clone)]
struct Position {
    file: Arc<SourceFile>,
    /// In bytes.
    offset: usize,
}

impl Position {
    /// The number of its line, counted from 1.
    fn line(&self) -> usize {
        self.file.line_starts.partition_point(|&start| start <= self.offset)
    }

    /// The number of its column, in characters and counted from 1.
    fn column(&self) -> usize {
        self.line_before().chars().count() + 1
    }

    /// The part of its line that comes before it.
    fn line_before(&self) -> &str {
        let index = self.line().saturating_sub(1);
        let start = self.file.line_starts.get(index).copied().unwrap_or(0);
        self.file.text.get(start..self.offset).unwrap_or_default()
    }

    /// The rest of its line.
    fn line_after(&self) -> &str {
        let rest = self.file.text.get(self.offset..).unwrap_or_default();
        rest.split('\n').next().unwrap_or_default()
    }

    /// Two lines for an error message: an escaped excerpt of the line, and a caret beneath it.
    fn excerpt(&self) -> [String; 2] {
        let printable = |part: String| records::escape(&part.replace('\t', " "));
        let skipped = self.line_before().chars().count().saturating_sub(MAX_EXCERPT);
        let before = printable(self.line_before().chars().skip(skipped).collect());
        let after = printable(self.line_after().chars().take(MAX_EXCERPT).collect());

        let number = self.line().to_string();
        let gutter = " ".repeat(number.len());
        let indent = " ".repeat(before.chars().count());
        [format!("{number} | {before}{after}"), format!("{gutter} | {indent}^")]
    }
}

/// The layer, and the place in its file, that a value came from.
#[derive(Clone)]
pub struct Origin {
    layer: Layer,
    /// A value from a flag or a profile has none.
    position: Option<Position>,
}

impl Origin {
    pub(crate) fn in_file(layer: Layer, file: &Arc<SourceFile>, offset: usize) -> Self {
        Self { layer, position: Some(Position { file: file.clone(), offset }) }
    }

    /// The layer.
    pub fn layer(&self) -> Layer {
        self.layer
    }

    /// The file and the line, counted from 1.
    pub fn file_and_line(&self) -> Option<(&Path, usize)> {
        let position = self.position.as_ref()?;
        Some((&position.file.path, position.line()))
    }

    /// A refusal that points at the value.
    pub fn refuse(
        &self,
        code: Code,
        cause: impl fmt::Display,
        remedy: impl fmt::Display,
    ) -> Refusal {
        let Some(position) = &self.position else {
            return Refusal::new(code, cause, remedy);
        };
        let path = position.file.path.display();
        let cause = format!("{path}:{}:{}: {cause}", position.line(), position.column());
        Refusal::new(code, cause, remedy).with_detail(position.excerpt())
    }

    /// A `config-invalid` refusal that points at the value.
    pub(crate) fn invalid(&self, cause: impl fmt::Display, remedy: impl fmt::Display) -> Refusal {
        self.refuse(Code::ConfigInvalid, cause, remedy)
    }
}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.layer, self.file_and_line())
    }
}

/// A value with its origin.
#[derive(Debug, Clone)]
pub struct Sourced<T> {
    /// The value.
    pub value: T,
    /// Where it was set.
    pub origin: Origin,
}

impl<T> Sourced<T> {
    /// A value from a layer that has no file: a flag, or a profile.
    pub fn without_file(layer: Layer, value: T) -> Self {
        Self { value, origin: Origin { layer, position: None } }
    }
}
