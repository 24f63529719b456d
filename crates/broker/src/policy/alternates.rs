//! The objects that the project's repository borrows from others, as `git clone --reference` arranges.

use std::path::{Path, PathBuf};

use git_repo::{ALTERNATES_FILE, GitDirs, Repository, alternates_of};
use project::ApprovedProject;
use records::Refusal;

use super::made_by_user::{is_made_by_user, note_named_by_user, was_named_by_user};

/// Git's own limit on alternates that have alternates.
const MAX_DEPTH: usize = 5;
const MAX_ALTERNATES: usize = 64;

/// The directories of objects that lie outside the project, as the repository spells them.
#[derive(Debug, Default)]
pub(crate) struct Alternates {
    /// Those that may be read.
    pub(crate) shown: Vec<PathBuf>,
    /// Those that a sandbox may have named.
    pub(crate) withheld: Vec<PathBuf>,
}

impl Alternates {
    pub(crate) fn of(project: &ApprovedProject) -> Result<Self, Refusal> {
        let root = &project.bases().root;
        let mut alternates = Self::default();
        let Some(GitDirs { common, .. }) = GitDirs::of(root) else { return Ok(alternates) };
        let is_projects =
            |path: &Path| project.writable().session_paths().any(|it| path.starts_with(it));
        if !is_projects(&common) {
            return Ok(alternates);
        }

        let mut repositories = vec![common.clone()];
        if common.join("modules").is_dir() {
            let all = Repository::with_submodules(&common, root);
            repositories = all.into_iter().map(|repository| repository.common).collect();
        }
        let mut pending: Vec<_> = repositories.iter().map(|it| (it.join("objects"), 0)).collect();
        while let Some((objects, depth)) = pending.pop() {
            for path in alternates_of(&objects) {
                let Ok(resolved) = project.writable().resolve_safely(&path) else { continue };
                let is_full = alternates.shown.len() + alternates.withheld.len() >= MAX_ALTERNATES;
                if is_projects(&resolved.real) || is_full || depth > MAX_DEPTH {
                    continue;
                }
                if is_users_choice(project, &objects.join(ALTERNATES_FILE), &resolved.real)? {
                    alternates.shown.push(path);
                    pending.push((resolved.real, depth + 1));
                } else {
                    alternates.withheld.push(resolved.real);
                }
            }
        }
        Ok(alternates)
    }
}

fn is_users_choice(project: &ApprovedProject, file: &Path, target: &Path) -> Result<bool, Refusal> {
    if was_named_by_user(project, target)? {
        return Ok(true);
    }
    let Ok(resolved) = confine::resolve(file) else { return Ok(false) };
    let is_users = project.writable().controlling_path(&resolved).is_none()
        || (resolved.links.is_empty() && is_made_by_user(project, file)?);
    if !is_users || git_guard::was_named_by_sandbox(&project.host().app_dirs, target) {
        return Ok(false);
    }
    note_named_by_user(project, target)?;
    Ok(true)
}
