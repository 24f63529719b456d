//! Tells a link or a file in the project that the user made from one that a sandbox did.
//!
//! Such a file may name something outside, which the user's tools need and an agent must not be able
//! to open. No process can set the time at which an inode last changed. So one is the user's if no
//! sandbox could write it at that time. What it names is then remembered, since a later session may
//! touch it.

use std::collections::BTreeSet;
use std::path::Path;

use checkpoint::History;
use project::ApprovedProject;
use records::Refusal;
use serde::{Deserialize, Serialize};
use store::{PrivateDir, ProjectState, StoredPath, Time, Versioned, WritePeriod};

const RECORD: &str = "named-by-user.json";
/// An inode that changed this many seconds after its contents has been linked, moved or copied since.
const MAX_SECONDS_APART: u64 = 2;

/// The paths that files of the user's own making have named.
#[derive(Debug, Default, Serialize, Deserialize)]
struct NamedByUser {
    paths: BTreeSet<StoredPath>,
}

impl Versioned for NamedByUser {
    const VERSION: u32 = 1;
}

/// When a file's inode and its contents last changed.
#[derive(Debug, Clone, Copy)]
struct FileTimes {
    changed: Time,
    modified: Time,
}

/// Whether a file of the user's making has named `target` before, in this project.
pub(crate) fn was_named_by_user(project: &ApprovedProject, target: &Path) -> Result<bool, Refusal> {
    let record: NamedByUser = data_directory(project)?.read_record(RECORD)?.unwrap_or_default();
    Ok(record.paths.contains(target))
}

pub(crate) fn note_named_by_user(project: &ApprovedProject, target: &Path) -> Result<(), Refusal> {
    let directory = data_directory(project)?;
    let mut record: NamedByUser = directory.read_record(RECORD)?.unwrap_or_default();
    record.paths.insert(StoredPath(target.to_owned()));
    directory.save(RECORD, &record)
}

/// Whether no sandbox can have made `file`, whose directory is a real path.
pub(crate) fn is_made_by_user(project: &ApprovedProject, file: &Path) -> Result<bool, Refusal> {
    let app_dirs = &project.host().app_dirs;
    let Ok(stat) = rustix::fs::lstat(file) else { return Ok(false) };
    let mut periods = WritePeriod::all_for(app_dirs, file)?;
    // `undo` and `draft apply` write what an agent has made, and have no sandbox. And the project may
    // have been moved since its sessions.
    if let Some(history) = History::find(app_dirs, &project.bases().root)? {
        let sessions = history.sessions()?;
        for session in sessions.past.iter().chain(&sessions.running) {
            periods.push(WritePeriod { start: session.started, end: session.ended });
        }
    }
    let times = FileTimes { changed: Time::changed(&stat), modified: Time::modified(&stat) };
    Ok(is_outside_periods(times, &periods))
}

fn data_directory(project: &ApprovedProject) -> Result<PrivateDir, Refusal> {
    ProjectState::locate(&project.host().app_dirs, &project.bases().root)?.data_directory()
}

fn is_outside_periods(FileTimes { changed, modified }: FileTimes, periods: &[WritePeriod]) -> bool {
    // The user changes the inode of an agent's file by removing another name for it. Such a file
    // could be of any earlier time, since an agent can set that of the contents.
    let is_touched_later = changed.0.abs_diff(modified.0) > MAX_SECONDS_APART;
    for WritePeriod { start, end } in periods {
        let is_after = !is_touched_later && end.is_some_and(|end| changed > end);
        if !changed.is_surely_before(*start) && !is_after {
            return false;
        }
    }
    true
}

#[test]
fn a_time_counts_only_where_no_sandbox_could_write() {
    let periods = [
        WritePeriod { start: Time(20, 1), end: Some(Time(30, 1)) },
        WritePeriod { start: Time(40, 1), end: None },
    ];
    for (changed, modified, expected) in [
        (15, 15, true),
        (15, 5, true),
        (25, 25, false),
        (25, 5, false),
        (35, 35, true),
        (35, 5, false),
        (45, 45, false),
    ] {
        let times = FileTimes { changed: Time(changed, 1), modified: Time(modified, 1) };
        assert_eq!(is_outside_periods(times, &periods), expected, "{times:?}");
    }
}
