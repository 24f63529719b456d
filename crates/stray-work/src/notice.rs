//! What the user is told about stray work.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use records::{Refusal, escape_bytes, shell_quote};

use crate::area::{Area, AreaKind};
use crate::masking::Masking;
use crate::storage::KEPT_DAYS;
use crate::worktrees::Worktree;

/// How many items of work get a line of their own, and how many problems do.
const MAX_ITEMS: usize = 6;
const MAX_PROBLEMS: usize = 3;

/// A file or directory of work.
#[derive(Debug)]
pub(crate) struct WorkItem {
    /// What the agent called it.
    spelling: PathBuf,
    /// Where the user can find it.
    on_host: PathBuf,
    kind: AreaKind,
    /// Git's record of it, if it is one of the project's linked worktrees.
    worktree: Option<Worktree>,
}

impl WorkItem {
    /// The item at `path` from the top of `area`.
    pub(crate) fn new(area: &Area, path: &Path, worktrees: &[Worktree]) -> Self {
        let is_here = |worktree: &&Worktree| {
            area.relative(&worktree.path) == Some(path) && worktree.path_in(area).is_some()
        };
        Self {
            spelling: area.spelling.join(path),
            on_host: area.on_host.join(path),
            kind: area.kind,
            worktree: worktrees.iter().find(is_here).cloned(),
        }
    }
}

/// All that one session has to say when it ends.
#[derive(Debug, Default)]
pub(crate) struct Notice {
    items: Vec<WorkItem>,
    includes_earlier_sessions: bool,
    masking: Masking,
    problems: Vec<Refusal>,
}

impl Notice {
    pub(crate) fn add(&mut self, item: WorkItem) {
        self.items.push(item);
    }

    pub(crate) fn add_masking(&mut self, masking: Masking) {
        self.masking.masked.extend(masking.masked);
        self.masking.unchecked.extend(masking.unchecked);
    }

    pub(crate) fn add_problem(&mut self, problem: Refusal) {
        self.problems.push(problem);
    }

    pub(crate) fn include_earlier_sessions(&mut self) {
        self.includes_earlier_sessions = true;
    }

    /// The warnings to show, escaped. After a clean run of the project at `root` there is none.
    pub(crate) fn warnings(mut self, root: &Path) -> Vec<String> {
        let mut warnings = Vec::new();
        // Worktrees first, because they need a command. Then the home, which is shortest to spell.
        self.items.sort_by_key(|item| (item.worktree.is_none(), item.kind != AreaKind::Home));
        if !self.items.is_empty() {
            warnings.push(self.describe_items(root));
        }
        if let Some(place) = common_ancestor(&self.masking.masked) {
            warnings.push(format!("a secret was replaced with a marker in {}", show(&place)));
        }
        if let Some(place) = common_ancestor(&self.masking.unchecked) {
            warnings.push(format!("not all of {} could be checked for secrets", show(&place)));
        }
        for problem in self.problems.iter().take(MAX_PROBLEMS) {
            warnings.push(format!("work outside the project may have been missed.\n{problem}"));
        }
        if self.problems.len() > MAX_PROBLEMS {
            warnings.push(format!("there were {} more errors", self.problems.len() - MAX_PROBLEMS));
        }
        warnings
    }

    fn describe_items(&self, root: &Path) -> String {
        let subject = if self.includes_earlier_sessions {
            "this session, or an earlier one that was cut short,"
        } else {
            "this session"
        };
        let mut lines = vec![format!("{subject} left work outside the project:")];
        let mut destinations = BTreeSet::new();
        for item in self.items.iter().take(MAX_ITEMS) {
            lines.push(format!("  {} is at {}", show(&item.spelling), show(&item.on_host)));
            if let Some(worktree) = &item.worktree {
                let is_free =
                    |path: &Path| path.symlink_metadata().is_err() && !destinations.contains(path);
                let destination = worktree.destination(root, is_free);
                lines.push(format!("    {}", describe_worktree(worktree, &item.on_host)));
                lines.push(format!("    {}", repair_command(root, &item.on_host, &destination)));
                destinations.insert(destination);
            }
        }
        for kind in [AreaKind::Home, AreaKind::Temporary] {
            let others = self.items.iter().skip(MAX_ITEMS).filter(|item| item.kind == kind);
            let others: Vec<_> = others.map(|item| item.on_host.clone()).collect();
            if let Some(place) = common_ancestor(&others) {
                lines.push(format!("  and {} more, at {}", others.len(), show(&place)));
            }
        }
        if self.items.iter().any(|item| item.kind == AreaKind::Temporary) {
            lines.push(format!(
                "  What was in a temporary directory is kept for {KEPT_DAYS} days. Move what you need."
            ));
        }
        lines.join("\n")
    }
}

fn describe_worktree(worktree: &Worktree, on_host: &Path) -> String {
    let trouble = if worktree.path == on_host {
        "that later sessions can write".to_owned()
    } else {
        format!("whose record names {}, where the host does not have it", show(&worktree.path))
    };
    format!("It is a git worktree {trouble}. Move it, with any uncommitted work:")
}

/// The shell command that moves a worktree, and tells the repository at `root` where it is now.
fn repair_command(root: &Path, from: &Path, to: &Path) -> String {
    let quote = |path: &Path| escape_bytes(&shell_quote(path.as_os_str().as_bytes()));
    let root = quote(root);
    let from = quote(from);
    let to = quote(to);
    format!("mv {from} {to} && git -C {root} worktree repair {to}")
}

/// The longest path that each of `paths` starts with.
fn common_ancestor(paths: &[PathBuf]) -> Option<PathBuf> {
    let mut ancestors = paths.first()?.ancestors();
    ancestors.find(|above| paths.iter().all(|path| path.starts_with(above))).map(Path::to_owned)
}

fn show(path: &Path) -> String {
    escape_bytes(path.as_os_str().as_bytes())
}
