//! What a session will guard: its project, and all else that it may write.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use confine::Policy;
use records::{Code, Refusal};
use store::{AppDirs, FileId, StoredPath, links_and_real_path};
use tracing::{debug, debug_span};

use crate::config::redaction;
use crate::control_files::{ControlFiles, protect};
use crate::survey::hard_links::separate_granted_file;
use crate::survey::programs::ProgramDirectory;
use crate::survey::repositories::{Nesting, RepositoryPaths};
use crate::tools::tool_directory;
use crate::trees::{self, containing_tree};
use crate::{GuardSpec, file_grants};

/// The trees that a session may write, and the control files in each.
///
/// Making a plan reads git's own directories and searches the write grants for repositories. It
/// writes no file.
#[derive(Debug)]
pub struct GuardPlan {
    pub(crate) spec: GuardSpec,
    pub(crate) trees: Vec<ControlFiles>,
    /// The watched files that are granted by themselves, if there is no tree to check them with.
    files_without_a_tree: BTreeSet<PathBuf>,
    /// The roots of the trees that the session's other guards have.
    pub(crate) guarded_elsewhere: Vec<PathBuf>,
}

impl GuardPlan {
    /// For a session: the project comes first, then the other grants and the repositories in them.
    pub fn for_session(spec: GuardSpec) -> Self {
        Self::new(spec.clone(), Some(&spec.root), Nesting::Outermost)
    }

    /// For a session that works on a draft. Its `spec` has the project among neither kind of grant.
    pub fn for_draft(spec: GuardSpec) -> Self {
        Self::new(spec, None, Nesting::Outermost)
    }

    /// For an MCP server with no session around it. It may run for days, so even a repository
    /// within another cannot wait for the check at the end.
    pub fn for_server(spec: GuardSpec) -> Self {
        Self::new(spec, None, Nesting::All)
    }

    fn new(mut spec: GuardSpec, project: Option<&Path>, nesting: Nesting) -> Self {
        let _span = debug_span!("plan the guard").entered();
        spec.host.backend = Some(spec.backend);

        let mut trees = trees::partition(&spec, project, nesting);
        assign_named_files(&mut trees, &spec);
        set_scopes(&mut trees, &spec);
        for tree in &trees {
            debug!(root = ?tree.root, repositories = tree.repositories.len(), "guarding a tree");
        }

        let mut files = file_grants::watched_outside(&trees, &spec);
        if let Some(first) = trees.first_mut() {
            first.scope.granted_files =
                std::mem::take(&mut files).into_iter().map(StoredPath).collect();
        }
        Self { spec, trees, files_without_a_tree: files, guarded_elsewhere: Vec::new() }
    }

    /// A plan with no trees, whose guard only hides `.env` files.
    pub fn for_reading(mut spec: GuardSpec) -> Self {
        spec.host.backend = Some(spec.backend);
        Self {
            spec,
            trees: Vec::new(),
            files_without_a_tree: BTreeSet::new(),
            guarded_elsewhere: Vec::new(),
        }
    }

    /// Reduces the plan of a whole session to what its new write grant, the real path `grant`, adds.
    /// It returns `None` if that cannot be guarded while the session runs.
    ///
    /// `guarded` are the roots of the trees that have a guard already, and `agents_own` are the places
    /// that the agent could write before.
    pub fn for_added_grant(
        mut self,
        grant: &Path,
        guarded: &[PathBuf],
        agents_own: &[PathBuf],
    ) -> Option<Self> {
        // A watched file is checked with the project, whose journal is open by now.
        let mut granted_files = self.trees.iter().flat_map(|tree| &tree.scope.granted_files);
        if granted_files.any(|file| file.0 == grant) || self.files_without_a_tree.contains(grant) {
            return None;
        }
        for tree in self.trees.iter().filter(|tree| guarded.contains(&tree.root)) {
            // Its guard has given the agent no private copies, since only a tool could write there.
            let is_new_to_agent = !agents_own.iter().any(|own| tree.root.starts_with(own))
                && (tree.root.starts_with(grant) || grant.starts_with(&tree.root));
            if is_new_to_agent && !tree.repositories.is_empty() {
                return None;
            }
        }

        self.trees.retain(|tree| !guarded.contains(&tree.root));
        for tree in &mut self.trees {
            tree.scope.granted_files.clear();
            for root in guarded {
                let identity = FileId::at(root);
                tree.scope.other_trees.extend(identity.map(|it| (it, StoredPath(root.clone()))));
            }
        }
        self.files_without_a_tree.clear();
        self.guarded_elsewhere = guarded.to_vec();
        Some(self)
    }

    /// Gives a file that is granted by itself an inode of its own, as the start of a guard does.
    pub fn separate_links_of(file: &Path, app_dirs: &AppDirs) -> Result<(), Refusal> {
        separate_granted_file(file, app_dirs)
    }

