//! The directories that a sandbox sees in one place and the host in another.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use store::{StoredPath, real_path};

use crate::AgentSandbox;

/// The private home, or a session's `/tmp` or `/var/tmp`.
#[derive(Debug)]
pub(super) struct Area {
    pub(super) kind: AreaKind,
    /// Its real path in a sandbox with mounts.
    pub(super) inside: PathBuf,
    /// Its real path on the host while the session ran, which is what a sandbox without mounts saw.
    pub(super) during_session: PathBuf,
    /// Its real path on the host now.
    pub(super) on_host: PathBuf,
    /// What an agent calls it.
    pub(super) spelling: &'static Path,
}

/// Whether an area lasts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum AreaKind {
    /// Every session of the project has it, and Airlock removes nothing from it.
    Home,
    /// One session had it.
    Temporary,
}

impl Area {
    /// The private home, which is at `inside` in the sandbox.
    pub(super) fn home(inside: &Path, on_host: &Path) -> Self {
        Self {
            kind: AreaKind::Home,
            inside: inside.to_owned(),
            during_session: on_host.to_owned(),
            on_host: on_host.to_owned(),
            spelling: Path::new("~"),
        }
    }

    /// The way from the area's top to `path`, which is a real path as the sandbox saw it.
    pub(super) fn relative<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.strip_prefix(&self.during_session).or_else(|_| path.strip_prefix(&self.inside)).ok()
    }
}

/// The paths in the areas at which the agent is shown something. Airlock makes the directories above them.
pub(super) fn mount_points(agent: &AgentSandbox<'_>, home: &Path) -> BTreeSet<StoredPath> {
    let tops = [home.to_owned(), real_path(Path::new("/tmp")), real_path(Path::new("/var/tmp"))];
    let mut mount_points = BTreeSet::new();
    for &place in &agent.shown_paths {
        if tops.iter().any(|top| place.starts_with(top)) {
            mount_points.insert(StoredPath(place.to_owned()));
            if !agent.backend.has_mounts() {
                // A file that Airlock makes is then a real one, and lies where the host's links lead.
                mount_points.insert(StoredPath(real_path(place)));
            }
        }
    }
    mount_points
}
