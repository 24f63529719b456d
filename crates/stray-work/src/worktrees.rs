//! The project's linked worktrees, by git's records of them. An agent can write those, so a record
//! counts only for a directory that points back to it, and never chooses a place on the host.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use crate::area::Area;
use crate::tree::{Directory, MAX_DEPTH};

const MAX_WORKTREES: usize = 1024;
/// How much of a worktree's own name goes into the name that is suggested for it.
const MAX_NAME_LENGTH: usize = 64;

/// A linked worktree, as git has it on record.
#[derive(Debug, Clone)]
pub(crate) struct Worktree {
    /// Its directory in `.git/worktrees`.
    record: PathBuf,
    /// Where the git that added it saw it.
    pub(crate) path: PathBuf,
}

/// The linked worktrees of the repository at `root`.
pub(crate) fn registered(root: &Path) -> io::Result<Vec<Worktree>> {
    let git = git_repo::repository_outside(root).unwrap_or_else(|| root.join(".git"));
    let records = git.join("worktrees");
    if git.is_symlink() || records.is_symlink() || !records.is_dir() {
        return Ok(Vec::new());
    }
    let mut worktrees = Vec::new();
    for name in Directory::open(&records)?.names(MAX_WORKTREES)? {
        let record = records.join(name);
        if let Some(pointer) = git_repo::read_path_file(&record.join("gitdir"))
            && let Some(path) = without_dots(&record.join(pointer)).parent()
        {
            worktrees.push(Worktree { path: path.to_owned(), record });
        }
    }
    Ok(worktrees)
}

impl Worktree {
    /// The worktree's path from the top of `area`, if it is there and points back to its record.
    pub(crate) fn path_in(&self, area: &Area) -> Option<PathBuf> {
        let in_area = area.relative(&self.path)?;
        if !(1..=MAX_DEPTH).contains(&in_area.components().count()) {
            return None;
        }
        let pointer = git_repo::read_gitfile(&area.on_host.join(in_area).join(".git"))?;
        let record = without_dots(&self.path.join(pointer));
        let points_back = record == self.record || self.record_was_at(&record, area);
        if points_back { Some(in_area.to_owned()) } else { None }
    }

    /// Whether `path` names this worktree's record as it was before the project was renamed.
    fn record_was_at(&self, path: &Path, area: &Area) -> bool {
        let in_repository =
            Path::new("worktrees").join(self.record.file_name().unwrap_or_default());
        // A record that is still there belongs to another repository.
        let is_in_area =
            area.relative(path).is_some_and(|in_area| area.on_host.join(in_area).exists());
        path.ends_with(in_repository) && !is_in_area && !path.exists()
    }

    /// A path beside the project at `root` for which `is_free` holds.
    ///
    /// Its name starts with the project's. The agent chose the worktree's own path, and moving its
    /// files to `~/bin`, say, would have the host run them.
    pub(crate) fn destination(&self, root: &Path, is_free: impl Fn(&Path) -> bool) -> PathBuf {
        let mut prefix = root.file_name().unwrap_or_default().to_owned();
        prefix.push("-");
        let own_name = self.path.file_name().unwrap_or_default().as_bytes();
        let own_name = own_name.strip_prefix(prefix.as_bytes()).unwrap_or(own_name);
        let mut name = prefix;
        name.push(plain_name(own_name));

        let mut destination = root.with_file_name(&name);
        let mut number = 1;
        while !is_free(&destination) {
            number += 1;
            let mut numbered = name.clone();
            numbered.push(format!("-{number}"));
            destination.set_file_name(numbered);
        }
        destination
    }
}

/// The start of `name`, with `-` for each byte that would need quoting.
fn plain_name(name: &[u8]) -> OsString {
    let mut plain = String::new();
    for &byte in name.iter().take(MAX_NAME_LENGTH) {
        let is_plain = byte.is_ascii_alphanumeric() || b"._".contains(&byte);
        plain.push(if is_plain { char::from(byte) } else { '-' });
    }
    plain.into()
}

/// Resolves `..` by the spelling alone, because the host does not have the sandbox's directories.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(component);
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_destination_is_beside_the_project_and_named_after_it() {
        for (path, expected) in [
            ("/home/me/app-fix", "/home/me/app-fix"),
            ("/home/me/bin", "/home/me/app-bin"),
            ("/home/me/.config/autostart", "/home/me/app-autostart"),
            ("/tmp/it's\n", "/home/me/app-it-s-"),
            ("/tmp/taken", "/home/me/app-taken-2"),
        ] {
            let worktree = Worktree { record: PathBuf::new(), path: path.into() };
            let is_free = |path: &Path| !path.ends_with("app-taken");
            assert_eq!(
                worktree.destination(Path::new("/home/me/app"), is_free),
                Path::new(expected)
            );
        }
    }
}
