//! The answer to the question of which project is at a path.

use std::path::{Path, PathBuf};

use records::Refusal;

use super::legacy::LastSession;
use super::observed::{Observed, Position, has_stable_identity};
use super::stored::{DirectoryRecord, Project};
use crate::{AppDirs, FileId};

/// What has happened at a project's path since a project was last located there.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LocationChange {
    /// The same project was there last time, or none was.
    Unchanged,
    /// The project was last seen at this other path.
    MovedFrom(PathBuf),
    /// Another project was there last time.
    ReplacedAnother,
}

/// Which project is at a path, and what the registry must write to record that.
pub(super) struct Lookup {
    pub(super) project: Project,
    /// The identity of its directory. It is `None` if the project is identified by its path.
    pub(super) directory: Option<FileId>,
    pub(super) change: LocationChange,
    /// It is `None` if the registry is up to date.
    pub(super) update: Option<Update>,
}

/// What must be written besides the record of the path.
#[derive(Default)]
pub(super) struct Update {
    pub(super) directory_record: Option<DirectoryRecord>,
    /// Where the directory was, if it has moved.
    pub(super) old_root: Option<PathBuf>,
    /// The position in a repository that the directory has left.
    pub(super) old_position: Option<Position>,
    /// The directory that held this sub-project before it was made again.
    pub(super) old_directory: Option<FileId>,
}

impl Lookup {
    /// A project that is where the registry says it is.
    pub(super) fn unchanged(project: Project, directory: Option<FileId>) -> Self {
        Self { project, directory, change: LocationChange::Unchanged, update: None }
    }

    /// Which project is at `root` while there is no registry yet.
    pub(super) fn without_registry(app_dirs: &AppDirs, root: &Path) -> Result<Self, Refusal> {
        let observed = match FileId::at(root) {
            Some(directory) if has_stable_identity(directory, root) => {
                Some(Observed::at(root, directory, app_dirs))
            }
            _ => None,
        };
        let (project, change) = project_at_unknown_path(app_dirs, root, observed.as_ref())?;
        Ok(Self { project, directory: None, change, update: None })
    }
}

/// The project at a path that the registry has never seen. It inherits the state that release 0.1
/// named after the path, unless that state must be another project's.
pub(super) fn project_at_unknown_path(
    app_dirs: &AppDirs,
    root: &Path,
    observed: Option<&Observed>,
) -> Result<(Project, LocationChange), Refusal> {
    if let Some(observed) = observed
        && let Some(session) = LastSession::at(app_dirs, root)?
    {
        if session.ran_in_another_project(observed) {
            tracing::debug!(?root, "release 0.1's state for this path is another project's");
            let project = Project::later_at(root, Some(observed.directory), observed.repository);
            return Ok((project, LocationChange::ReplacedAnother));
        }
        tracing::debug!(?root, "the project inherits release 0.1's state for this path");
    }
    Ok((Project::first_at(root), LocationChange::Unchanged))
}
