//! Gives a takeover its config, its log, and a `PATH` that no sandbox can have written.

use host_context::HostContext;
use records::{DAEMON_NAME, HostPattern, Refusal};
use takeover::{DesktopKind, Request, Role, Takeover};

use crate::log::Log;
use project::{Project, Selection};

/// The name of its log, which is no project's.
pub(crate) const LOG: &str = "takeover";

/// Where Linux, macOS, NixOS and WSL install the desktop's tools. Only an administrator writes there.
const SYSTEM_DIRECTORIES: &str =
    "/usr/bin:/bin:/usr/sbin:/sbin:/run/current-system/sw/bin:/mnt/c/Windows/System32";

/// It reads no config, so the settings can be restored whatever has become of that.
pub fn open_takeover(caller: &HostContext) -> Result<Takeover, Refusal> {
    let programs = ["airlock", DAEMON_NAME].map(|name| caller.binary(name));
    // The settings must be restored even if it is not known what sandboxes could write. `on`
    // refuses in that case, and `doctor` names the record.
    let search_path =
        project::safe_search_path(caller).unwrap_or_else(|_| SYSTEM_DIRECTORIES.into());
    Takeover::open(&caller.app_dirs, caller.env.clone(), search_path, programs)
}

/// What `on` asks for, with the global layer's `[takeover]`.
pub fn takeover_request(
    caller: HostContext,
    port: Option<u16>,
    desktop: Option<DesktopKind>,
) -> Result<Request, Refusal> {
    caller.check_version(DAEMON_NAME)?;
    let project = Project::read(caller, &Selection::GlobalOnly)?.users_own()?;
    let config = project.config();
    let [deny, bypass] = [&config.takeover_deny, &config.takeover_bypass]
        .map(|list| list.iter().map(|it| it.value.clone()).collect::<Vec<HostPattern>>());
    Ok(Request::new(port, desktop, [&deny, &bypass]))
}

/// Makes this process one of a takeover's.
pub fn play_takeover_role(caller: &HostContext, role: Role) -> Result<(), Refusal> {
    crate::daemon::close_inherited_descriptors();
    let log = Log::named(&caller.app_dirs, LOG.into(), LOG.into(), None);
    open_takeover(caller)?.play(role, move |event| log.record(event))
}
