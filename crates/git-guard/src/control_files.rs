//! Git's control files in one tree: the hooks, configs and pointers that decide what git runs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use confine::Policy;
use git_repo::{Config, GitDirs, LinkedWorktree, NamedFiles, Repository, is_git_directory};
use store::real_path;

use crate::GuardSpec;
use crate::survey::repositories::RepositoryPaths;
use crate::survey::scope::Scope;

/// The control files of one tree. They are found from git's own directories, with no walk of the
/// work tree.
#[derive(Debug, Default)]
pub(crate) struct ControlFiles {
    pub(crate) root: PathBuf,
    /// The tree's own repository, then its submodules, then others in it that have no tree of their
    /// own.
    pub(crate) repositories: Vec<Repository>,
    /// Each `config` and `config.worktree`. The agent gets a private copy of these.
    pub(crate) configs: Vec<PathBuf>,
    /// Each repository's own directory of hooks.
    pub(crate) hook_directories: Vec<PathBuf>,
    /// The rest of what is kept read-only.
    pub(crate) read_only: Vec<PathBuf>,
    /// The real paths of those read-only files that are config.
    pub(crate) included: BTreeSet<PathBuf>,
    /// Control files that do not exist, and must not start to.
    pub(crate) absent: Vec<PathBuf>,
    /// The pointers of worktrees and submodules that the agent may remove. A mount would stop that,
    /// so they are checked whenever they change.
    pub(crate) removable: Vec<PathBuf>,
    /// Where those linked worktrees are checked out.
    pub(crate) removable_worktrees: Vec<PathBuf>,
    /// The `.git` file of each other linked worktree. Git prunes one whose file it cannot see.
    pub(crate) other_pointers: Vec<PathBuf>,
    /// Each `FETCH_HEAD` that would exist after a fetch from a configured remote.
    pub(crate) fetch_heads: Vec<PathBuf>,
    /// The real path of each `core.hooksPath`.
    pub(crate) hook_paths: Vec<PathBuf>,
    /// The real paths of the scripts that a config or a hook names, and of the links on their way.
    pub(crate) scripts: BTreeSet<PathBuf>,
    /// The user's own configs and all includes, until the plan has found the tree that holds each.
    pub(crate) named_includes: BTreeSet<PathBuf>,
    /// The names of git's aliases, in lower case.
    pub(crate) aliases: BTreeSet<String>,
    pub(crate) scope: Scope,
    /// The repositories of other trees that may get a worktree in this one.
    pub(crate) neighbours: Vec<RepositoryPaths>,
    /// What the user should know before the launch.
    pub(crate) warning: Option<String>,
    /// How many of the repositories are the tree's own and its submodules.
    own_count: usize,
}

impl ControlFiles {
    /// Finds the control files of the tree at `root`. It skips the git directories that other trees
    /// have `claimed`, and adds its own to those.
    pub(crate) fn find(root: &Path, spec: &GuardSpec, claimed: &mut BTreeSet<PathBuf>) -> Self {
        let mut found = Self { root: root.to_owned(), ..Self::default() };
        found.add_repositories_at(root, spec, claimed);
        found.own_count = found.repositories.len();
        if found.repositories.is_empty() {
            // The user's own configs hold in a repository that the agent makes here, too.
            found.add_named_in(root, spec);
        }
        found.add_named_from_above(spec);
        found
    }

    /// Guards the repository that has its work tree at `root`, or that is `root`, with its
    /// submodules.
    pub(crate) fn add_repositories_at(
        &mut self,
        root: &Path,
        spec: &GuardSpec,
        claimed: &mut BTreeSet<PathBuf>,
    ) {
        let dot_git = root.join(".git");
        let (git, work_tree) = match GitDirs::of(root) {
            Some(dirs) => (git_repo::repository_outside(root).unwrap_or(dirs.own), root),
            None if is_git_directory(root) => {
                (root.to_owned(), git_repo::main_work_tree(root).unwrap_or(root))
            }
            None => return,
        };
        if spec.can_write_in(&git) {
            for repository in Repository::with_submodules(&git, work_tree) {
                if claimed.insert(repository.common.clone()) {
                    self.add_repository(repository, spec);
                } else if repository.common == git {
                    self.add_fetch_head(&repository, spec);
                }
            }
        } else {
            self.warning = Some(format!(
                "{dot_git:?} leads to {git:?}, which is not granted, because it does not name this \
                 directory as its work tree. If it is this project's, use `--allow-write`."
            ));
        }
        if dot_git.is_symlink() {
            // Protecting a path beneath a link also keeps that link from being replaced.
            if dot_git.join("hooks").exists() {
                self.read_only.push(dot_git.join("hooks"));
            }
        } else if dot_git.is_file() {
            self.read_only.push(dot_git);
        }
    }

