//! `airlock snapshot`.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use airlock::Reporter;
use broker::{SnapshotRun, Snapshots};
use host_context::HostContext;
use records::Refusal;
use serde_json::json;

use crate::cli::Snapshot;
use crate::progress::Bar;

pub(crate) fn act(
    caller: &HostContext,
    action: Snapshot,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let bar = Bar::default();
    let snapshots = Snapshots { caller, show: &|progress| bar.show(progress) };
    match action {
        Snapshot::Create(tree) => {
            let print = |copy: &Path| {
                airlock::print_bytes(&[copy.as_os_str().as_bytes(), b"\n"].concat()).map(drop)
            };
            snapshots.create(&tree.directory, &tree.exclude, print).map(|()| 0)
        }
        Snapshot::Verify { copy, json } => verify(&snapshots, &copy, json),
        Snapshot::Remove { copy } => snapshots.remove(&copy).map(|()| 0),
        Snapshot::Run { tree, env: variable, command } => {
            let run =
                SnapshotRun { source: tree.directory, exclude: tree.exclude, variable, command };
            snapshots.run(&run, &|warning| reporter.warn(warning))?.into_status()
        }
    }
}

fn verify(snapshots: &Snapshots<'_>, copy: &Path, as_json: bool) -> Result<u8, Refusal> {
    let (snapshot, drift) = snapshots.verify(copy)?;
    if as_json {
        let paths = drift
            .iter()
            .map(|it| json!({ "path": text(&it.path), "change": it.change.to_string() }));
        airlock::print_json(&json!({
            "ok": drift.is_empty(),
            "snapshot": text(snapshot.path()),
            "source": text(snapshot.source()),
            "drift": paths.collect::<Vec<_>>(),
        }))?;
    }
    snapshot.refusal_for(&drift).map_or(Ok(0), Err)
}

/// JSON has no way to hold other bytes than UTF-8, so such a path is given escaped.
fn text(path: &Path) -> String {
    path.to_str().map_or_else(|| records::escape_bytes(path.as_os_str().as_bytes()), str::to_owned)
}
