//! Finds the part of a repository that belongs to its other worktrees.
//!
//! Worktrees share one git directory, and people work in several at once. A session cannot reach
//! another worktree's files, and git does not let it move the branch that is checked out there. So a
//! change to that worktree's `HEAD`, index or branch is taken for its own user's.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use records::Refusal;

use crate::entry::Files;
use crate::git::{PACKED_REFS, Refs, read_small_file};
use crate::objects::Objects;
use crate::path::TreePath;

/// What lies at the top of a git directory and is shared. The rest there is the main worktree's.
const SHARED: [&str; 13] = [
    "branches",
    "config",
    "description",
    "hooks",
    "info",
    "lfs",
    "logs",
    "objects",
    PACKED_REFS,
    "refs",
    "reftable",
    "shallow",
    "worktrees",
];

/// The worktrees of one repository that lie outside the project.
#[derive(Debug, Default)]
pub(super) struct OtherWorktrees {
    /// The directory of each linked one, in the repository's `worktrees`.
    records: Vec<TreePath>,
    /// The git directory, if the main worktree is one of them.
    main: Option<TreePath>,
    /// The full names of the branches that they had checked out.
    pub(super) branches: BTreeSet<String>,
}

impl OtherWorktrees {
    /// `git` is the repository, which held `before` and `after`. `root` is the project's real path.
    pub(super) fn find(
        git: &TreePath,
        root: &Path,
        [before, after]: [&Files; 2],
        objects: &Objects,
    ) -> Result<Self, Refusal> {
        let mut others = Self::default();
        let worktrees = git.join("worktrees");
        let mut has_project = false;
        for (pointer, entry) in
            worktrees.descendants_in(before).chain(worktrees.descendants_in(after))
        {
            let Some(record) = pointer.parent() else { continue };
            if pointer.name() != b"gitdir" || record.parent().as_ref() != Some(&worktrees) {
                continue;
            }
            let text = read_small_file(Some(entry), objects)?;
            let dot_git =
                root.join(record.as_path()).join(OsStr::from_bytes(text.trim_ascii_end()));
            let dot_git = store::real_path(&dot_git);
            if dot_git.starts_with(root) {
                has_project = true;
            } else if dot_git.is_file() && after.contains_key(&record.join("HEAD")) {
                others.records.push(record);
            }
        }
        if has_project && git.is_outside_project() && after.contains_key(&git.join("HEAD")) {
            others.main = Some(git.clone());
        }

        for directory in others.records.iter().chain(&others.main) {
            for files in [before, after] {
                let refs = Refs::read(directory, files, objects)?;
                others.branches.extend(refs.branch().map(String::from));
            }
        }
        Ok(others)
    }

    /// Whether `path`, in the repository `git`, is one of those worktrees' own files.
    pub(super) fn own(&self, git: &TreePath, path: &TreePath) -> bool {
        if self.records.iter().any(|record| path.starts_with(record)) {
            return true;
        }
        let Some(Ok(name)) = path.below(git).map(str::from_utf8) else { return false };
        let first = name.split('/').next().unwrap_or_default();
        let is_mains = name == "logs/HEAD" || !(SHARED.contains(&first) || first == "modules");
        let is_branch_log =
            name.strip_prefix("logs/").is_some_and(|name| self.branches.contains(name));
        is_branch_log || (self.main.is_some() && is_mains)
    }
}
