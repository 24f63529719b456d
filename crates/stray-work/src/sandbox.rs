//! What must be known of the agent's sandbox to find its stray work.

use std::collections::BTreeSet;
use std::path::Path;

use agent_home::PrivateHome;
use confine::Backend;
use store::{StoredPath, real_path};

/// The agent's sandbox, as far as it matters here.
#[derive(Debug)]
pub struct AgentSandbox<'a> {
    /// Its private home.
    pub home: &'a PrivateHome,
    /// The path at which it sees that home.
    pub home_inside: &'a Path,
    /// Every path inside at which it has the project, a grant or a file of Airlock's.
    pub shown_paths: Vec<&'a Path>,
    /// What confines it.
    pub backend: Backend,
    /// Whether it, or a tool that can write its `/tmp`, is given a secret.
    pub may_hold_secrets: bool,
}

impl AgentSandbox<'_> {
    /// Those of the shown paths that lie in `home`, `/tmp` or `/var/tmp`. Airlock makes the
    /// directories above them, which are therefore not the agent's work.
    pub(crate) fn mount_points(&self, home: &Path) -> BTreeSet<StoredPath> {
        let areas =
            [home.to_owned(), real_path(Path::new("/tmp")), real_path(Path::new("/var/tmp"))];
        let mut mount_points = BTreeSet::new();
        for &path in &self.shown_paths {
            if !areas.iter().any(|area| path.starts_with(area)) {
                continue;
            }
            mount_points.insert(StoredPath(path.to_owned()));
            if !self.backend.has_mounts() {
                // A file that Airlock makes is then a real one, and lies where the host's links lead.
                mount_points.insert(StoredPath(real_path(path)));
            }
        }
        mount_points
    }
}
