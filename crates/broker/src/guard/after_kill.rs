//! Has the project checked even if this process is killed.

use std::ffi::OsString;

use git_guard::Guard;
use host_context::HostContext;
use records::Refusal;
use session_shim::{AfterKill, KillWatch, Shim};

/// All that the check after a kill needs of the environment. None of these holds a secret.
const VARIABLES: &[&str] =
    &["GIT_CONFIG_GLOBAL", "HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"];

/// Tells `shim`, which outlives this process, to run `airlock settle-killed` if this process dies.
/// It does nothing, and returns `None`, if the guard has nothing to check.
///
/// Call it before the guard starts, so that no kill can leave a journal open.
pub(super) fn arrange_check_after_kill(
    host: &HostContext,
    guard: &Guard,
    session_id: &str,
    shim: &mut Shim,
) -> Result<Option<KillWatch>, Refusal> {
    if !guard.has_trees() {
        return Ok(None);
    }
    let (directory, death_note) = guard.prepare_for_kill()?;
    shim.run_if_killed(check_command(host, guard, session_id), directory, death_note).map(Some)
}

/// The command that checks the trees of `guard`. It is run in the first of them.
pub(super) fn check_command(host: &HostContext, guard: &Guard, session_id: &str) -> AfterKill {
    let mut args: Vec<OsString> = vec!["settle-killed".into(), session_id.into()];
    args.extend(guard.roots().skip(1).map(OsString::from));

    let mut env = Vec::new();
    for name in VARIABLES {
        if let Some(value) = host.env.get(name) {
            env.push((name.into(), value.into()));
        }
    }

    AfterKill { program: host.main_program().into(), args, env }
}
