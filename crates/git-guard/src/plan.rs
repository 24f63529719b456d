//! What a session will guard: its project, and each other repository that it may write.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use confine::Policy;

use crate::GuardSpec;
use crate::control_files::ControlFiles;
use crate::launch::mounts::gets_copy;
use crate::tools::tool_directory;

/// How far beneath an MCP server's grant to look for repositories, and in how many directories.
const MAX_DEPTH: usize = 3;
const MAX_DIRECTORIES: usize = 2000;

/// It looks at git's own directories, walks no work tree, and changes nothing.
#[derive(Debug)]
pub struct GuardPlan {
    pub(crate) spec: GuardSpec,
    pub(crate) trees: Vec<ControlFiles>,
}

impl GuardPlan {
    /// For a session: the project comes first, then the repository at the top of each other grant.
    pub fn for_session(spec: GuardSpec) -> Self {
        let is_other_repository =
            |place: &&Path| !place.starts_with(&spec.root) && place.join(".git").exists();
        let others: BTreeSet<&Path> = spec.writable.places().filter(is_other_repository).collect();
        let tops = [&*spec.root].into_iter().chain(others);
        let trees = tops.map(|top| ControlFiles::find(top, &spec)).collect();
        Self { spec, trees }
    }

    /// For an MCP server with no session around it: the repositories near the top of its grants.
    pub fn for_server(spec: GuardSpec) -> Self {
        let tops: BTreeSet<PathBuf> = spec.writable.places().flat_map(repositories_in).collect();
        let trees = tops.iter().map(|top| ControlFiles::find(top, &spec)).collect();
        Self { spec, trees }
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
        let stand_in = &self.spec.host.places.data;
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

/// The nearest first. It follows no link, and does not look inside a repository.
fn repositories_in(grant: &Path) -> Vec<PathBuf> {
    let mut pending = VecDeque::from([(grant.to_owned(), 0)]);
    let mut found = Vec::new();
    for _ in 0..MAX_DIRECTORIES {
        let Some((directory, depth)) = pending.pop_front() else { break };
        if directory.join(".git").exists() {
            found.push(directory);
        } else if depth < MAX_DEPTH && !directory.ends_with("node_modules") {
            for child in git_repo::children(&directory) {
                if child.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
                    pending.push_back((child, depth + 1));
                }
            }
        }
    }
    found
}
