//! Finds the programs that the user has installed, so that they work inside with no config.
//!
//! People keep credentials beside their programs, in more places than a list could name. So a
//! sandbox is shown the parts of an install tree that run (`trees`, `names`), and gets the tree's
//! settings rebuilt from known keys (`settings`). Everything found is read-only, and nothing is
//! found through a place that a sandbox can write.

mod leftovers;
mod listing;
mod managers;
mod names;
mod policy;
mod programs;
mod settings;
mod skills;
mod trees;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use confine::{Backend, Found};
use store::{Writable, real_path};

use crate::{Credentials, HostContext};

/// Directories that many programs share, so that none has one for its install tree.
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

/// Already readable, and too large to list at each launch.
const SYSTEM: &[&str] = &["/usr", "/etc", "/bin", "/sbin", "/lib", "/nix/store", "/gnu/store"];

/// What discovery is told of the sandboxes that it works for.
#[derive(Debug)]
pub struct ToolchainSpec<'a> {
    /// The launching process.
    pub host: &'a HostContext,
    /// The real path of the project.
    pub root: &'a Path,
    /// What sandboxes can write.
    pub writable: &'a Writable,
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
    spec: Rc<ToolchainSpec<'a>>,
    home: PathBuf,
    credentials: Rc<Credentials>,
    search_path: Vec<PathBuf>,
    /// The install trees that have been looked at, as they were spelled.
    visited: BTreeSet<PathBuf>,
    /// What is shown with all beneath it: each path as it was spelled, and its real path.
    shown: BTreeMap<PathBuf, PathBuf>,
    /// Directories of which only some entries are shown, and which programs need to list.
    listed: BTreeMap<PathBuf, PathBuf>,
    /// The real paths of the directories in which version managers keep their versions.
    manager_roots: BTreeSet<PathBuf>,
    /// By real path, what the sandbox gets in place of the host's.
    covers: BTreeMap<PathBuf, Cover>,
    /// What a sandbox without mounts needs, so that a tool does not stop at a file that it cannot read.
    detours: settings::Detours,
}

/// What stands in for something that is withheld. Without mounts, both kinds are unreadable.
#[derive(Debug, Clone)]
enum Cover {
    File(Vec<u8>),
    Unreadable,
}

impl<'a> Toolchains<'a> {
    /// Known version managers, and whatever is on `PATH`.
    pub fn discover(spec: ToolchainSpec<'a>) -> Self {
        let home = real_path(&spec.host.app_dirs.home);
        let mut found = Self {
            credentials: Credentials::of(&home).into(),
            home,
            search_path: spec.host.search_path(),
            spec: spec.into(),
            visited: BTreeSet::new(),
            shown: BTreeMap::new(),
            listed: BTreeMap::new(),
            manager_roots: BTreeSet::new(),
            covers: BTreeMap::new(),
            detours: settings::Detours::default(),
        };
        found.add_version_managers();
        for directory in found.search_path.clone() {
            found.add_directory_of_programs(&directory);
        }
        found.cover_system_settings();
        if !found.spec.backend.has_mounts() {
            found.add_cargo_configs();
        }
        found
    }

    /// Shows `path` and all beneath it, if that is safe, and then returns its real path.
    pub fn offer(&mut self, path: &Path) -> Option<PathBuf> {
        let place = self.resolve(path)?;
        if self.credentials.overlapping(&place.real).next().is_some() {
            return None;
        }
        let is_readable_already =
            is_system(path) && is_system(&place.real) && place.links.len() < 2;
        if !is_readable_already {
            self.shown.insert(path.to_owned(), place.real.clone());
        }
        Some(place.real)
    }

    /// Where `path` leads, if it exists, no sandbox chose the way, and it is not a shared place.
    fn resolve(&self, path: &Path) -> Option<confine::Resolved> {
        let place = confine::resolve(path).ok()?;
        let is_safe = matches!(place.found, Found::Directory | Found::File)
            && self.spec.writable.may_offer(&place)
            && !self.is_shared(&place.real);
        is_safe.then_some(place)
    }

    /// Puts `cover` at the real path `path`, unless the user has granted that very path, or a
    /// sandbox may write it.
    fn cover(&mut self, path: PathBuf, cover: Cover) {
        let is_granted = self.spec.grants.contains(&path)
            || self.spec.writable.places().any(|place| path.starts_with(place));
        if !is_granted {
            self.covers.insert(path, cover);
        }
    }

    /// Whether the real path lies in a checkout, which holds source and settings, whatever else it has.
    fn is_in_repository(&self, real: &Path) -> bool {
        let mut directories = real.ancestors().take_while(|above| !self.is_shared(above));
        directories.any(|above| above.join(".git").exists())
    }

    /// Whatever holds the home directory or the project holds more than a toolchain.
    fn is_shared(&self, real: &Path) -> bool {
        let in_home = real.strip_prefix(&self.home).ok();
        self.home.starts_with(real)
            || self.spec.root.starts_with(real)
            || SHARED.iter().any(|shared| real == Path::new(shared))
            || SHARED_IN_HOME.iter().any(|shared| in_home == Some(Path::new(shared)))
    }
}

fn is_system(path: &Path) -> bool {
    SYSTEM.iter().any(|system| path.starts_with(system))
}
