//! Opens a host for a project's running sessions.

use host_context::HostContext;
use records::{HostPattern, Refusal};

use crate::Sessions;
use crate::service::control::{Order, order};
use project::{Project, Selection};

/// Returns how many sessions now allow `pattern`.
pub fn allow_now(
    caller: &HostContext,
    selection: &Selection,
    pattern: &HostPattern,
) -> Result<usize, Refusal> {
    let sessions = Sessions::of(caller, &Project::root(caller, selection)?)?;
    for session in &sessions {
        order::<()>(&caller.app_dirs.runtime, &session.id, Order::Allow(pattern.to_string()))?;
    }
    Ok(sessions.len())
}
