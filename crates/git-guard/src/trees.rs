//! Divides all that a session may write into trees, each of which has a journal of its own.
//!
//! The project is one. So is each repository in a write grant, so that a session which has it for
//! its project shares that journal. What is left of a grant is one more.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use git_repo::is_git_directory;
use rustix::process::{Resource, getrlimit};

use crate::GuardSpec;
use crate::control_files::ControlFiles;
use crate::survey::repositories::{Nesting, repositories_in};

/// Past this many trees, a repository is guarded as a part of the tree that it lies in.
const MAX_TREES: u64 = 32;
/// A tree keeps about half this many descriptors open.
const DESCRIPTORS_FOR_A_TREE: u64 = 16;

/// Directories beneath the home into which programs unpack other people's code. Nobody opens an
/// editor there, and a missing file or a mount would break the cache, so only git's files are
/// checked.
const CACHES: &[&str] = &[
    ".bun/install",
    ".cache",
    ".cargo/git",
    ".cargo/registry",
    ".gradle/caches",
    ".local/share/pnpm/store",
    ".m2/repository",
    ".npm",
    ".nuget/packages",
    ".pub-cache",
    "Library/Caches",
    "go/pkg",
];

/// The control files of each tree. That of the `project` is first, if there is one.
pub(crate) fn partition(
    spec: &GuardSpec,
    project: Option<&Path>,
    nesting: Nesting,
) -> Vec<ControlFiles> {
    let mut builder = TreeBuilder { spec, trees: Vec::new(), claimed: BTreeSet::new() };
    if let Some(root) = project {
        builder.add_tree(root);
    }
    let grants: BTreeSet<PathBuf> = spec.writable.session_paths().filter_map(root_for).collect();
    let mut discovered = Vec::new();
    for grant in &grants {
        let is_repository = grant.join(".git").exists() || is_git_directory(grant);
        let is_in_a_tree = builder.containing_tree(grant).is_some();
        if project.is_some_and(|root| grant.starts_with(root))
            || builder.claimed.contains(grant)
            || (is_in_a_tree && !is_repository)
        {
            continue;
        }
        builder.add_tree(grant);
        if !is_cache(grant, spec) {
            discovered.extend(repositories_in(grant, nesting, project.as_slice()));
        }
    }
    for root in discovered {
        builder.add_discovered(&root);
    }
    builder.trees
}

/// Whether `directory` is in one of the user's caches.
pub(crate) fn is_cache(directory: &Path, spec: &GuardSpec) -> bool {
    let in_home = directory.strip_prefix(store::real_path(&spec.host.app_dirs.home));
    in_home.is_ok_and(|rest| CACHES.iter().any(|cache| rest.starts_with(cache)))
        && !directory.starts_with(&spec.root)
        && !directory.join(".git").exists()
}

/// The directory to guard for a grant. For one in a git directory, that is the whole git directory.
fn root_for(grant: &Path) -> Option<PathBuf> {
    let mut outside_work_trees = grant.ancestors().take_while(|above| !above.join(".git").exists());
    let root = outside_work_trees.find(|above| is_git_directory(above)).unwrap_or(grant);
    if root.is_dir() && !root.starts_with("/dev") { Some(root.to_owned()) } else { None }
}

struct TreeBuilder<'a> {
    spec: &'a GuardSpec,
    trees: Vec<ControlFiles>,
    /// The git directories that some tree guards. Worktrees share one, and only the first guards
    /// it.
    claimed: BTreeSet<PathBuf>,
}

impl TreeBuilder<'_> {
    fn add_tree(&mut self, root: &Path) {
        self.trees.push(ControlFiles::find(root, self.spec, &mut self.claimed));
    }

    fn add_discovered(&mut self, root: &Path) {
        let is_guarded = |tree: &ControlFiles| tree.root == root || tree.has_submodule_at(root);
        if self.claimed.contains(root) || self.trees.iter().any(is_guarded) {
            return;
        }
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        if (self.trees.len() as u64) < MAX_TREES.min(descriptors / DESCRIPTORS_FOR_A_TREE) {
            self.add_tree(root);
        } else if let Some(holder) =
            self.containing_tree(root).and_then(|index| self.trees.get_mut(index))
        {
            holder.add_repositories_at(root, self.spec, &mut self.claimed);
        }
    }

    fn containing_tree(&self, path: &Path) -> Option<usize> {
        containing_tree(&self.trees, path)
    }
}

/// The index of the innermost tree that holds the real path `path`.
pub(crate) fn containing_tree(trees: &[ControlFiles], path: &Path) -> Option<usize> {
    let depth_in = |tree: &ControlFiles| {
        let holding = tree.places().filter(|place| path.starts_with(place));
        holding.map(|place| place.as_os_str().len()).max()
    };
    let depths =
        trees.iter().enumerate().filter_map(|(index, tree)| Some((depth_in(tree)?, index)));
    depths.max().map(|(_, index)| index)
}
