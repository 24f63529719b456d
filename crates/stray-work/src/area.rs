//! The directories that a sandbox sees in one place and the host in another.

use std::path::{Path, PathBuf};

/// The private home, or a session's `/tmp` or `/var/tmp`.
#[derive(Debug)]
pub(crate) struct Area {
    pub(crate) kind: AreaKind,
    /// Its real path in a sandbox with mounts.
    pub(crate) inside: PathBuf,
    /// Its real path on the host while the session ran, which is what a sandbox without mounts saw.
    pub(crate) during_session: PathBuf,
    /// Its real path on the host now.
    pub(crate) on_host: PathBuf,
    /// What an agent calls it.
    pub(crate) spelling: &'static Path,
}

/// Whether an area lasts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum AreaKind {
    /// Every session of the project has it, and Airlock removes nothing from it.
    Home,
    /// One session had it.
    Temporary,
}

impl Area {
    /// The private home, which is at `inside` in the sandbox.
    pub(crate) fn home(inside: &Path, on_host: &Path) -> Self {
        Self {
            kind: AreaKind::Home,
            inside: inside.to_owned(),
            during_session: on_host.to_owned(),
            on_host: on_host.to_owned(),
            spelling: Path::new("~"),
        }
    }

    /// `path` relative to the area's top, if it is in the area. It is a real path as the sandbox
    /// saw it.
    pub(crate) fn relative<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.strip_prefix(&self.during_session).or_else(|_| path.strip_prefix(&self.inside)).ok()
    }
}
