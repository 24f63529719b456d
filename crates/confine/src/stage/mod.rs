//! Where things go when a backend has no mounts.
//!
//! The host's files stay where they are. What a policy would have put in their place goes to a
//! directory of the sandbox's own, the stage, under the path that it would have had. Pure.

mod build;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub(crate) use self::build::Built;
pub use self::build::parent;
use crate::layout::{Entry, Layout};
use crate::policy::{Access, Effect};
use crate::{Backend, Error, Facts, Policy};

#[derive(Debug, Clone)]
pub(crate) struct Stage {
    layout: Layout,
    /// The stage of each launch is a new directory in this.
    parent: PathBuf,
    /// The real path of each rule's own spelling.
    spellings: BTreeMap<PathBuf, PathBuf>,
    /// Directories in which nothing may be left.
    shared: BTreeSet<PathBuf>,
    made_up: BTreeSet<PathBuf>,
}

/// What one sandbox may reach, by real paths of the host.
#[derive(Debug, Clone, Default)]
pub(crate) struct Reach {
    pub(crate) grants: Vec<(PathBuf, Access)>,
    /// The grants that no host program uses.
    pub(crate) own: Vec<PathBuf>,
    pub(crate) sockets: Vec<PathBuf>,
}

impl Stage {
    pub(crate) fn new(
        layout: &Layout,
        policy: &Policy,
        facts: &Facts,
        backend: Backend,
    ) -> Result<Self, Error> {
        if let Some(path) = layout.copies.keys().next() {
            let what = "put a copy in its place";
            return Err(Error::Unenforceable { path: path.clone(), backend, what });
        }
        for (path, entry) in &layout.entries {
            let is_own = !matches!(entry, Entry::Host { .. } | Entry::Hidden { .. });
            if is_own && matches!(layout.above(path), Some((_, Entry::Host { .. }))) {
                return Err(Error::Unenforceable {
                    path: path.clone(),
                    backend,
                    what: "put something in its place",
                });
            }
        }
        let places = facts.paths.iter().chain(&facts.places);
        let spellings: BTreeMap<_, _> =
            places.map(|(path, it)| (path.clone(), it.real.clone())).collect();
        let shared = policy.rules.iter().filter(|rule| matches!(rule.effect, Effect::Share(..)));
        let shared =
            shared.filter_map(|rule| spellings.get(Path::new(&rule.path)).cloned()).collect();
        Ok(Self {
            layout: layout.clone(),
            parent: facts.stages.clone(),
            spellings,
            shared,
            made_up: facts.made_up.clone(),
        })
    }

    /// Where the command finds what the policy puts at `path`, with its stage at `root`.
    pub(crate) fn locate(&self, root: &Path, path: &Path) -> PathBuf {
        let real =
            path.ancestors().find_map(|above| Some(join(self.spellings.get(above)?, path, above)));
        let real = real.as_deref().unwrap_or(path);
        match real.ancestors().find_map(|above| Some((above, self.layout.entries.get(above)?))) {
            Some((at, Entry::Substitute(..))) if self.shared.contains(at) => short_path(root, real),
            Some((at, Entry::Substitute(source, _))) => join(source, real, at),
            Some((_, Entry::Host { .. } | Entry::Hidden { .. })) => path.into(),
            // The host has this link itself.
            Some((at, Entry::Link(_))) if !self.spellings.contains_key(at) => path.into(),
            Some((at, _)) => join(&self.place(root, at), real, at),
            None if self.is_made_up(real) => join(root, real, Path::new("/")),
            None => path.into(),
        }
    }

    pub(crate) fn reach(&self, root: &Path) -> Reach {
        let mut reach = Reach { grants: vec![(root.into(), Access::Read)], ..Reach::default() };
        for (path, entry) in &self.layout.entries {
            match entry {
                Entry::Host { access, .. } => reach.grants.push((path.clone(), *access)),
                Entry::Substitute(source, access) => {
                    reach.grants.push((source.clone(), *access));
                    reach.own.push(source.clone());
                }
                Entry::Temporary => {
                    reach.grants.push((self.place(root, path), Access::Write));
                    reach.own.push(self.place(root, path));
                }
                Entry::Alias { source, socket: true } => reach.sockets.push(source.clone()),
                Entry::Alias { source, .. } => reach.grants.push((source.clone(), Access::Read)),
                Entry::File { .. } | Entry::Link(_) | Entry::Hidden { .. } => {}
            }
        }
        reach
    }

    /// Where the entry at `path` is made. A directory is always made on the stage.
    fn place(&self, root: &Path, path: &Path) -> PathBuf {
        match (self.holder(path), self.layout.entries.get(path)) {
            (Some((at, source)), Some(entry))
                if *entry != Entry::Temporary && !self.shared.contains(at) =>
            {
                join(source, path, at)
            }
            _ => join(root, path, Path::new("/")),
        }
    }

    /// The substitute that `path` lies directly in: its place, and its source.
    fn holder<'a>(&'a self, path: &'a Path) -> Option<(&'a Path, &'a Path)> {
        match self.layout.above(path)? {
            (at, Entry::Substitute(source, _)) => Some((at, source)),
            _ => None,
        }
    }

    /// Whether `path` is a directory that exists only to hold what the policy puts there.
    fn is_made_up(&self, path: &Path) -> bool {
        self.made_up.iter().any(|top| path.starts_with(top))
    }
}

/// How the command spells `path` in a shared directory: through a link on the stage at `root`.
///
/// Programs make Unix sockets in such a directory, and a socket's path has room for about 100 bytes.
/// The directory's own path may be of any length.
fn short_path(root: &Path, path: &Path) -> PathBuf {
    join(&root.join("_"), path, Path::new("/"))
}

/// `base`, and then what `path` has after `prefix`.
fn join(base: &Path, path: &Path, prefix: &Path) -> PathBuf {
    base.components().chain(path.strip_prefix(prefix).unwrap_or(path).components()).collect()
}