    /// The repository that is checked out at the tree's root, or that is the root.
    pub(crate) fn own_repository(&self) -> Option<&Repository> {
        if self.own_count > 0 { self.repositories.first() } else { None }
    }

    pub(crate) fn has_submodule_at(&self, work_tree: &Path) -> bool {
        let mut submodules = self.repositories.iter().take(self.own_count).skip(1);
        submodules.any(|submodule| submodule.work_tree == work_tree)
    }

    /// The root, and then the git directory of the tree's own repository.
    pub(crate) fn places(&self) -> impl Iterator<Item = &Path> {
        let git = self.own_repository().map(|repository| &*repository.common);
        [&*self.root].into_iter().chain(git)
    }

    /// Makes all control files read-only, for a sandbox that gets no private copies.
    pub(crate) fn protect_all(&self, policy: &mut Policy) {
        for path in self.configs.iter().chain(&self.hook_directories).chain(&self.removable) {
            protect(policy, path);
        }
        self.protect_read_only(policy);
    }

    /// Makes read-only the control files of which no sandbox gets a writable copy.
    pub(crate) fn protect_read_only(&self, policy: &mut Policy) {
        for path in &self.read_only {
            protect(policy, path);
        }
        for path in &self.other_pointers {
            policy.read_if_possible(path);
            protect(policy, path);
        }
    }

    /// The real paths of the control files that a mount keeps the agent from writing.
    pub(crate) fn protectable(&self) -> Vec<PathBuf> {
        let all = [&self.configs, &self.hook_directories, &self.read_only, &self.other_pointers];
        all.into_iter().flatten().map(|path| real_path(path)).collect()
    }

    fn add_repository(&mut self, repository: Repository, spec: &GuardSpec) {
        let git = &repository.common;
        let configs = [git.join("config"), git.join("config.worktree")];
        self.add_named_by(&configs, &repository.work_tree, spec);
        for config in configs {
            self.add_config(config, spec);
        }
        self.add_read_only(git.join("commondir"));
        self.add_hooks(git.join("hooks"));
        self.add_fetch_head(&repository, spec);
        for worktree in &repository.linked {
            self.add_worktree(worktree, &repository, spec);
        }
        let pointer = repository.work_tree.join(".git");
        let is_submodule = repository.work_tree != self.root && pointer.starts_with(&self.root);
        if is_submodule && pointer.is_file() {
            self.removable.push(pointer);
        }
        self.repositories.push(repository);
    }

    fn add_hooks(&mut self, hooks: PathBuf) {
        if hooks.symlink_metadata().is_ok_and(|meta| meta.is_dir()) {
            self.hook_directories.push(hooks);
        } else {
            self.add_read_only(hooks);
        }
    }

    fn add_fetch_head(&mut self, repository: &Repository, spec: &GuardSpec) {
        let Some(dirs) = GitDirs::of(&repository.work_tree) else { return };
        let path = dirs.own.join("FETCH_HEAD");
        let has_remote = || {
            let config = Config::read(&repository.common.join("config"));
            config.is_some_and(|config| !config.remotes().is_empty())
        };
        let is_guarded_here = dirs.common == repository.common && spec.can_write(&path);
        if is_guarded_here && (path.exists() || has_remote()) {
            self.fetch_heads.push(path);
        }
    }

