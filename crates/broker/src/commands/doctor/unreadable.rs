//! Finds every stored record that cannot be read, so that one does not hide the next.

use git_guard::PendingWork;
use host_context::HostContext;
use records::Refusal;
use store::{ProjectState, WritableHistory};
use trust_ledger::Ledger;

use crate::guard::guard_host;
use crate::policy::snapshots::snapshot_store;

/// A refusal for each such record, and for each kind of record that could not be listed.
pub(super) fn find(host: &HostContext) -> Vec<Refusal> {
    let app_dirs = &host.app_dirs;
    let kinds = [
        WritableHistory::read(app_dirs).map(|_| Vec::new()),
        ProjectState::unreadable_records(app_dirs),
        Ledger::open(app_dirs).and_then(|ledger| ledger.unreadable_records()),
        agent_home::unreadable_records(app_dirs),
        PendingWork::find(&guard_host(host), None).map(|unsettled| unsettled.unreadable),
        stray_work::unreadable_records(app_dirs),
        checkpoint::unreadable_records(app_dirs),
        mcp_manage::unreadable_records(app_dirs),
        snapshot_store(host).unreadable_manifests(),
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
