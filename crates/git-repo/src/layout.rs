//! Finds the parts of a repository: its linked worktrees and its submodules.

use std::path::{Path, PathBuf};

use store::real_path;

use crate::pointer::configured_work_tree;
use crate::{Config, children, follow_gitfile, follow_path_file, is_git_directory};

/// More than any real nesting of submodules.
const MAX_DEPTH: usize = 10;
/// A submodule's name may have slashes, and each is a directory beneath `modules`.
const MAX_NAME_PARTS: usize = 40;

/// One store of objects and refs. Every path is real.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Repository {
    /// The directory with the objects, refs, hooks and config.
    pub common: PathBuf,
    /// The work tree through which it was found. With none, this is `common`.
    pub work_tree: PathBuf,
    /// The worktrees that `git worktree add` made.
    pub linked: Vec<LinkedWorktree>,
}

/// A worktree that `git worktree add` made.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LinkedWorktree {
    /// Its directory in the repository's `worktrees`.
    pub record: PathBuf,
    /// Where it is checked out, if that place still names the record in return.
    pub work_tree: Option<PathBuf>,
}

impl Repository {
    /// The repository at `common`, and then each of its submodules, at any depth.
    pub fn with_submodules(common: &Path, work_tree: &Path) -> Vec<Self> {
        let mut found = Vec::new();
        Self::collect(common, work_tree, 0, &mut found);
        found
    }

    fn collect(common: &Path, work_tree: &Path, depth: usize, found: &mut Vec<Self>) {
        if depth > MAX_DEPTH || found.iter().any(|known| known.common == common) {
            return;
        }
        let linked = linked_worktrees(common);
        let mut holders = vec![common.join("modules")];
        holders.extend(linked.iter().map(|worktree| worktree.record.join("modules")));
        found.push(Self { common: common.into(), work_tree: work_tree.into(), linked });

        for git in holders.into_iter().flat_map(git_directories_in) {
            let its_tree = configured_work_tree(&git).unwrap_or_else(|| git.clone());
            Self::collect(&git, &its_tree, depth + 1, found);
        }
        // An older kind of submodule keeps its repository in its own work tree.
        let modules = Config::read(&work_tree.join(".gitmodules")).unwrap_or_default();
        for (key, path) in modules.entries() {
            if key.section != "submodule" || key.name != "path" {
                continue;
            }
            let its_tree = real_path(&work_tree.join(path));
            let git = its_tree.join(".git");
            let is_directory = git.symlink_metadata().is_ok_and(|meta| meta.is_dir());
            if its_tree.starts_with(work_tree) && is_directory {
                Self::collect(&git, &its_tree, depth + 1, found);
            }
        }
    }
}

/// Every place where the repository at `common` is checked out.
pub fn work_trees_of(common: &Path) -> Vec<PathBuf> {
    let linked = linked_worktrees(common).into_iter().filter_map(|worktree| worktree.work_tree);
    let main = common.parent().filter(|_| common.ends_with(".git"));
    linked.chain(main.map(Path::to_owned)).collect()
}

fn linked_worktrees(common: &Path) -> Vec<LinkedWorktree> {
    let mut linked = Vec::new();
    for record in children(&common.join("worktrees")) {
        if !record.is_symlink() {
            linked.push(LinkedWorktree { work_tree: work_tree_of(&record), record });
        }
    }
    linked
}

fn work_tree_of(record: &Path) -> Option<PathBuf> {
    let pointer = follow_path_file(&record.join("gitdir"))?;
    if !pointer.ends_with(".git") || follow_gitfile(&pointer)? != record {
        return None;
    }
    pointer.parent().map(Path::to_owned)
}

fn git_directories_in(modules: PathBuf) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut pending = vec![(modules, 0)];
    while let Some((directory, depth)) = pending.pop() {
        if directory.is_symlink() || depth > MAX_NAME_PARTS {
            continue;
        }
        if is_git_directory(&directory) {
            found.push(directory);
        } else {
            pending.extend(children(&directory).into_iter().map(|child| (child, depth + 1)));
        }
    }
    found
}
