//! The one path by which `run`, the daemon and `mcp run` come to their sandboxes.
//!
//! An [`Assembly`] is what they all decide in the same way. The policies that come of it cannot be
//! launched without a [`Guarding`], and that cannot be had without the guard.

mod guarding;

use std::path::{Path, PathBuf};

use confine::Policy;
use host_context::{ToolchainSpec, Toolchains};
use records::Refusal;
use store::{PrivateDir, real_path};

pub(crate) use self::guarding::{
    Guarding, SessionGuard, SessionSandboxes, Workload, env_file_rules,
};
use crate::network::Trust;
use crate::sandbox::environment::CERTIFICATES;
use crate::{sandbox, unsupported};
use project::ApprovedProject;

/// What holds in every sandbox that one process starts.
#[derive(Debug)]
pub(crate) struct Assembly<'a> {
    /// The rules that each sandbox's own grants are added to.
    pub(crate) common: Policy,
    /// The user's own files that are hidden from them all.
    pub(crate) hidden: Vec<PathBuf>,
    pub(crate) toolchains: Toolchains<'a>,
    pub(crate) trust: Trust,
}

impl<'a> Assembly<'a> {
    /// It changes nothing, except that it may write certificates in `scratch`.
    pub(crate) fn decide(
        project: &'a ApprovedProject,
        scratch: Option<&PrivateDir>,
    ) -> Result<Self, Refusal> {
        unsupported::refuse(project.config())?;
        let (common, hidden) = sandbox::common(project)?;
        let toolchains = discover_toolchains(project, &hidden);
        let trust = Trust::decide(project, scratch)?;
        Ok(Self { common, hidden, toolchains, trust })
    }
}

fn discover_toolchains<'a>(project: &'a ApprovedProject, hidden: &[PathBuf]) -> Toolchains<'a> {
    let originals = project.config().snapshots.values().map(|snapshot| &snapshot.value.path);
    let mut toolchains = Toolchains::discover(ToolchainSpec {
        host: project.host(),
        root: &project.bases().root,
        writable: project.writable(),
        grants: project.config().all_grants().iter().map(|grant| real_path(grant)).collect(),
        hidden: hidden.iter().chain(originals).map(|path| real_path(path)).collect(),
        backend: project.config().chosen_backend(),
    });
    for name in CERTIFICATES {
        if let Some(certificates) = project.host().env.non_empty(name) {
            toolchains.offer(Path::new(certificates));
        }
    }
    toolchains
}
