//! Maps the policy's paths to where they really are, for a staging directory. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::layout::{Entry, Layout};
use crate::policy::{Access, Effect};
use crate::{Error, Facts, Policy};

/// The directory, in a staging directory, that holds the links to shared directories.
const SHORT_LINKS: &str = "_";

/// A layout as a backend without mounts provides it. Each launch has a new staging directory, so the
/// methods take its path, as `root`.
#[derive(Debug, Clone)]
pub(crate) struct StagingPlan {
    pub(super) layout: Layout,
    /// The staging directory of each launch is created in this.
    pub(super) parent: PathBuf,
    /// The real path for each path that the policy names, by its spelling.
    real_paths: BTreeMap<PathBuf, PathBuf>,
    /// The substitutes that other sandboxes use at the same time. Nothing may be created in them.
    pub(super) shared: BTreeSet<PathBuf>,
    missing_top_directories: BTreeSet<PathBuf>,
}

/// What one sandbox may reach, by real paths of the host. A backend turns this into its rules.
#[derive(Debug, Clone, Default)]
pub(crate) struct HostAccess {
    pub(crate) grants: Vec<(PathBuf, Access)>,
    /// The granted directories that no program of the host uses.
    pub(crate) private_directories: Vec<PathBuf>,
    /// The host's Unix sockets that the sandbox may connect to.
    pub(crate) sockets: Vec<PathBuf>,
}

impl HostAccess {
    pub(crate) fn write_grants(&self) -> impl Iterator<Item = &Path> {
        let writable = self.grants.iter().filter(|(_, access)| *access == Access::Write);
        writable.map(|(path, _)| path.as_path())
    }
}

/// A substitute directory that another entry lies in.
#[derive(Clone, Copy)]
pub(super) struct Substitute<'a> {
    /// Where the policy puts it.
    pub(super) path: &'a Path,
    /// Where the host has it.
    pub(super) source: &'a Path,
}

impl Substitute<'_> {
    /// Where the host has `path`, which lies in this substitute.
    pub(super) fn host_path(self, path: &Path) -> PathBuf {
        rebase(path, self.path, self.source)
    }
}

impl StagingPlan {
    /// Refuses a layout that replaces something inside a grant, which only a mount can do.
    pub(crate) fn new(layout: &Layout, policy: &Policy, facts: &Facts) -> Result<Self, Error> {
        let unenforceable = |path: &Path, what| Error::Unenforceable {
            path: path.to_owned(),
            backend: policy.chosen_backend(),
            what,
        };
        for path in layout.private_copies.keys() {
            if !layout.redirected.contains(path) {
                return Err(unenforceable(path, "put a copy in its place"));
            }
            if layout.is_inside_grant(path) {
                return Err(unenforceable(path, "put a copy in its place, inside another grant"));
            }
        }
        for (path, entry) in &layout.entries {
            let is_replacement = !matches!(entry, Entry::Host { .. } | Entry::Hidden(_));
            if is_replacement && layout.is_inside_grant(path) {
                return Err(unenforceable(path, "put something in its place"));
            }
        }

        let mut real_paths = BTreeMap::new();
        for (spelling, resolved) in facts.paths.iter().chain(&facts.generated_paths) {
            real_paths.insert(spelling.clone(), resolved.real.clone());
        }
        let mut shared = BTreeSet::new();
        for rule in &policy.rules {
            if matches!(rule.effect, Effect::Share { .. })
                && let Some(real) = real_paths.get(Path::new(&rule.path))
            {
                shared.insert(real.clone());
            }
        }

        Ok(Self {
            layout: layout.clone(),
            parent: facts.staging_parent.clone(),
            real_paths,
            shared,
            missing_top_directories: facts.missing_top_directories.clone(),
        })
    }

