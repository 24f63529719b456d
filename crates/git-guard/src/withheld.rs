//! Finds what a copy of the project must not have, because no sandbox may read it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use git_repo::Repository;
use records::Refusal;

use crate::GuardPlan;
use crate::config::redaction::Redactions;
use crate::env_files::{self, EnvFiles};
use crate::state::tree::Tree;
use crate::survey::repositories::git_directories_in;

/// The project's files that hold secrets, by their real paths.
#[derive(Debug, Default)]
pub struct Withheld {
    /// The `.env` files that git does not track.
    pub env_files: BTreeSet<PathBuf>,
    /// Git's files that have something to withhold, each with what an agent may see of it.
    pub git_files: BTreeMap<PathBuf, Vec<u8>>,
}

impl Withheld {
    /// Searches the project of `plan`, and the repositories in `git_directories`, which may lie outside it.
    pub fn find(
        plan: &GuardPlan,
        git_directories: &[PathBuf],
        is_revealed: &dyn Fn(&Path) -> bool,
    ) -> Result<Self, Refusal> {
        let spec = &plan.spec;
        let root = &spec.root;
        let tree = Tree::open(&spec.host, root)?;
        let found = env_files::find_in(vec![root.clone()]);
        let env_files = EnvFiles { tree: &tree, spec, root, is_revealed }.choose(&found)?;

        let mut redactions = Redactions::default();
        for git in git_directories.iter().chain(&git_directories_in(root)).collect::<BTreeSet<_>>()
        {
            let work_tree = git_repo::main_work_tree(git).unwrap_or(root);
            for repository in Repository::with_submodules(git, work_tree) {
                redactions.add_repository_with_logs(&repository);
            }
        }
        for path in plan.trees.iter().take(1).flat_map(|project| &project.included) {
            redactions.add_config(path, root, 0);
        }
        Ok(Self { env_files, git_files: redactions.for_agent() })
    }
}
