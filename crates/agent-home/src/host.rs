//! The user's real home directory, to copy from.

use std::path::{Path, PathBuf};

use config_layers::Profile;
use project::ApprovedProject;
use records::Environment;
use store::{Links, ReadOnce, WritablePaths};

use crate::document::MAX_FILE_SIZE;

/// The user's real home, and what is needed to read an agent's files there safely.
#[derive(Debug)]
pub(crate) struct HostHome {
    pub(crate) path: PathBuf,
    pub(crate) project_root: PathBuf,
    /// The environment of the user's shell.
    pub(crate) env: Environment,
    moved_directories: Vec<MovedDirectory>,
    writable: WritablePaths,
}

/// A directory of the agent's that a variable such as `CODEX_HOME` has moved.
#[derive(Debug)]
struct MovedDirectory {
    /// Its usual place in the home.
    usual: PathBuf,
    actual: PathBuf,
}

impl HostHome {
    pub(crate) fn of(project: &ApprovedProject, profile: &Profile) -> Self {
        let env = &project.host().env;
        let mut moved_directories = Vec::new();
        for (variable, usual) in &profile.moved_by {
            if let Some(actual) = env.non_empty(variable.as_str()) {
                moved_directories
                    .push(MovedDirectory { usual: usual.clone(), actual: actual.into() });
            }
        }
        Self {
            path: project.bases().home.clone(),
            project_root: project.bases().root.clone(),
            env: env.clone(),
            moved_directories,
            writable: project.writable().clone(),
        }
    }

    /// Where the agent has the file whose usual place in the home is `path`.
    pub(crate) fn locate(&self, path: &Path) -> PathBuf {
        for MovedDirectory { usual, actual } in &self.moved_directories {
            if let Ok(within) = path.strip_prefix(usual) {
                return self.path.join(actual).join(within);
            }
        }
        self.path.join(path)
    }

    /// Reads a file, unless a link that a sandbox could have written leads to it. A relative `path`
    /// starts from the home.
    pub(crate) fn read(&self, path: &Path) -> Option<ReadOnce> {
        let path = self.path.join(path);
        if !path.exists() {
            return None;
        }
        let place = match self.writable.resolve_safely(&path) {
            Ok(place) => place,
            Err(refusal) => {
                tracing::debug!(?path, code = %refusal.code(), "did not read a file of the host's");
                return None;
            }
        };
        ReadOnce::open(&place.real, Links::Refuse, MAX_FILE_SIZE).unwrap_or_else(|error| {
            tracing::debug!(?path, %error, "could not read a file of the host's");
            None
        })
    }
}
