//! Shows changes to the user. Every line is escaped.

use std::fmt;
use std::path::Path;

use records::{ByteSize, Refusal};
use trust_ledger::{DiffSide, unified_diff};

use crate::change_set::ChangeSet;
use crate::damage::count_files;
use crate::entry::{Change, Changes, Entry, Node};
use crate::git::{RefChange, ref_changes};
use crate::objects::Objects;
use crate::path::TreePath;
use crate::selection::PathFilter;

/// What has happened to a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChangeKind {
    /// It was not there before.
    Added,
    /// Its contents, its mode or its type have changed.
    Modified,
    /// It is gone.
    Deleted,
}

impl ChangeKind {
    fn of(change: &Change) -> Self {
        match (&change.before, &change.after) {
            (None, _) => Self::Added,
            (_, None) => Self::Deleted,
            _ => Self::Modified,
        }
    }
}

impl fmt::Display for ChangeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Added => "added",
            Self::Modified => "modified",
            Self::Deleted => "deleted",
        })
    }
}

/// Changes as the user thinks of them: to files, and to branches.
#[derive(Debug, Default)]
pub struct Summary {
    /// A directory that came or went is here only if nothing in it is.
    files: Changes,
    /// How git's refs have changed.
    pub refs: Vec<RefChange>,
    /// How many of git's own files have changed, and are not listed.
    pub git_files: usize,
}

impl Summary {
    /// Git's own files are listed only where `filter` names them.
    pub(crate) fn of(
        set: &ChangeSet,
        filter: &PathFilter,
        objects: &Objects,
    ) -> Result<Self, Refusal> {
        let mut summary = Self::default();
        for (path, change) in set.changes.iter().filter(|(path, _)| filter.selects(path)) {
            let is_implied = ChangeKind::of(change) != ChangeKind::Modified
                && path.descendants_in(&set.changes).next().is_some();
            if is_implied {
                continue;
            }
            if path.is_gits() && !filter.names_git_file(path) {
                summary.git_files += 1;
            } else {
                summary.files.insert(path.clone(), change.clone());
            }
        }
        summary.refs = ref_changes(&set.repositories, &set.git_before(), &set.git_after, objects)?;
        summary.refs.retain(|change| filter.selects(&TreePath::new(&change.repository)));
        Ok(summary)
    }

    /// Whether nothing at all has changed.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.refs.is_empty() && self.git_files == 0
    }

    /// Each path, from the project's root, and what has happened to it.
    pub fn files(&self) -> impl Iterator<Item = (&Path, ChangeKind)> {
        self.files.iter().map(|(path, change)| (path.as_path(), ChangeKind::of(change)))
    }

    /// A line for each path, which starts with the word that `verb` gives.
    pub(crate) fn file_lines(&self, verb: fn(ChangeKind) -> &'static str) -> Vec<String> {
        let line =
            |(path, change)| format!("{:<8} {}", verb(ChangeKind::of(change)), name(path, change));
        self.files.iter().map(line).collect()
    }

    /// A line for each ref, and one for the rest of git's files.
    pub fn git_lines(&self) -> Vec<String> {
        let mut lines: Vec<String> =
            self.refs.iter().map(|change| format!("git      {change}")).collect();
        if self.git_files > 0 {
            lines.push(format!("git      {} inside the repository", count_files(self.git_files)));
        }
        lines
    }
}

/// A path, with a slash after it if it is a directory.
fn name(path: &TreePath, change: &Change) -> String {
    let is_directory = change.entries().all(|entry| entry.is_directory() || entry.is_left_out());
    format!("{path}{}", if is_directory { "/" } else { "" })
}

/// Changes, with the contents that they are between.
#[derive(Debug)]
pub struct Diff {
    /// What has changed.
    pub summary: Summary,
    /// What else the user should know, as sentences.
    pub notes: Vec<String>,
    pub(crate) objects: Objects,
}

impl Diff {
    /// The lines of each file's unified diff. Contents are read one file at a time.
    pub fn patches(&self) -> impl Iterator<Item = Result<Vec<String>, Refusal>> {
        self.summary.files.iter().map(|(path, change)| patch(path, change, &self.objects))
    }

    /// A line for each file, with how many of its lines were added and removed.
    pub fn stat_lines(&self) -> Result<Vec<String>, Refusal> {
        let mut lines = Vec::new();
        for (path, change) in &self.summary.files {
            let mut line = format!("{:<8} {}", ChangeKind::of(change), name(path, change));
            let patch = patch(path, change, &self.objects)?;
            let hunks = patch.iter().skip_while(|line| !line.starts_with("@@"));
            let count = |sign| hunks.clone().filter(|line| line.starts_with(sign)).count();
            if count('@') > 0 {
                line += &format!("  +{} -{}", count('+'), count('-'));
            }
            lines.push(line);
        }
        Ok(lines)
    }
}

fn patch(path: &TreePath, change: &Change, objects: &Objects) -> Result<Vec<String>, Refusal> {
    let old = text_of(change.before.as_ref(), objects)?;
    let new = text_of(change.after.as_ref(), objects)?;
    let old_kind = describe(change.before.as_ref(), old.as_deref(), objects);
    let new_kind = describe(change.after.as_ref(), new.as_deref(), objects);
    let is_shown =
        old.is_some() == change.before.is_some() && new.is_some() == change.after.is_some();

    let name = name(path, change);
    if is_shown && old != new {
        let old = DiffSide { label: &old_kind, bytes: old.as_deref() };
        return Ok(unified_diff(&name, old, DiffSide { label: &new_kind, bytes: new.as_deref() }));
    }
    Ok(vec![format!("--- {name} ({old_kind})"), format!("+++ {name} ({new_kind})")])
}

/// A file's bytes or a link's target, if it can be shown.
fn text_of(entry: Option<&Entry>, objects: &Objects) -> Result<Option<Vec<u8>>, Refusal> {
    match entry.map(|entry| &entry.node) {
        Some(Node::Link { target }) => Ok(Some([target.as_slice(), b"\n"].concat())),
        _ => objects.read_text(entry),
    }
}

/// What one side of a change is, for a diff's header. A file with no `text` to show gets its size.
fn describe(entry: Option<&Entry>, text: Option<&[u8]>, objects: &Objects) -> String {
    let Some(entry) = entry else { return "absent".into() };
    match &entry.node {
        Node::Directory { mode } => format!("directory, mode {mode:o}"),
        Node::LeftOut(_) => "directory, not saved".into(),
        Node::File { contents: None, .. } => "file, not saved".into(),
        Node::File { mode, contents: Some(digest) } => match objects.size_of(*digest) {
            Some(size) if text.is_none() => format!("mode {mode:o}, {}", ByteSize(size)),
            _ => format!("mode {mode:o}"),
        },
        Node::Link { .. } => "link".into(),
        Node::Fifo { mode } => format!("FIFO, mode {mode:o}"),
        Node::Special => "socket or device".into(),
    }
}
