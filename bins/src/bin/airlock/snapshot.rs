//! `airlock snapshot`.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use airlock::cli::SnapshotCommand;
use airlock::{Reporter, SUCCESS};
use broker::{SnapshotRun, Snapshots};
use host_context::HostContext;
use records::Refusal;
use serde_json::json;

use crate::progress::ProgressDisplay;

pub(crate) fn dispatch(
    host: &HostContext,
    command: SnapshotCommand,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let display = ProgressDisplay::default();
    let snapshots = Snapshots { host, show: &|progress| display.update(progress) };
    match command {
        SnapshotCommand::Create(tree) => {
            snapshots.create(&tree.directory, &tree.exclude, print_path)?;
        }
        SnapshotCommand::Verify { copy, json } => {
            let (snapshot, drift) = snapshots.verify(&copy)?;
            if json {
                let mut changes = Vec::new();
                for drifted in &drift {
                    let change = drifted.change.to_string();
                    changes.push(json!({ "path": json_text(&drifted.path), "change": change }));
                }
                airlock::print_json(&json!({
                    "ok": drift.is_empty(),
                    "snapshot": json_text(snapshot.path()),
                    "source": json_text(snapshot.source()),
                    "drift": changes,
                }))?;
            }
            if let Some(refusal) = snapshot.refusal_for(&drift) {
                return Err(refusal);
            }
        }
        SnapshotCommand::Remove { copy } => snapshots.remove(&copy)?,
        SnapshotCommand::Run { tree, env: variable, command } => {
            let run =
                SnapshotRun { source: tree.directory, exclude: tree.exclude, variable, command };
            return snapshots.run(&run, &|warning| reporter.warn(warning))?.into_status();
        }
    }
    Ok(SUCCESS)
}

fn print_path(path: &Path) -> Result<(), Refusal> {
    airlock::print_bytes(&[path.as_os_str().as_bytes(), b"\n"].concat())?;
    Ok(())
}

/// JSON can hold only UTF-8, so any other path is given escaped.
fn json_text(path: &Path) -> String {
    match path.to_str() {
        Some(text) => text.to_owned(),
        None => records::escape_bytes(path.as_os_str().as_bytes()),
    }
}
