//! The user's real home directory, to copy from.

use std::path::{Path, PathBuf};

use config_layers::Profile;
use records::Environment;
use store::{Links, ReadOnce, Writable};

use super::MAX_FILE_SIZE;
use project::ApprovedProject;

#[derive(Debug)]
pub(super) struct HostHome {
    pub(super) path: PathBuf,
    pub(super) root: PathBuf,
    pub(super) env: Environment,
    /// The agent's directories that a variable has moved: the usual place, and the actual one.
    moved: Vec<(PathBuf, PathBuf)>,
    writable: Writable,
}

impl HostHome {
    pub(super) fn of(project: &ApprovedProject, profile: &Profile) -> Self {
        let env = &project.host().env;
        let mut moved = Vec::new();
        for (name, usual) in &profile.moved_by {
            if let Some(actual) = env.non_empty(name.as_str()) {
                moved.push((usual.clone(), PathBuf::from(actual)));
            }
        }
        Self {
            path: project.bases().home.clone(),
            root: project.bases().root.clone(),
            env: env.clone(),
            moved,
            writable: project.writable().clone(),
        }
    }

    /// Where the agent has the file whose usual place in the home is `path`.
    pub(super) fn locate(&self, path: &Path) -> PathBuf {
        let moved =
            self.moved.iter().find_map(|(usual, to)| Some(to.join(path.strip_prefix(usual).ok()?)));
        self.path.join(moved.as_deref().unwrap_or(path))
    }

    /// Reads a file, unless a link that a sandbox could have written leads to it.
    pub(super) fn read(&self, path: &Path) -> Option<ReadOnce> {
        let path = self.path.join(path);
        if !path.exists() {
            return None;
        }
        let place = self.writable.resolve_safely(&path).ok()?;
        ReadOnce::open(&place.real, Links::Refuse, MAX_FILE_SIZE).ok()?
    }
}