    /// Where the command finds what the policy puts at `path`.
    pub(super) fn locate(&self, root: &Path, path: &Path) -> PathBuf {
        let real = self.real_path(path);
        if self.layout.redirected.iter().any(|directory| real.starts_with(directory)) {
            return self.layout.source_of(&real);
        }
        let Some((entry_path, entry)) = self.layout.deciding_entry(&real) else {
            return if self.is_in_missing_top_directory(&real) {
                staged_path(root, &real)
            } else {
                path.to_owned()
            };
        };
        match entry {
            Entry::Substitute { .. } if self.shared.contains(entry_path) => short_path(root, &real),
            Entry::Substitute { source, .. } => rebase(&real, entry_path, source),
            Entry::Host { .. } | Entry::Hidden(_) => path.to_owned(),
            // No rule put this link here. It is one that the host has itself.
            Entry::Link(_) if !self.real_paths.contains_key(entry_path) => path.to_owned(),
            _ => rebase(&real, entry_path, &self.location_of_entry(root, entry_path)),
        }
    }

    pub(crate) fn host_access(&self, root: &Path) -> HostAccess {
        let mut host = HostAccess::default();
        host.grants.push((root.to_owned(), Access::Read));
        for (path, entry) in &self.layout.entries {
            match entry {
                Entry::Host { access, .. } => {
                    host.grants.push((self.layout.source_of(path), *access));
                }
                Entry::Substitute { source, access } => {
                    host.grants.push((source.clone(), *access));
                    host.private_directories.push(source.clone());
                }
                Entry::Temporary => {
                    let directory = self.location_of_entry(root, path);
                    host.grants.push((directory.clone(), Access::Write));
                    host.private_directories.push(directory);
                }
                Entry::Alias { source, is_socket: true } => host.sockets.push(source.clone()),
                Entry::Alias { source, .. } => host.grants.push((source.clone(), Access::Read)),
                Entry::File { .. } | Entry::Link(_) | Entry::Hidden(_) => {}
            }
        }
        host
    }

    /// The substitute that `path` lies directly in, if no other sandbox shares it.
    pub(super) fn private_substitute_above<'a>(&'a self, path: &'a Path) -> Option<Substitute<'a>> {
        match self.layout.entry_above(path)? {
            (above, Entry::Substitute { source, .. }) if !self.shared.contains(above) => {
                Some(Substitute { path: above, source })
            }
            _ => None,
        }
    }

    /// Whether `path` is in a top-level directory that the host lacks, such as `/.airlock`.
    pub(super) fn is_in_missing_top_directory(&self, path: &Path) -> bool {
        self.missing_top_directories.iter().any(|top| path.starts_with(top))
    }

    /// Replaces the longest start of `path` that the policy names with its real path.
    fn real_path(&self, path: &Path) -> PathBuf {
        for ancestor in path.ancestors() {
            if let Some(real) = self.real_paths.get(ancestor) {
                return rebase(path, ancestor, real);
            }
        }
        path.to_owned()
    }

    /// Where the entry at `path` is created. A temporary directory is always in the staging
    /// directory, so that it vanishes with the sandbox.
    fn location_of_entry(&self, root: &Path, path: &Path) -> PathBuf {
        let is_temporary = self.layout.entries.get(path) == Some(&Entry::Temporary);
        match self.private_substitute_above(path) {
            Some(substitute) if !is_temporary => substitute.host_path(path),
            _ => staged_path(root, path),
        }
    }
}

/// The absolute `path`, beneath the staging directory `root`.
pub(super) fn staged_path(root: &Path, path: &Path) -> PathBuf {
    rebase(path, Path::new("/"), root)
}

/// How the command spells `path` in a shared directory: through a link in the staging directory.
///
/// Programs make Unix sockets in such a directory, and a socket's path has room for about 100 bytes.
/// The directory's own path may be of any length.
pub(super) fn short_path(root: &Path, path: &Path) -> PathBuf {
    staged_path(&root.join(SHORT_LINKS), path)
}

/// `path`, with `new_prefix` in place of `old_prefix`.
fn rebase(path: &Path, old_prefix: &Path, new_prefix: &Path) -> PathBuf {
    let rest = path.strip_prefix(old_prefix).unwrap_or(path);
    new_prefix.components().chain(rest.components()).collect()
}
