//! Git's control files in one tree: the hooks, configs and pointers that decide what git runs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use confine::Policy;
use git_repo::{Config, GitDirs, LinkedWorktree, NamedFiles, Repository};
use store::real_path;

use crate::GuardSpec;

/// It is found from git's own directories, with no walk of the work tree.
#[derive(Debug, Default)]
pub(crate) struct ControlFiles {
    pub(crate) top: PathBuf,
    /// The tree's own repository, and then its submodules.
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
    /// The real paths of the scripts that a config names, or that a hook links to.
    pub(crate) scripts: Vec<PathBuf>,
    pub(crate) warning: Option<String>,
}

impl ControlFiles {
    pub(crate) fn find(top: &Path, spec: &GuardSpec) -> Self {
        let mut found = Self { top: top.to_owned(), ..Self::default() };
        let dot_git = top.join(".git");
        let Some(dirs) = GitDirs::of(top) else { return found };
        let git = git_repo::repository_outside(top).unwrap_or(dirs.own);
        if spec.can_write(&git) {
            for repository in Repository::with_submodules(&git, top) {
                found.add_repository(repository, spec);
            }
        } else {
            found.warning = Some(format!(
                "{dot_git:?} leads to {git:?}, which is not granted, because it does not name this \
                 directory as its work tree. If it is this project's, use `--allow-write`."
            ));
        }
        if dot_git.is_symlink() {
            // A rule beneath a link keeps that link in its place.
            if dot_git.join("hooks").exists() {
                found.read_only.push(dot_git.join("hooks"));
            }
        } else if dot_git.is_file() {
            found.read_only.push(dot_git);
        }
        found
    }

    /// Makes all of them read-only, for a sandbox that gets no private copies.
    pub(crate) fn protect_all(&self, policy: &mut Policy) {
        for path in self.configs.iter().chain(&self.hook_directories).chain(&self.removable) {
            policy.protect(path);
        }
        self.protect_read_only(policy);
    }

    /// Protects those of which no sandbox gets a writable copy.
    pub(crate) fn protect_read_only(&self, policy: &mut Policy) {
        for path in &self.read_only {
            policy.protect(path);
        }
        for path in &self.other_pointers {
            policy.read_if_possible(path).protect(path);
        }
    }

    /// The real paths of those that a mount keeps from the agent.
    pub(crate) fn coverable(&self) -> Vec<PathBuf> {
        let all = [&self.configs, &self.hook_directories, &self.read_only, &self.other_pointers];
        all.into_iter().flatten().map(|path| real_path(path)).collect()
    }

    fn add_repository(&mut self, repository: Repository, spec: &GuardSpec) {
        let git = &repository.common;
        let configs = [git.join("config"), git.join("config.worktree")];
        self.add_named_by(&configs, &repository.work_tree, spec);
        for config in configs {
            self.add_config(config);
        }
        self.add_read_only(git.join("commondir"));
        self.add_hooks(git.join("hooks"));
        self.add_fetch_head(&repository);
        for worktree in &repository.linked {
            self.add_worktree(worktree, &repository, spec);
        }
        let pointer = repository.work_tree.join(".git");
        let is_submodule = repository.work_tree != self.top && pointer.starts_with(&self.top);
        if is_submodule && pointer.is_file() {
            self.removable.push(pointer);
        }
        self.repositories.push(repository);
    }

    fn add_hooks(&mut self, hooks: PathBuf) {
        for hook in git_repo::children(&hooks) {
            if hook.is_symlink() {
                self.scripts.push(real_path(&hook));
            }
        }
        if hooks.symlink_metadata().is_ok_and(|meta| meta.is_dir()) {
            self.hook_directories.push(hooks);
        } else {
            if hooks.is_symlink() {
                self.scripts.push(real_path(&hooks));
            }
            self.add_read_only(hooks);
        }
    }

    fn add_fetch_head(&mut self, repository: &Repository) {
        let Some(dirs) = GitDirs::of(&repository.work_tree) else { return };
        let path = dirs.own.join("FETCH_HEAD");
        let has_remote = || {
            let config = Config::read(&repository.common.join("config"));
            config.is_some_and(|config| !config.remotes().is_empty())
        };
        if dirs.common == repository.common && (path.exists() || has_remote()) {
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
                self.add_config(own_config);
                self.add_read_only(worktree.record.join("commondir"));
                self.add_read_only(worktree.record.join("gitdir"));
                self.other_pointers.extend(work_tree.iter().map(|tree| tree.join(".git")));
            }
        }
    }

    /// Guards what `configs` include, and watches the code that they name.
    fn add_named_by(&mut self, configs: &[PathBuf], work_tree: &Path, spec: &GuardSpec) {
        let named = NamedFiles::find(&spec.host.user_configs, configs, work_tree);
        self.hook_paths.extend(named.hook_directories);
        self.scripts.extend(named.scripts);
        for file in named.includes {
            let resolved = confine::resolve(&file);
            if resolved.is_ok_and(|resolved| spec.writable.influence(&resolved).is_some()) {
                self.add_included(file);
            }
        }
    }

    fn add_config(&mut self, path: PathBuf) {
        if path.symlink_metadata().is_ok_and(|meta| meta.is_file()) {
            self.configs.push(path);
        } else {
            self.add_included(path);
        }
    }

    fn add_included(&mut self, path: PathBuf) {
        if path.is_file() {
            self.included.insert(real_path(&path));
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

/// Whether the agent can delete a directory: it lies inside one of its grants, and holds none.
fn can_remove(directory: &Path, spec: &GuardSpec) -> bool {
    spec.agent_grants.iter().any(|grant| directory.starts_with(grant))
        && !spec.writable.places().any(|place| place.starts_with(directory))
}
