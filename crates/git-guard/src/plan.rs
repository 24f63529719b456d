//! What a session will guard: its project, and all else that it may write.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use confine::Policy;
use records::{Code, Refusal};
use store::{FileId, StoredPath, way_to};

use crate::control_files::ControlFiles;
use crate::launch::mounts::gets_copy;
use crate::survey::programs::ProgramDirectory;
use crate::survey::repositories::Nesting;
use crate::tools::tool_directory;
use crate::trees::{self, holder_of};
use crate::{GuardSpec, file_grants};

/// It looks at git's own directories, searches the write grants for repositories, and writes no file.
#[derive(Debug)]
pub struct GuardPlan {
    pub(crate) spec: GuardSpec,
    pub(crate) trees: Vec<ControlFiles>,
    /// The watched files that are granted by themselves, if there is no tree to check them with.
    files_without_a_tree: BTreeSet<PathBuf>,
}

impl GuardPlan {
    /// For a session: the project comes first, then the other grants and the repositories in them.
    pub fn for_session(spec: GuardSpec) -> Self {
        let trees = trees::divide(&spec, Some(&spec.root), Nesting::Outermost);
        Self::of(spec, trees)
    }

    /// For an MCP server with no session around it. It may run for days, so even a repository
    /// within another cannot wait for the check at the end.
    pub fn for_server(spec: GuardSpec) -> Self {
        let trees = trees::divide(&spec, None, Nesting::All);
        Self::of(spec, trees)
    }

    fn of(spec: GuardSpec, mut trees: Vec<ControlFiles>) -> Self {
        hand_over_named_files(&mut trees, &spec);
        set_scopes(&mut trees, &spec);
        let mut files = file_grants::watched_outside(&trees, &spec);
        if let Some(first) = trees.first_mut() {
            first.scope.granted_files =
                std::mem::take(&mut files).into_iter().map(StoredPath).collect();
        }
        Self { spec, trees, files_without_a_tree: files }
    }

    /// Refuses a grant of a watched file that can be neither checked nor kept read-only.
    pub fn refuse_unguarded_files(&self) -> Result<(), Refusal> {
        match self.files_without_a_tree.first() {
            Some(file) if !self.spec.can_protect() => Err(Refusal::new(
                Code::ConfigInvalid,
                format!("{file:?} could run code later, and `landlock` cannot guard it by itself"),
                "Grant it for reading, or grant its directory. If it may change with no review, \
                 add it to `[agent.filesystem] unwatch`.",
            )),
            _ => Ok(()),
        }
    }

    /// What the user should know before the launch, escaped.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.trees.iter().flat_map(|tree| &tree.warning).map(|warning| records::escape(warning))
    }

    /// Makes every control file read-only, for a tool or an MCP server.
    pub fn protect_from_tools(&self, policy: &mut Policy) {
        if self.spec.can_protect() {
            for tree in &self.trees {
                tree.protect_all(policy);
            }
            for file in &self.files_without_a_tree {
                policy.protect(file);
            }
        }
    }

    /// Makes read-only those of which the agent will get no private copy.
    pub fn protect_from_agent(&self, policy: &mut Policy) {
        if !self.spec.can_protect() {
            return;
        }
        for tree in &self.trees {
            tree.protect_read_only(policy);
            for config in tree.configs.iter().filter(|config| !gets_copy(config, &self.spec)) {
                policy.protect(config);
            }
        }
    }

    /// Adds stand-ins for the private copies, to a policy that is only to be explained. A launch
    /// finds those that are deeper in the tree too.
    pub fn sketch_copies(&self, policy: &mut Policy) {
        let stand_in = &self.spec.host.app_dirs.data;
        for tree in self.trees.iter().filter(|_| self.spec.can_protect()) {
            let has_copies = self.spec.backend.has_mounts();
            let mut directories = git_repo::children(&tree.top);
            directories
                .retain(|path| has_copies && path.file_name().and_then(tool_directory).is_some());
            for hooks in &tree.hook_directories {
                if has_copies && tree.top == self.spec.root {
                    directories.push(hooks.clone());
                } else {
                    policy.protect(hooks);
                }
            }
            for directory in directories {
                policy.private_copy(directory, stand_in, None::<&str>);
            }
        }
    }
}

/// One repository's config may name a file in another tree. The tree that holds a file guards it.
fn hand_over_named_files(trees: &mut [ControlFiles], spec: &GuardSpec) {
    let mut scripts = BTreeSet::new();
    let mut includes = BTreeSet::new();
    for index in 0..trees.len() {
        let Some(tree) = trees.get_mut(index) else { continue };
        scripts.append(&mut tree.scripts);
        includes.append(&mut tree.named_includes);
        let hook_paths = std::mem::take(&mut tree.hook_paths);
        let is_own = |path: &PathBuf| holder_of(trees, path).is_none_or(|holder| holder == index);
        let (own, others): (Vec<PathBuf>, Vec<PathBuf>) = hook_paths.into_iter().partition(is_own);
        scripts.extend(others);
        if let Some(tree) = trees.get_mut(index) {
            tree.hook_paths = own;
        }
    }
    for script in scripts.into_iter().filter(|script| spec.can_write(script)) {
        if let Some(holder) = holder_of(trees, &script).and_then(|holder| trees.get_mut(holder)) {
            holder.scripts.insert(script);
        } else if let Some(first) = trees.first_mut() {
            // It is a grant of one file, which no walk comes to.
            first.removable.push(script);
        }
    }
    let mut handed_over = BTreeSet::new();
    for include in includes {
        let (links, real) = way_to(&include);
        let mut way = [&real].into_iter().chain(&links);
        let Some(writable) = way.find(|path| spec.can_write(path)) else { continue };
        let holder = holder_of(trees, writable).unwrap_or(0);
        if let Some(tree) = trees.get_mut(holder)
            && handed_over.insert(real.clone())
        {
            tree.add_included(include, spec);
        }
    }
}

fn set_scopes(trees: &mut [ControlFiles], spec: &GuardSpec) {
    let program_directories = ProgramDirectory::all_for(spec);
    let aliases: BTreeSet<String> = trees.iter().flat_map(|tree| tree.aliases.clone()).collect();
    let mut places = Vec::new();
    for (index, tree) in trees.iter().enumerate() {
        let own_git = tree.own_repository().map(|repository| &*repository.common);
        let submodules =
            tree.repositories.iter().map(|it| &*it.common).filter(|_| own_git.is_some());
        for place in [&*tree.top].into_iter().chain(submodules) {
            places.extend(FileId::at(place).map(|id| (index, (id, StoredPath(place.to_owned())))));
        }
    }
    let repositories: Vec<(PathBuf, PathBuf)> = trees
        .iter()
        .filter_map(ControlFiles::own_repository)
        .map(|repository| (repository.common.clone(), repository.work_tree.clone()))
        .collect();

    for (index, tree) in trees.iter_mut().enumerate() {
        let top: &Path = &tree.top;
        let others = places.iter().filter(|(owner, _)| *owner != index);
        tree.scope.other_trees = others.map(|(_, place)| place.clone()).collect();
        tree.scope.program_directories =
            program_directories.iter().map(|directory| directory.relative_to(top)).collect();
        if !program_directories.is_empty() {
            tree.scope.aliases.clone_from(&aliases);
        }
        if !top.join(".git").exists() && top != spec.root {
            let is_near = |work_tree: &Path| work_tree.starts_with(top) || work_tree == spec.root;
            tree.neighbours = repositories.iter().filter(|it| is_near(&it.1)).cloned().collect();
        }
    }
}
