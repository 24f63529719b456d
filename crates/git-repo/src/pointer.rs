//! The one-line files that lead from a work tree to its repository, and back.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use store::real_path;

use crate::Config;
use crate::files::read_at_most;

const MAX_POINTER_SIZE: usize = 8192;

/// The real paths of a work tree's git directories.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GitDirs {
    /// Has the work tree's own `HEAD` and index.
    pub own: PathBuf,
    /// Has the objects, refs, hooks and config. Linked worktrees share it.
    pub common: PathBuf,
}

impl GitDirs {
    /// The directories that git would use in `work_tree`. They are not verified: an agent may have
    /// written the pointers that lead to them.
    pub fn of(work_tree: &Path) -> Option<Self> {
        let dot_git = work_tree.join(".git");
        let own = if dot_git.is_dir() { real_path(&dot_git) } else { follow_gitfile(&dot_git)? };
        let common = follow_path_file(&own.join("commondir")).unwrap_or_else(|| own.clone());
        Some(Self { own, common })
    }

    /// The git directory `git` by itself, as for a bare repository or a main checkout.
    pub fn without_work_tree(git: &Path) -> Self {
        Self { own: git.to_owned(), common: git.to_owned() }
    }

    /// The repository's config and the work tree's own, in the order that git reads them.
    pub fn configs(&self) -> [PathBuf; 2] {
        [self.common.join("config"), self.own.join("config.worktree")]
    }
}

/// Whether `path` has what git needs of a repository.
pub fn is_git_directory(path: &Path) -> bool {
    path.join("HEAD").symlink_metadata().is_ok() && path.join("objects").is_dir()
}

/// The nearest directory above `path` that has a `.git`.
pub fn work_tree_above(path: &Path) -> Option<&Path> {
    path.ancestors().skip(1).find(|root| root.join(".git").symlink_metadata().is_ok())
}

/// The real path that a `.git` file names.
pub fn follow_gitfile(file: &Path) -> Option<PathBuf> {
    Some(real_path(&file.parent()?.join(read_gitfile(file)?)))
}

/// The real path that a `.git` file in `directory` would name, with these contents.
pub fn gitfile_target(directory: &Path, contents: &[u8]) -> Option<PathBuf> {
    Some(real_path(&directory.join(path_in_gitfile(contents)?)))
}

/// The real path that a `commondir` or `gitdir` file names.
pub fn follow_path_file(file: &Path) -> Option<PathBuf> {
    Some(real_path(&file.parent()?.join(read_path_file(file)?)))
}

/// The path in a `.git` file, as it is written. It may be relative to that file's directory.
pub fn read_gitfile(file: &Path) -> Option<PathBuf> {
    path_in_gitfile(&read_at_most(file, MAX_POINTER_SIZE)?)
}

/// The path in a `commondir` or `gitdir` file, as it is written. It may be relative to that file's
/// directory.
pub fn read_path_file(file: &Path) -> Option<PathBuf> {
    Some(path_in_line(&read_at_most(file, MAX_POINTER_SIZE)?))
}

fn path_in_gitfile(contents: &[u8]) -> Option<PathBuf> {
    Some(path_in_line(contents.strip_prefix(b"gitdir: ")?))
}

fn path_in_line(mut line: &[u8]) -> PathBuf {
    while let [rest @ .., b'\n' | b'\r'] = line {
        line = rest;
    }
    OsStr::from_bytes(line).into()
}

/// The repository of the linked worktree or submodule at `root`, if it lies elsewhere and names
/// `root` in return.
///
/// An agent can write any pointer it likes in its own project. It cannot make another repository
/// point back.
pub fn repository_outside(root: &Path) -> Option<PathBuf> {
    let common = match registered_repository(root) {
        Some(common) => common,
        None => submodule_repository(root)?,
    };
    if common.starts_with(root) || !is_git_directory(&common) {
        return None;
    }
    Some(common)
}

/// The same file in the main checkout, if `path` is in a worktree that the repository has
/// registered.
pub fn in_main_checkout(path: &Path) -> Option<PathBuf> {
    let root = work_tree_above(path)?;
    let common = registered_repository(root)?;
    let main_checkout = common.parent()?;
    // Within the main checkout, its own agent could have written both halves.
    if !common.ends_with(".git") || root.starts_with(main_checkout) {
        return None;
    }
    Some(main_checkout.join(path.strip_prefix(root).ok()?))
}

/// The repository that lists `root` as one of its linked worktrees.
fn registered_repository(root: &Path) -> Option<PathBuf> {
    let pointer = root.join(".git");
    let record = follow_gitfile(&pointer)?;
    let worktrees = record.parent()?;
    let common = worktrees.parent()?;
    let is_registered = worktrees.ends_with("worktrees")
        && follow_path_file(&record.join("gitdir"))? == pointer
        && follow_path_file(&record.join("commondir"))? == common;
    if is_registered { Some(common.to_owned()) } else { None }
}

/// The repository whose `core.worktree` is `root`.
fn submodule_repository(root: &Path) -> Option<PathBuf> {
    let git = follow_gitfile(&root.join(".git"))?;
    if configured_work_tree(&git)? == root { Some(git) } else { None }
}

/// The real path that a repository's `core.worktree` names.
pub(crate) fn configured_work_tree(git: &Path) -> Option<PathBuf> {
    // A sparse checkout moves the setting to the second of these.
    for name in ["config", "config.worktree"] {
        if let Some(path) = Config::read(&git.join(name))?.last("core", None, "worktree") {
            return Some(real_path(&git.join(path)));
        }
    }
    None
}
