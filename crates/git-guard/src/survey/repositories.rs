//! Finds the repositories beneath a grant. It follows no link.
//!
//! There are two searches, because the grants differ. A write grant is searched in full, since a
//! repository that is missed would go unguarded. A read grant may be as large as a whole disk and
//! must not be touched, so its search is bounded and changes no permissions.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git_repo::{GitDirs, PACKAGE_DIRECTORIES};
use rustix::fs::{CWD, FileType};
use store::walk;

use super::walk::{Listing, open_directory};
use crate::tools::is_named;

/// How far beneath a read grant to look for repositories, and in how many directories.
const MAX_READ_GRANT_DEPTH: usize = 4;
const MAX_READ_GRANT_DIRECTORIES: usize = 2000;

/// Where one repository is.
#[derive(Debug, Clone)]
pub(crate) struct RepositoryPaths {
    /// Its git directory.
    pub(crate) common: PathBuf,
    pub(crate) work_tree: PathBuf,
}

impl RepositoryPaths {
    pub(crate) fn of(repository: &git_repo::Repository) -> Self {
        Self { common: repository.common.clone(), work_tree: repository.work_tree.clone() }
    }
}

/// Which repositories are wanted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nesting {
    /// Only those that are in no other, so that no work tree is walked.
    Outermost,
    All,
}

/// Searches a write grant. Returns the root of each work tree that has a `.git` directory, and each
/// bare repository, the nearest first. It stays out of `skipped`, and of installed packages.
pub(crate) fn repositories_in(root: &Path, nesting: Nesting, skipped: &[&Path]) -> Vec<PathBuf> {
    let outputs = walk(vec![root.to_owned()], |directory, found: &mut Vec<PathBuf>, pending| {
        // The survey comes here too, and reports a directory that cannot be listed.
        let Ok(Some(opened)) = open_directory(CWD, &directory) else { return };
        let Ok(listing) = Listing::of(&opened) else { return };
        let is_bare = may_be_git_directory(&listing) && git_repo::is_git_directory(&directory);
        let is_work_tree = listing.iter().any(|(name, _)| is_named(name, ".git"));
        if is_bare || (is_work_tree && git_repo::is_git_directory(&directory.join(".git"))) {
            found.push(directory.clone());
        }
        if nesting == Nesting::Outermost && (is_bare || is_work_tree) {
            return;
        }
        for (name, kind) in listing.iter() {
            let is_skipped = is_named(name, ".git")
                || PACKAGE_DIRECTORIES.iter().any(|known| is_named(name, known));
            if kind != FileType::Directory || is_skipped {
                continue;
            }
            let path = directory.join(OsStr::from_bytes(name));
            if !skipped.contains(&&*path) {
                pending.push(path);
            }
        }
    });
    let mut found: Vec<PathBuf> = outputs.into_iter().flatten().collect();
    found.sort_by_cached_key(|path| (path.components().count(), path.clone()));
    found
}

/// Every git directory beneath `root`, in installed packages too, less those in another one.
pub(crate) fn git_directories_in(root: &Path) -> Vec<PathBuf> {
    let outputs = walk(vec![root.to_owned()], |directory, found: &mut Vec<PathBuf>, pending| {
        // What cannot be listed here cannot be copied either.
        let Ok(Some(opened)) = open_directory(CWD, &directory) else { return };
        let Ok(listing) = Listing::of(&opened) else { return };
        if is_dot_git(&directory)
            || (may_be_git_directory(&listing) && git_repo::is_git_directory(&directory))
        {
            return found.push(directory);
        }
        for (name, _) in listing.iter().filter(|(_, kind)| *kind == FileType::Directory) {
            pending.push(directory.join(OsStr::from_bytes(name)));
        }
    });
    outputs.into_iter().flatten().collect()
}

/// Searches a read grant. It does not look inside a repository.
pub(crate) fn repositories_in_read_grant(grant: &Path) -> Vec<RepositoryPaths> {
    let mut pending = VecDeque::from([(grant.to_owned(), 0)]);
    let mut found = Vec::new();
    for _ in 0..MAX_READ_GRANT_DIRECTORIES {
        let Some((directory, depth)) = pending.pop_front() else { break };
        if let Some(dirs) = GitDirs::of(&directory) {
            found.push(RepositoryPaths { common: dirs.common, work_tree: directory.clone() });
            // A repository of dotfiles may be the root of a grant that holds many others.
            if depth > 0 {
                continue;
            }
        } else if git_repo::is_git_directory(&directory) {
            found.push(RepositoryPaths { common: directory.clone(), work_tree: directory });
            continue;
        }
        if depth == MAX_READ_GRANT_DEPTH {
            continue;
        }
        // What cannot be listed here cannot be listed in the sandbox either.
        let Ok(entries) = directory.read_dir() else { continue };
        for entry in entries.flatten() {
            let is_skipped = [".git", "node_modules"].iter().any(|name| entry.file_name() == *name);
            if !is_skipped && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push_back((entry.path(), depth + 1));
            }
        }
    }
    found
}

/// Whether git may take a directory with these entries for a repository. It needs no further I/O,
/// and errs towards yes: `git_repo::is_git_directory` is the exact test.
pub(super) fn may_be_git_directory(listing: &Listing) -> bool {
    let has = |wanted| listing.iter().any(|(name, _)| is_named(name, wanted));
    has("head") && (has("objects") || has("commondir"))
}

/// Whether the last name in `path` is `.git`, in any case.
pub(crate) fn is_dot_git(path: &Path) -> bool {
    path.file_name().is_some_and(|name| is_named(name.as_bytes(), ".git"))
}
