//! Describes the host and the project to the guard, which knows no config.

use std::path::PathBuf;
use std::sync::Arc;

use config_layers::{PathPattern, Sourced};
use git_guard::{GuardHost, GuardSpec, Pattern};
use host_context::{HostContext, find_on_path};
use project::ApprovedProject;
use session_shim::SHIM_NAME;
use store::real_path;

pub(crate) fn guard_host(host: &HostContext) -> GuardHost {
    let git = find_on_path("git".as_ref(), &host.search_path());
    GuardHost::new(host.app_dirs.clone(), &host.env, git.as_deref(), host.binary(SHIM_NAME))
}

/// `hidden` is the user's own files that no sandbox may read.
pub(crate) fn guard_spec(project: &ApprovedProject, hidden: &[PathBuf]) -> GuardSpec {
    let config = project.config();
    let agent = &config.agent;
    let root = &project.bases().root;

    let mut agent_grants: Vec<_> =
        agent.write.iter().map(|grant| real_path(&grant.value)).collect();
    agent_grants.push(root.clone());
    agent_grants.extend(git_repo::repository_outside(root));

    let mut off_limits = guard_patterns(&agent.hide);
    off_limits.extend(guard_patterns(&agent.protect));

    let mut hidden = hidden.to_vec();
    hidden.extend(config.snapshots.values().map(|snapshot| snapshot.value.path.clone()));

    GuardSpec {
        host: guard_host(project.host()),
        root: root.clone(),
        backend: config.chosen_backend(),
        writable: project.writable().clone(),
        agent_grants,
        watch: guard_patterns(&agent.watch),
        unwatch: guard_patterns(&agent.unwatch),
        off_limits,
        hidden,
        without_hard_links: Arc::default(),
    }
}

fn guard_patterns(rules: &[Sourced<PathPattern>]) -> Vec<Pattern> {
    let mut patterns = Vec::new();
    for Sourced { value: pattern, .. } in rules {
        patterns.push(Pattern::new(pattern.base(), pattern.glob().map(|glob| glob.glob())));
    }
    patterns
}
