//! `airlock allow`: opens a host for a project's running sessions.

use host_context::HostContext;
use project::{Project, Selection};
use records::{HostPattern, Refusal};

use crate::control::{ControlRequest, Sessions, request_of_session};

/// Adds `pattern` to the allowlist of each running session of the project. Returns how many there are.
pub fn allow_now(
    host: &HostContext,
    selection: &Selection,
    pattern: &HostPattern,
) -> Result<usize, Refusal> {
    let sessions = Sessions::of_project(host, &Project::root(host, selection)?)?;
    for session in &sessions {
        let request = ControlRequest::Allow(pattern.to_string());
        request_of_session::<()>(&host.app_dirs, &session.id, request)?;
    }
    Ok(sessions.len())
}
