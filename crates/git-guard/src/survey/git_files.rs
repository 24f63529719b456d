//! The files of a git directory that can make git run something.

use std::path::{Path, PathBuf};

use rustix::fs::CWD;

use super::file_kind::{FileKind, LINK};
use super::walk::open_directory;

const GIT_FILES: &[(&str, FileKind)] = &[
    ("config", FileKind::GitConfig),
    ("config.worktree", FileKind::GitConfig),
    ("commondir", FileKind::CommonDir),
    ("rebase-merge/git-rebase-todo", FileKind::RebaseSteps),
    ("rebase-merge/strategy", FileKind::Strategy),
    ("sequencer/opts", FileKind::Strategy),
];

/// The files of the git directory `git` that can make git run something.
pub(super) fn files_in(git: &Path) -> rustix::io::Result<Vec<(PathBuf, FileKind)>> {
    let mut files: Vec<_> = GIT_FILES.iter().map(|(name, kind)| (git.join(name), *kind)).collect();
    for name in ["hooks", "remotes", "branches", "rebase-merge", "sequencer"] {
        if git.join(name).is_symlink() {
            files.push((git.join(name), LINK));
        }
    }
    // `remotes` and `branches` are old ways to name a remote.
    for name in ["hooks", "remotes", "branches"] {
        let directory = git.join(name);
        if open_directory(CWD, &directory)?.is_some() {
            files.extend(live_hooks_in(&directory).map(|hook| (hook, FileKind::Hook)));
        }
    }
    files.retain(|(path, _)| path.symlink_metadata().is_ok_and(|meta| !meta.is_dir()));
    Ok(files)
}

/// The files beneath a directory of hooks, less git's samples. A hook often runs all that is in a
/// directory beside it, such as `pre-commit.d`.
pub(crate) fn live_hooks_in(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let mut pending = git_repo::children(directory);
    pending.retain(|path| path.extension().is_none_or(|extension| extension != "sample"));
    std::iter::from_fn(move || {
        loop {
            let path = pending.pop()?;
            // The walk comes here too, and reports a directory that cannot be opened.
            let Ok(Some(_)) = open_directory(CWD, &path) else { return Some(path) };
            pending.extend(git_repo::children(&path));
        }
    })
}
