//! What the user is told about stray work.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use records::{Refusal, escape_bytes, shell_quote};

use super::area::{Area, AreaKind};
use super::masking::Masking;
use super::storage::KEPT_DAYS;
use super::worktrees::Worktree;

/// How many pieces get a line of their own, and how many problems do.
const MAX_PIECES: usize = 6;
const MAX_PROBLEMS: usize = 3;

/// A file or directory of work.
#[derive(Debug)]
pub(super) struct Piece {
    /// What the agent called it.
    spelling: PathBuf,
    on_host: PathBuf,
    kind: AreaKind,
    worktree: Option<Worktree>,
}

impl Piece {
    /// The piece at `path` from the top of `area`.
    pub(super) fn new(area: &Area, path: &Path, worktrees: &[Worktree]) -> Self {
        let is_here =
            |it: &&Worktree| area.relative(&it.path) == Some(path) && it.place_in(area).is_some();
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
pub(super) struct Notice {
    pieces: Vec<Piece>,
    includes_earlier_sessions: bool,
    masking: Masking,
    problems: Vec<Refusal>,
}

impl Notice {
    pub(super) fn add(&mut self, piece: Piece) {
        self.pieces.push(piece);
    }

    pub(super) fn add_masking(&mut self, masking: Masking) {
        self.masking.masked.extend(masking.masked);
        self.masking.unchecked.extend(masking.unchecked);
    }

    pub(super) fn add_problem(&mut self, problem: Refusal) {
        self.problems.push(problem);
    }

    pub(super) fn include_earlier_sessions(&mut self) {
        self.includes_earlier_sessions = true;
    }

    /// The warnings to show, escaped. After a clean run of the project at `root` there is none.
    pub(super) fn warnings(mut self, root: &Path) -> Vec<String> {
        let mut warnings = Vec::new();
        // Worktrees first, because they need a command. Then the home, which is shortest to spell.
        self.pieces.sort_by_key(|it| (it.worktree.is_none(), it.kind != AreaKind::Home));
        if !self.pieces.is_empty() {
            warnings.push(self.describe_pieces(root));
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

    fn describe_pieces(&self, root: &Path) -> String {
        let who = if self.includes_earlier_sessions {
            "this session, or an earlier one that was cut short,"
        } else {
            "this session"
        };
        let mut lines = vec![format!("{who} left work outside the project:")];
        let mut destinations = BTreeSet::new();
        for piece in self.pieces.iter().take(MAX_PIECES) {
            lines.push(format!("  {} is at {}", show(&piece.spelling), show(&piece.on_host)));
            if let Some(worktree) = &piece.worktree {
                let is_free =
                    |it: &Path| it.symlink_metadata().is_err() && !destinations.contains(it);
                let destination = worktree.destination(root, is_free);
                lines.push(format!("    {}", describe_worktree(worktree, &piece.on_host)));
                lines.push(format!("    {}", repair_command(root, &piece.on_host, &destination)));
                destinations.insert(destination);
            }
        }
        for kind in [AreaKind::Home, AreaKind::Temporary] {
            let others = self.pieces.iter().skip(MAX_PIECES).filter(|it| it.kind == kind);
            let others: Vec<_> = others.map(|it| it.on_host.clone()).collect();
            if let Some(place) = common_ancestor(&others) {
                lines.push(format!("  and {} more, at {}", others.len(), show(&place)));
            }
        }
        if self.pieces.iter().any(|it| it.kind == AreaKind::Temporary) {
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

fn repair_command(root: &Path, from: &Path, to: &Path) -> String {
    let [root, from, to] =
        [root, from, to].map(|path| escape_bytes(&shell_quote(path.as_os_str().as_bytes())));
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
