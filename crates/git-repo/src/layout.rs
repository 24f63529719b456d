//! Finds the parts of a repository: its linked worktrees and its submodules.

use std::path::{Path, PathBuf};

use store::real_path;

use crate::pointer::configured_work_tree;
use crate::{Config, GitDirs, children, follow_gitfile, follow_path_file, is_git_directory};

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
    linked.chain(main_work_tree(common).map(Path::to_owned)).collect()
}

/// The work tree that the git directory `common` is the `.git` of. A bare repository has none.
pub fn main_work_tree(common: &Path) -> Option<&Path> {
    if common.ends_with(".git") { common.parent() } else { None }
}

/// The places that count as the main checkout of the repository at `common`: the directory that
/// holds it, or its `core.worktree`. A bare one has no main checkout, so all its worktrees count.
pub fn main_checkouts(common: &Path) -> Vec<PathBuf> {
    let mut checkouts = Vec::new();
    // People also keep a bare repository in `.bare`, beside a `.git` file that names it.
    if let Some(parent) = common.parent()
        && (common.ends_with(".git") || GitDirs::of(parent).is_some_and(|dirs| dirs.own == common))
    {
        checkouts.push(parent.to_owned());
    }
    // A sparse checkout moves these settings to the second file.
    for path in GitDirs::without_work_tree(common).configs() {
        let Some(config) = Config::read(&path) else { continue };
        if let Some(work_tree) = config.last("core", None, "worktree") {
            checkouts.push(real_path(&common.join(work_tree)));
        }
        if config.last("core", None, "bare") == Some("true") {
            checkouts.extend(work_trees_of(common));
        }
    }
    checkouts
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
