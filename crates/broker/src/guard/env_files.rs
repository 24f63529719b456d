//! The config's say in which `.env` files are hidden.

use std::path::{Path, PathBuf};

use config_layers::PathPattern;
use project::ApprovedProject;
use store::real_path;

use crate::policy::Access;

/// Where to look for `.env` files, beside the trees that are guarded, and which to leave readable.
#[derive(Debug, Clone)]
pub(crate) struct EnvFileRules {
    reveal: Vec<PathPattern>,
    /// The project, and the other checkouts that the agent or a tool may read.
    pub(super) checkouts: Vec<PathBuf>,
}

impl EnvFileRules {
    pub(crate) fn of(project: &ApprovedProject) -> Self {
        let config = project.config();
        let mut checkouts = vec![project.bases().root.clone()];
        for grant in config.agent.read.iter().chain(&config.tools_read) {
            if grant.value.join(".git").exists() {
                checkouts.push(real_path(&grant.value));
            }
        }
        let reveal = config.agent.reveal.iter().map(|rule| rule.value.clone()).collect();
        Self { reveal, checkouts }
    }

    /// Like [`of`](Self::of), for a session that works on a draft. That has empty stand-ins already.
    pub(crate) fn for_draft(project: &ApprovedProject) -> Self {
        let mut rules = Self::of(project);
        rules.checkouts.retain(|checkout| !checkout.starts_with(&project.bases().root));
        rules
    }

    /// Like [`of`](Self::of), for only the real path `grant`, which is added to a running session.
    pub(crate) fn for_added_grant(project: &ApprovedProject, grant: &Path, access: Access) -> Self {
        let mut rules = Self::of(project);
        rules.checkouts.clear();
        if grant.is_dir() && (access == Access::Write || grant.join(".git").exists()) {
            rules.checkouts.push(grant.to_owned());
        }
        rules
    }

    pub(crate) fn is_revealed(&self, path: &Path) -> bool {
        self.reveal.iter().any(|pattern| pattern.matches_path_or_ancestor(path))
    }
}
