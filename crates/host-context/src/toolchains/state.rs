//! What discovery has found so far, and the checks that every offered path must pass.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use confine::{Backend, Found, Resolved};
use store::{WritablePaths, real_path};

use super::workarounds::Workarounds;
use crate::{CredentialPaths, HostContext};

/// Directories that many programs share, and that are therefore never an install tree.
const SHARED: &[&str] =
    &["/home", "/media", "/mnt", "/opt", "/run", "/srv", "/tmp", "/var", "/var/lib", "/var/tmp"];
const SHARED_IN_HOME: &[&str] = &[
    ".cache",
    ".config",
    ".local",
    ".local/share",
    ".local/state",
    "Desktop",
    "Documents",
    "Downloads",
];

/// Directories that every sandbox can read already, and that are too large to list at each launch.
const SYSTEM: &[&str] = &["/usr", "/etc", "/bin", "/sbin", "/lib", "/nix/store", "/gnu/store"];

/// What discovery needs to know about the sandboxes that it works for.
#[derive(Debug)]
pub struct ToolchainSpec<'a> {
    /// The launching process.
    pub host: &'a HostContext,
    /// The real path of the project.
    pub root: &'a Path,
    /// What sandboxes can write.
    pub writable: &'a WritablePaths,
    /// The real path of each grant in the user's config.
    pub grants: Vec<PathBuf>,
    /// The real paths that are hidden from every sandbox.
    pub hidden: Vec<PathBuf>,
    /// How the sandboxes are built.
    pub backend: Backend,
}

/// The programs that one sandbox may read and run.
#[derive(Debug, Clone)]
pub struct Toolchains<'a> {
    pub(super) spec: Rc<ToolchainSpec<'a>>,
    /// The real path of the home directory.
    pub(super) home: PathBuf,
    credentials: Rc<CredentialPaths>,
    pub(super) search_path: Vec<PathBuf>,
    /// The install trees that have been examined, by the paths at which they were found.
    pub(super) visited: BTreeSet<PathBuf>,
    /// What is readable with all beneath it: from each path as it was found, to its real path.
    pub(super) offered: BTreeMap<PathBuf, PathBuf>,
    /// Directories of which only some entries are offered, but which programs need to list. This
    /// too maps each path as it was found to its real path.
    pub(super) listable: BTreeMap<PathBuf, PathBuf>,
    /// The real paths of the directories in which version managers keep their versions.
    pub(super) manager_roots: BTreeSet<PathBuf>,
    /// What the sandbox gets in place of the host's file, by real path.
    pub(super) masks: BTreeMap<PathBuf, Mask>,
    pub(super) workarounds: Workarounds,
}

/// What the sandbox gets in place of a file or directory. Without mounts, both kinds are
/// unreadable.
#[derive(Debug, Clone)]
pub(super) enum Mask {
    /// A file with these bytes.
    File(Vec<u8>),
    Unreadable,
}

impl<'a> Toolchains<'a> {
    /// Starts with nothing found.
    pub(super) fn new(spec: ToolchainSpec<'a>) -> Self {
        let home = real_path(&spec.host.app_dirs.home);
        Self {
            credentials: CredentialPaths::of(&home).into(),
            home,
            search_path: spec.host.search_path(),
            spec: spec.into(),
            visited: BTreeSet::new(),
            offered: BTreeMap::new(),
            listable: BTreeMap::new(),
            manager_roots: BTreeSet::new(),
            masks: BTreeMap::new(),
            workarounds: Workarounds::default(),
        }
    }

    /// Makes `path` and all beneath it readable, if that is safe, and then returns its real path.
    pub fn offer(&mut self, path: &Path) -> Option<PathBuf> {
        let resolved = self.resolve(path)?;
        if self.overlaps_credentials(&resolved.real) {
            tracing::debug!(?path, "left out: it overlaps a place where credentials are kept");
            return None;
        }
        // A longer chain of links may pass through a directory that the sandbox cannot see.
        let is_readable_already =
            is_system(path) && is_system(&resolved.real) && resolved.links.len() < 2;
        if !is_readable_already {
            self.offered.insert(path.to_owned(), resolved.real.clone());
        }
        Some(resolved.real)
    }

    /// Resolves `path`, if it exists, no sandbox controls it, and it is not a shared directory.
    pub(super) fn resolve(&self, path: &Path) -> Option<Resolved> {
        let resolved = match confine::resolve(path) {
            Ok(resolved) => resolved,
            Err(error) => {
                tracing::debug!(?path, %error, "left out: it cannot be resolved");
                return None;
            }
        };
        if !matches!(resolved.found, Found::Directory | Found::File) {
            return None;
        }
        if !self.spec.writable.may_offer(&resolved) {
            tracing::debug!(?path, "left out: a sandbox can write it, or a link on the way to it");
            return None;
        }
        if self.is_shared(&resolved.real) {
            tracing::debug!(?path, "left out: it holds more than a toolchain");
            return None;
        }
        Some(resolved)
    }

    /// Whether the real path contains, or lies in, a place where credentials are kept.
    pub(super) fn overlaps_credentials(&self, real: &Path) -> bool {
        self.credentials.overlapping(real).next().is_some()
    }

    /// Puts `mask` at the real path `path`, unless the user has granted that very path, or a
    /// sandbox may write it.
    pub(super) fn mask(&mut self, path: PathBuf, mask: Mask) {
        let is_granted = self.spec.grants.contains(&path)
            || self.spec.writable.session_paths().any(|writable| path.starts_with(writable));
        if !is_granted {
            self.masks.insert(path, mask);
        }
    }

    /// Whether the real path lies in a checkout, which holds source and settings, whatever else it
    /// has.
    pub(super) fn is_in_repository(&self, real: &Path) -> bool {
        let mut directories = real.ancestors().take_while(|ancestor| !self.is_shared(ancestor));
        directories.any(|ancestor| ancestor.join(".git").exists())
    }

    /// Whether the real path holds more than a toolchain: the home directory, the project, or the
    /// files of many programs.
    pub(super) fn is_shared(&self, real: &Path) -> bool {
        let in_home = real.strip_prefix(&self.home).ok();
        self.home.starts_with(real)
            || self.spec.root.starts_with(real)
            || SHARED.iter().any(|shared| real == Path::new(shared))
            || SHARED_IN_HOME.iter().any(|shared| in_home == Some(Path::new(shared)))
    }
}

/// Whether `path` lies in one of the system directories that every sandbox can read.
pub(super) fn is_system(path: &Path) -> bool {
    SYSTEM.iter().any(|system| path.starts_with(system))
}
