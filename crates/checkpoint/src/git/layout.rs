//! Tells which paths belong to which repository. It does no I/O.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::manifest::Manifest;
use crate::path::TreePath;

/// Some git directories. One may lie in another, as a submodule's does.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub(crate) struct Repositories(BTreeSet<TreePath>);

impl Repositories {
    /// Those that any of `manifests` has.
    pub(crate) fn find(manifests: &[&Manifest]) -> Self {
        let mut found = BTreeSet::new();
        for Manifest { directories } in manifests {
            for path in directories.keys() {
                if path.name() == b".git" {
                    found.insert(path.clone());
                } else if path.name() == b"objects"
                    && let Some(parent) = path.parent()
                    && directories.contains_key(&parent.join("refs"))
                {
                    found.insert(parent);
                }
            }
        }
        Self(found)
    }

    /// The innermost repository that is `path` or holds it.
    pub(crate) fn of(&self, path: &TreePath) -> Option<&TreePath> {
        if self.0.is_empty() {
            return None;
        }
        self.0.get(path).or_else(|| path.parents().find_map(|parent| self.0.get(&parent)))
    }

    /// Those that hold one of `paths`.
    pub(crate) fn holding<'a>(&self, paths: impl Iterator<Item = &'a TreePath>) -> Self {
        Self(paths.filter_map(|path| self.of(path)).cloned().collect())
    }

    /// Whether `path` is in one of them, and is not among its objects.
    pub(crate) fn has_state_at(&self, path: &TreePath) -> bool {
        self.of(path).is_some_and(|repository| !is_object(repository, path))
    }

    /// The part of `manifest` that has their objects, less those of git-lfs.
    pub(crate) fn objects_in(&self, manifest: &Manifest) -> Manifest {
        let mut part = Manifest::default();
        for git in &self.0 {
            let objects = git.join("objects");
            for (path, directory) in objects.descendants_in(&manifest.directories) {
                if is_object(git, path) {
                    part.directories.insert(path.clone(), *directory);
                }
            }
        }
        part
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &TreePath> {
        self.0.iter()
    }
}

/// Whether `path` is an object or a pack of `repository`, or a directory of those. A repository is
/// none the worse for having more of them than it needs.
pub(crate) fn is_object(repository: &TreePath, path: &TreePath) -> bool {
    let Some(rest) = path.below(repository) else { return false };
    match rest.strip_prefix(b"objects/") {
        Some(name) => !name.starts_with(b"info") && !name.starts_with(b"pack/multi-pack-index"),
        None => rest.starts_with(b"lfs/objects/"),
    }
}

impl FromIterator<TreePath> for Repositories {
    fn from_iter<I: IntoIterator<Item = TreePath>>(paths: I) -> Self {
        Self(paths.into_iter().collect())
    }
}