    /// Spares the survey a second look at each file in these real `directories`. The caller has just
    /// seen that none of those has another name.
    pub fn trust_link_counts_in(&mut self, directories: HashSet<PathBuf>) {
        self.spec.without_hard_links = directories.into();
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
                protect(policy, file);
            }
        }
    }

    /// Makes read-only the control files of which the agent will get no private copy.
    pub fn protect_from_agent(&self, policy: &mut Policy) {
        if !self.spec.can_protect() {
            return;
        }
        for tree in &self.trees {
            tree.protect_read_only(policy);
            for config in &tree.configs {
                if !self.spec.gets_private_copy(config) {
                    protect(policy, config);
                }
            }
        }
        for file in &self.files_without_a_tree {
            protect(policy, file);
        }
    }

    /// Redacts the credentials in the repositories that a read grant of the real path `grant`
    /// shows. The files for which `has_other_rule` holds are left as they are.
    pub fn redact_credentials_in(
        grant: &Path,
        has_other_rule: impl Fn(&Path) -> bool,
        policy: &mut Policy,
    ) {
        redaction::redact_read_grant(grant, has_other_rule, policy);
    }

    /// Adds placeholders for the private copies, to a policy that is only to be explained. A real
    /// launch also finds the tools' directories that are deeper in the tree.
    pub fn add_copies_for_dry_run(&self, policy: &mut Policy) {
        if !self.spec.can_protect() {
            return;
        }
        let stand_in = &self.spec.host.app_dirs.data;
        let has_copies = self.spec.backend.has_mounts();
        for tree in &self.trees {
            let mut directories = git_repo::children(&tree.root);
            directories
                .retain(|path| has_copies && path.file_name().and_then(tool_directory).is_some());
            for hooks in &tree.hook_directories {
                if has_copies && tree.root == self.spec.root {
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
fn assign_named_files(trees: &mut [ControlFiles], spec: &GuardSpec) {
    let mut scripts = BTreeSet::new();
    let mut includes = BTreeSet::new();
    for index in 0..trees.len() {
        let Some(tree) = trees.get_mut(index) else { continue };
        scripts.append(&mut tree.scripts);
        includes.append(&mut tree.named_includes);
        let hook_paths = std::mem::take(&mut tree.hook_paths);
        let is_own =
            |path: &PathBuf| containing_tree(trees, path).is_none_or(|holder| holder == index);
        let (own, others): (Vec<PathBuf>, Vec<PathBuf>) = hook_paths.into_iter().partition(is_own);
        scripts.extend(others);
        if let Some(tree) = trees.get_mut(index) {
            tree.hook_paths = own;
        }
    }
    for script in scripts.into_iter().filter(|script| spec.can_write(script)) {
        if let Some(holder) =
            containing_tree(trees, &script).and_then(|holder| trees.get_mut(holder))
        {
            holder.scripts.insert(script);
        } else if let Some(first) = trees.first_mut() {
            // It is a grant of one file, which no walk comes to.
            first.removable.push(script);
        }
    }
    let mut assigned = BTreeSet::new();
    for include in includes {
        let (links, real) = links_and_real_path(&include);
        let mut traversed = [&real].into_iter().chain(&links);
        let Some(writable) = traversed.find(|path| spec.can_write(path)) else { continue };
        let holder = containing_tree(trees, writable).unwrap_or(0);
        if let Some(tree) = trees.get_mut(holder)
            && assigned.insert(real.clone())
        {
            tree.add_included(include, spec);
        }
    }
}

/// The root or a git directory of one tree.
struct TreeDirectory {
    tree_index: usize,
    identity: FileId,
    path: PathBuf,
}

/// Tells each tree which directories belong to other trees, and which are on the user's `PATH`.
fn set_scopes(trees: &mut [ControlFiles], spec: &GuardSpec) {
    let program_directories = ProgramDirectory::all_for(spec);
    let aliases: BTreeSet<String> = trees.iter().flat_map(|tree| tree.aliases.clone()).collect();
    let mut places = Vec::new();
    for (index, tree) in trees.iter().enumerate() {
        let mut directories = vec![&tree.root];
        if tree.own_repository().is_some() {
            directories.extend(tree.repositories.iter().map(|repository| &repository.common));
        }
        for directory in directories {
            if let Some(identity) = FileId::at(directory) {
                places.push(TreeDirectory { tree_index: index, identity, path: directory.clone() });
            }
        }
    }
    let repositories: Vec<RepositoryPaths> =
        trees.iter().filter_map(ControlFiles::own_repository).map(RepositoryPaths::of).collect();

    for (index, tree) in trees.iter_mut().enumerate() {
        let root: &Path = &tree.root;
        let others = places.iter().filter(|place| place.tree_index != index);
        tree.scope.other_trees =
            others.map(|place| (place.identity, StoredPath(place.path.clone()))).collect();
        tree.scope.program_directories =
            program_directories.iter().map(|directory| directory.relative_to(root)).collect();
        if !program_directories.is_empty() {
            tree.scope.aliases.clone_from(&aliases);
        }
        if !root.join(".git").exists() && root != spec.root {
            let is_near = |checkout: &&RepositoryPaths| {
                checkout.work_tree.starts_with(root) || checkout.work_tree == spec.root
            };
            tree.neighbours = repositories.iter().filter(is_near).cloned().collect();
        }
    }
}
