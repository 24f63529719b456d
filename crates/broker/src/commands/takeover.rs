//! Gives a takeover its config, its log, and a `PATH` that no sandbox can have written.

use config_layers::Sourced;
use host_context::HostContext;
use project::{Project, Selection};
use records::{DAEMON_NAME, HostPattern, Refusal};
use takeover::{DesktopKind, Programs, Request, Role, Takeover};

use crate::events::EventLog;
use crate::secrets::close_inherited_descriptors;

/// Where Linux, macOS, NixOS and WSL install the desktop's tools. Only an administrator writes there.
const SYSTEM_DIRECTORIES: &str =
    "/usr/bin:/bin:/usr/sbin:/sbin:/run/current-system/sw/bin:/mnt/c/Windows/System32";

/// Opens the user's takeover. It reads no config, so the settings can be restored whatever has
/// become of that.
pub fn open_takeover(host: &HostContext) -> Result<Takeover, Refusal> {
    let programs = Programs { airlock: host.binary("airlock"), daemon: host.binary(DAEMON_NAME) };
    // The settings must be restored even if it is not known what sandboxes could write. `on`
    // refuses in that case, and `doctor` names the record.
    let search_path = project::safe_search_path(host).unwrap_or_else(|refusal| {
        tracing::debug!(code = %refusal.code(), "using only the system's PATH");
        SYSTEM_DIRECTORIES.into()
    });
    Takeover::new(&host.app_dirs, host.env.clone(), search_path, programs)
}

/// What `airlock takeover on` asks for, with the global layer's `[takeover]`.
pub fn takeover_request(
    host: HostContext,
    port: Option<u16>,
    desktop: Option<DesktopKind>,
) -> Result<Request, Refusal> {
    host.check_version(DAEMON_NAME)?;
    let project = Project::read(host, &Selection::GlobalOnly)?.global_only()?;
    let deny = patterns(&project.config().takeover_deny);
    let bypass = patterns(&project.config().takeover_bypass);
    Ok(Request::new(port, desktop, &deny, &bypass))
}

/// Makes this process one of a takeover's.
pub fn run_takeover_role(host: &HostContext, role: Role) -> Result<(), Refusal> {
    close_inherited_descriptors();
    let log = EventLog::for_takeover(&host.app_dirs);
    open_takeover(host)?.run_role(role, move |event| log.record(event))
}

fn patterns(rules: &[Sourced<HostPattern>]) -> Vec<HostPattern> {
    rules.iter().map(|rule| rule.value.clone()).collect()
}
