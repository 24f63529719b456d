//! Finds the project root, and the config files that belong to it.

use std::path::{Path, PathBuf};

use config_layers::Layer;
use host_context::HostContext;
use records::{Code, Refusal};
use store::real_path;
use trust_ledger::Ledger;

/// The layer that is checked in, and shared with the team.
pub(crate) const REPO_FILE: &str = "airlock.toml";
/// The layer that holds one user's own settings for the project.
pub(crate) const LOCAL_FILE: &str = "airlock.local.toml";

/// Which config files are read.
#[derive(Debug, Clone, Default)]
pub enum Selection {
    /// The global file, and those in the project root.
    #[default]
    Discover,
    /// The global file alone.
    GlobalOnly,
    /// This file alone. Its directory is the root.
    File(PathBuf),
}

/// Where a project is.
pub(crate) struct Location {
    /// The real path of the root.
    pub(crate) root: PathBuf,
    /// The project files to read, lowest layer first. They need not exist.
    pub(crate) files: Vec<(Layer, PathBuf)>,
}

/// Whether the root may be the home directory, or a directory above it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum HomeAsRoot {
    /// The config has `allow_home_root = true`.
    Allowed,
    Refused,
}

/// Finds the project that the working directory is in, or the one that `selection` names.
pub(crate) fn locate(
    host: &HostContext,
    ledger: &Ledger,
    selection: &Selection,
) -> Result<Location, Refusal> {
    if let Selection::File(file) = selection {
        return locate_named_file(host, file);
    }
    let reads_project_files = matches!(selection, Selection::Discover);

    // An approved file still marks the root once it is deleted, or the deletion would go unseen.
    // And a file that will not be read must not choose the root unless it was approved.
    let marks_root =
        |file: &Path| Ok((reads_project_files && exists(file)) || ledger.expects_file(file)?);
    let home = real_path(&host.app_dirs.home);
    let FoundRoot { path: root, reason } = find(&host.directory, &home, exists, marks_root)?;
    tracing::debug!(?root, reason, "found the project root");

    let mut files = Vec::new();
    if reads_project_files {
        files.push((Layer::Repo, root.join(REPO_FILE)));
        files.push((Layer::Local, root.join(LOCAL_FILE)));
    }
    Ok(Location { root: root.to_owned(), files })
}

/// The project of the file that `--config` names.
fn locate_named_file(host: &HostContext, file: &Path) -> Result<Location, Refusal> {
    let path = host.directory.join(file);
    let Some((directory, name)) = path.parent().zip(path.file_name()) else {
        let cause = format!("--config {file:?} does not name a file");
        return Err(Refusal::new(Code::ConfigInvalid, cause, "Correct the path."));
    };
    let root = real_path(directory);
    tracing::debug!(?root, reason = "it holds the file of --config", "found the project root");

    let is_local = name.as_encoded_bytes().ends_with(b".local.toml");
    let layer = if is_local { Layer::Local } else { Layer::Repo };
    let files = vec![(layer, root.join(name))];
    Ok(Location { root, files })
}

/// A root, and why it was chosen.
pub(crate) struct FoundRoot<'a> {
    pub(crate) path: &'a Path,
    reason: &'static str,
}

/// Finds the nearest directory, from `directory` upward, with a project file that `marks_root`
/// accepts. Failing that, the root is the top of the repository, or else `directory` itself.
pub(crate) fn find<'a>(
    directory: &'a Path,
    home: &Path,
    exists: impl Fn(&Path) -> bool,
    marks_root: impl Fn(&Path) -> Result<bool, Refusal>,
) -> Result<FoundRoot<'a>, Refusal> {
    for path in possible_roots(directory) {
        if marks_root(&path.join(REPO_FILE))? || marks_root(&path.join(LOCAL_FILE))? {
            return Ok(FoundRoot { path, reason: "it has a config file, or had an approved one" });
        }
    }
    if let Some(path) = repositories(directory, home, &exists).next() {
        return Ok(FoundRoot { path, reason: "it is the top of a git repository" });
    }
    Ok(FoundRoot { path: directory, reason: "it is the working directory" })
}

/// The top of each repository that holds `directory`, the nearest first. A repository at or above
/// the home directory holds the user's dotfiles, and is left out.
pub fn repositories<'a>(
    directory: &'a Path,
    home: &Path,
    exists: impl Fn(&Path) -> bool,
) -> impl Iterator<Item = &'a Path> {
    let below_home = possible_roots(directory).take_while(move |top| !home.starts_with(top));
    below_home.filter(move |top| exists(&top.join(".git")))
}

/// `directory` and each of its ancestors, except `/`.
fn possible_roots(directory: &Path) -> impl Iterator<Item = &Path> {
    directory.ancestors().filter(|ancestor| ancestor.parent().is_some())
}

/// Refuses a root that is the whole file system, or that has the home directory in it.
pub(crate) fn check_not_too_wide(
    root: &Path,
    home: &Path,
    home_as_root: HomeAsRoot,
) -> Result<(), Refusal> {
    if root.parent().is_none() {
        let cause = "the project root would be the whole file system";
        return Err(Refusal::new(Code::ConfigInvalid, cause, "Change to a project's directory."));
    }
    if home.starts_with(root) && home_as_root == HomeAsRoot::Refused {
        let cause =
            format!("the project root would be {root:?}, with your whole home directory in it");
        let remedy = "Change to a project's directory, or set `allow_home_root = true` and move \
                      the XDG directories out of it.";
        return Err(Refusal::new(Code::ConfigInvalid, cause, remedy));
    }
    Ok(())
}

/// Whether anything has the name `path`, even a link that leads nowhere.
pub(crate) fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The root that is found from `/home/u/a/b/c`, given the paths that exist and those that the
    /// ledger knows.
    fn root(existing: &[&str], approved: &[&str]) -> &'static Path {
        let is_in = |list: &[&str], path: &Path| list.iter().any(|item| Path::new(item) == path);
        let exists = |path: &Path| is_in(existing, path);
        let marks_root = |path: &Path| Ok(exists(path) || is_in(approved, path));
        find(Path::new("/home/u/a/b/c"), Path::new("/home/u"), exists, marks_root).unwrap().path
    }

    #[test]
    fn a_project_file_outranks_git_and_git_the_working_directory() {
        assert_eq!(root(&["/home/u/a/b/.git", "/home/u/a/airlock.local.toml"], &[]), "/home/u/a");
        assert_eq!(root(&["/home/u/a/b/.git"], &["/home/u/a/airlock.toml"]), "/home/u/a");
        assert_eq!(root(&["/home/u/a/b/.git", "/home/u/a/.git"], &[]), "/home/u/a/b");
        assert_eq!(root(&["/home/u/.git", "/airlock.toml"], &[]), "/home/u/a/b/c");
    }
}
