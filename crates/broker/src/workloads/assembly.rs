//! The one path by which `run`, the daemon and `mcp run` come to their sandboxes.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use host_context::{ToolchainSpec, Toolchains, read_package_settings};
use package_settings::UserSettings;
use project::ApprovedProject;
use records::{Host, Refusal};
use store::{PrivateDir, real_path};

use crate::egress::{CaBundles, UpstreamProxies};
use crate::policy::environment::CERTIFICATES;
use crate::policy::{BasePolicy, etc, log_network_grants, refuse_unsupported_settings};

/// Where a sandbox finds the approved copies of the project files that its command names.
pub(super) const APPROVED_PROGRAMS: &str = "/.airlock/programs";

/// What is the same for every sandbox that one process starts.
#[derive(Debug)]
pub(crate) struct Assembly<'a> {
    pub(crate) project: &'a ApprovedProject,
    pub(crate) base: BasePolicy,
    pub(crate) toolchains: Toolchains<'a>,
    pub(crate) ca_bundles: CaBundles,
    pub(crate) upstream_proxies: UpstreamProxies,
    pub(crate) packages: UserSettings,
    /// The names that lead to a sandbox's own loopback.
    pub(crate) own_names: Vec<(Host, IpAddr)>,
}

impl<'a> Assembly<'a> {
    /// It changes nothing, except that it may create files for certificates in `scratch`.
    pub(crate) fn plan(
        project: &'a ApprovedProject,
        scratch: Option<&PrivateDir>,
    ) -> Result<Self, Refusal> {
        refuse_unsupported_settings(project.config())?;
        log_network_grants(project.config());
        let base = BasePolicy::for_project(project)?;
        let toolchains = discover_toolchains(project, &base.hidden);
        let upstream_proxies = UpstreamProxies::of(project)?;
        let packages = read_package_settings(project.host(), project.writable());
        let ca_bundles = CaBundles::plan(project, &upstream_proxies, &packages, scratch)?;
        let own_names = etc::own_names(&project.config().egress());
        Ok(Self { project, base, toolchains, ca_bundles, upstream_proxies, packages, own_names })
    }
}

fn discover_toolchains<'a>(project: &'a ApprovedProject, hidden: &[PathBuf]) -> Toolchains<'a> {
    let _phase = tracing::debug_span!("find toolchains").entered();
    let config = project.config();
    let snapshot_sources = config.snapshots.values().map(|snapshot| &snapshot.value.path);
    let mut toolchains = Toolchains::discover(ToolchainSpec {
        host: project.host(),
        root: &project.bases().root,
        writable: project.writable(),
        grants: config.all_grants().iter().map(|grant| real_path(grant)).collect(),
        hidden: hidden.iter().chain(snapshot_sources).map(|path| real_path(path)).collect(),
        backend: config.chosen_backend(),
    });
    for name in CERTIFICATES {
        if let Some(certificates) = project.host().env.non_empty(name) {
            toolchains.offer(Path::new(certificates));
        }
    }
    toolchains
}
