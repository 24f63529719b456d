//! Finds every stored record that cannot be read, so that one does not hide the next.

use git_guard::Unsettled;
use host_context::HostContext;
use records::Refusal;
use store::{OnceWritable, ProjectState};
use trust_ledger::Ledger;

use crate::snapshots;

/// A refusal for each such record, and for each kind of record that could not be listed.
pub(super) fn find(caller: &HostContext) -> Vec<Refusal> {
    let places = &caller.app_dirs;
    let kinds = [
        OnceWritable::read(places).map(|_| Vec::new()),
        ProjectState::unreadable_records(places),
        Ledger::open(places).and_then(|ledger| ledger.unreadable_records()),
        agent_home::unreadable_records(places),
        Unsettled::find(&crate::guard::host(caller), None).map(|unsettled| unsettled.unreadable),
        stray_work::unreadable_records(places),
        mcp_manage::unreadable_records(places),
        snapshots::unreadable_manifests(caller),
    ];
    let mut refusals = Vec::new();
    for kind in kinds {
        match kind {
            Ok(found) => refusals.extend(found),
            Err(refusal) => refusals.push(refusal),
        }
    }
    refusals
}
