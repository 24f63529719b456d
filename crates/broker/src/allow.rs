//! Opens a host for a project's running sessions.

use host_context::HostContext;
use records::{Code, HostPattern, Refusal};

use crate::service::control::{Order, order};
use crate::{Project, Selection, Sessions};

/// What became of the local file's approval when a host was saved in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Saved {
    /// It was approved, or did not exist, and is approved now.
    Approved,
    /// It had changes that the user has not seen, and still needs approval.
    Unapproved,
}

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

/// Allowing a host that a denial covers whole would do nothing.
pub(crate) fn refuse_if_denied(
    pattern: &HostPattern,
    denied: &[HostPattern],
) -> Result<(), Refusal> {
    let one_host = records::Host::from_authority(pattern.to_string().as_bytes()).ok();
    let covers = |rule: &&HostPattern| {
        let on_its_port = rule.port().is_none() || rule.port() == pattern.port();
        *rule == pattern
            || (on_its_port && one_host.as_ref().is_some_and(|(host, _)| rule.covers(host)))
    };
    denied.iter().find(covers).map_or(Ok(()), |rule| {
        let cause = format!("{pattern} is denied by \"{rule}\", and a denial always wins");
        Err(Refusal::new(
            Code::HostDenied,
            cause,
            "Take it out of `[network] deny`, and start again.",
        ))
    })
}
