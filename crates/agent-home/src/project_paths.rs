//! The paths by which an agent knows this project, in its records of all the user's projects.

use std::path::{Path, PathBuf};

use project::ApprovedProject;
use store::real_path;

#[derive(Debug, Clone, Default)]
pub(crate) struct ProjectPaths {
    pub(crate) root: PathBuf,
    /// The real path of the directory in which the agent starts.
    pub(crate) directory: PathBuf,
    /// The root, or for a linked worktree, its repository's main checkout.
    pub(crate) main_checkout: PathBuf,
    /// The directory as the user's shell spells it, which may be through a link.
    spelled: Option<PathBuf>,
}

impl ProjectPaths {
    pub(crate) fn of(project: &ApprovedProject) -> Self {
        let root = project.bases().root.clone();
        let host = project.host();
        let directory =
            if host.directory.starts_with(&root) { host.directory.clone() } else { root.clone() };
        let repository = git_repo::repository_outside(&root);
        let main_checkout = repository.as_deref().and_then(git_repo::main_work_tree);
        let pwd = host.env.non_empty("PWD").map(PathBuf::from);
        Self {
            main_checkout: main_checkout.unwrap_or(&root).to_owned(),
            spelled: pwd.filter(|pwd| real_path(pwd) == directory),
            root,
            directory,
        }
    }

    /// Whether a record for the directory `path` is about work in this checkout.
    pub(crate) fn is_in_checkout(&self, path: &Path) -> bool {
        path.starts_with(&self.root) || self.spelled.as_deref() == Some(path)
    }

    /// Whether a setting for the directory `path` is this project's.
    pub(crate) fn is_own(&self, path: &Path) -> bool {
        self.is_in_checkout(path) || path == self.main_checkout
    }

    /// Whether `path` is this project's, or a directory above it.
    pub(crate) fn is_own_or_above(&self, path: &Path) -> bool {
        let is_above = self.root.starts_with(path) || self.main_checkout.starts_with(path);
        self.is_own(path) || (path.is_absolute() && is_above)
    }
}
