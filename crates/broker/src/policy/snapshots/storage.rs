//! Where the user's snapshots are stored.

use std::path::Path;

use host_context::HostContext;
use records::{Code, Refusal};
use snapshot::{Exclusions, Snapshot, SnapshotStore};
use store::{PrivateDir, real_path};

/// The store for this process's snapshots.
pub(crate) fn snapshot_store(host: &HostContext) -> SnapshotStore {
    // Inside a sandbox it has another name, so that the session's copies can keep their paths there.
    let name = if is_in_sandbox(host) { "sandbox-snapshots" } else { "snapshots" };
    SnapshotStore::at(real_path(&host.app_dirs.data).join(name))
}

pub(super) fn is_in_sandbox(host: &HostContext) -> bool {
    host.env.non_empty("AIRLOCK_SANDBOX").is_some()
}

/// Makes room for a snapshot of `source`, which will be filled from the directory `copy_from`.
pub(crate) fn reserve(
    host: &HostContext,
    copy_from: &Path,
    source: &Path,
) -> Result<Snapshot, Refusal> {
    if !copy_from.is_dir() {
        let problem = if copy_from.exists() { "is not a directory" } else { "does not exist" };
        let cause = format!("{copy_from:?} {problem}");
        return Err(Refusal::new(Code::SnapshotInvalid, cause, "Name a directory to copy."));
    }
    PrivateDir::create(&host.app_dirs.data)?;
    snapshot_store(host).reserve(&store::random_name()?, source)
}

/// What to leave out of a copy: `patterns`, and Airlock's own directories, which hold the copy itself.
pub(crate) fn exclusions(
    host: &HostContext,
    source: &Path,
    patterns: &[String],
) -> Result<Exclusions, Refusal> {
    let own_directories = host.app_dirs.private_paths().map(real_path);
    Ok(Exclusions::new(patterns)?.and_paths(source, own_directories))
}