    fn add_worktree(
        &mut self,
        worktree: &LinkedWorktree,
        repository: &Repository,
        spec: &GuardSpec,
    ) {
        let own_config = worktree.record.join("config.worktree");
        if own_config.exists() {
            let work_tree = worktree.work_tree.as_ref().unwrap_or(&repository.work_tree);
            self.add_named_by(std::slice::from_ref(&own_config), work_tree, spec);
        }
        match &worktree.work_tree {
            Some(work_tree) if can_remove(work_tree, spec) => {
                self.removable.push(work_tree.join(".git"));
                self.removable.push(worktree.record.join("commondir"));
                if own_config.exists() {
                    self.removable.push(own_config);
                } else {
                    self.absent.push(own_config);
                }
                self.removable_worktrees.push(work_tree.clone());
            }
            work_tree => {
                self.add_config(own_config, spec);
                self.add_read_only(worktree.record.join("commondir"));
                self.add_read_only(worktree.record.join("gitdir"));
                self.other_pointers.extend(work_tree.iter().map(|tree| tree.join(".git")));
            }
        }
    }

    /// Git in a directory above the tree may be told to run files in it.
    fn add_named_from_above(&mut self, spec: &GuardSpec) {
        let root = self.root.clone();
        // The tree's own `core.hooksPath` stays the one that counts in it.
        let own_hook_paths = std::mem::take(&mut self.hook_paths);
        for above in root.ancestors().skip(1) {
            if above.join(".git").exists() || is_git_directory(above) {
                self.add_named_in(above, spec);
                // The tree may be that repository's directory of hooks.
                if above.join("hooks") == root {
                    self.hook_paths.push(root.clone());
                }
            }
        }
        let mut from_above = std::mem::replace(&mut self.hook_paths, own_hook_paths);
        from_above.retain(|path| !self.hook_paths.contains(path));
        if self.own_count == 0 {
            self.hook_paths.append(&mut from_above);
        }
        self.scripts.extend(from_above);
    }

    /// Adds what is named for git in `directory`, whose repository this tree does not guard.
    fn add_named_in(&mut self, directory: &Path, spec: &GuardSpec) {
        let configs = match GitDirs::of(directory) {
            Some(dirs) => dirs.configs().to_vec(),
            None if is_git_directory(directory) => vec![directory.join("config")],
            None => Vec::new(),
        };
        // One of those may be a link into the tree.
        self.named_includes.extend(configs.iter().filter(|config| config.is_symlink()).cloned());
        self.add_named_by(&configs, directory, spec);
    }

    /// Notes what `configs` include, and the code that they name.
    fn add_named_by(&mut self, configs: &[PathBuf], work_tree: &Path, spec: &GuardSpec) {
        let named = NamedFiles::find(&spec.host.user_configs, configs, work_tree);
        self.hook_paths.extend(named.hook_directories);
        self.scripts.extend(named.scripts);
        self.named_includes.extend(named.includes);
        self.aliases.extend(named.aliases.iter().map(|alias| alias.to_lowercase()));
    }

    fn add_config(&mut self, path: PathBuf, spec: &GuardSpec) {
        if path.symlink_metadata().is_ok_and(|meta| meta.is_file()) {
            self.configs.push(path);
        } else {
            self.add_included(path, spec);
        }
    }

    /// Guards a config of which the agent gets no private copy.
    pub(crate) fn add_included(&mut self, path: PathBuf, spec: &GuardSpec) {
        let real = real_path(&path);
        // Where only a link on the way is writable, a change to the file itself is the user's.
        if !spec.can_write(&real) && !path.exists() {
            return;
        }
        if path.is_file() && spec.can_write(&real) {
            self.included.insert(real);
        }
        self.add_read_only(path);
    }

    fn add_read_only(&mut self, path: PathBuf) {
        if path.exists() {
            self.read_only.push(path);
        } else {
            self.absent.push(real_path(&path));
        }
    }
}

/// Makes `path` read-only in `policy`, and logs that.
pub(crate) fn protect(policy: &mut Policy, path: &Path) {
    tracing::debug!(?path, "keeping a path read-only");
    policy.protect(path);
}

/// Whether the agent can delete a directory: it lies inside one of its grants, and holds none.
fn can_remove(directory: &Path, spec: &GuardSpec) -> bool {
    spec.agent_grants.iter().any(|grant| directory.starts_with(grant))
        && !spec.writable.session_paths().any(|place| place.starts_with(directory))
}
