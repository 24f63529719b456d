//! Finds the project root.

use std::path::Path;

use records::Refusal;

use super::{LOCAL_FILE, REPO_FILE};

/// The nearest directory upward with a project file, else the git top level, else `directory`.
/// `counts` says which project files count.
pub(super) fn find<'a>(
    directory: &'a Path,
    home: &Path,
    exists: impl Fn(&Path) -> bool,
    counts: impl Fn(&Path) -> Result<bool, Refusal>,
) -> Result<&'a Path, Refusal> {
    for candidate in candidates(directory) {
        if counts(&candidate.join(REPO_FILE))? || counts(&candidate.join(LOCAL_FILE))? {
            return Ok(candidate);
        }
    }
    Ok(repositories(directory, home, &exists).next().unwrap_or(directory))
}

/// The top of each repository that holds `directory`, the nearest first. One at or above the home
/// directory holds dotfiles, and does not count.
pub fn repositories<'a>(
    directory: &'a Path,
    home: &Path,
    exists: impl Fn(&Path) -> bool,
) -> impl Iterator<Item = &'a Path> {
    let below_home = candidates(directory).take_while(move |top| !home.starts_with(top));
    below_home.filter(move |top| exists(&top.join(".git")))
}

fn candidates(directory: &Path) -> impl Iterator<Item = &Path> {
    directory.ancestors().filter(|candidate| candidate.parent().is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn root(files: &[&str], recorded: &[&str]) -> &'static Path {
        let among = |list: &[&str], path: &Path| list.iter().any(|item| Path::new(item) == path);
        let (directory, home) = (Path::new("/home/u/a/b/c"), Path::new("/home/u"));
        find(
            directory,
            home,
            |path| among(files, path),
            |path| Ok(among(files, path) || among(recorded, path)),
        )
        .unwrap()
    }

    #[test]
    fn a_project_file_outranks_git_and_git_the_working_directory() {
        assert_eq!(root(&["/home/u/a/b/.git", "/home/u/a/airlock.local.toml"], &[]), "/home/u/a");
        assert_eq!(root(&["/home/u/a/b/.git"], &["/home/u/a/airlock.toml"]), "/home/u/a");
        assert_eq!(root(&["/home/u/a/b/.git", "/home/u/a/.git"], &[]), "/home/u/a/b");
        assert_eq!(root(&["/home/u/.git", "/airlock.toml"], &[]), "/home/u/a/b/c");
    }
}
