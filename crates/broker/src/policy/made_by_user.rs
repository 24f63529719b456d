//! Tells a link or a file in the project that the user made from one that a sandbox did.
//!
//! Such a file may name something outside, which the user's tools need and an agent must not be able
//! to open. No process can set the time at which an inode last changed. So one is the user's if that
//! time lies in no session. What it names is then remembered, since a later session may touch it.

use std::collections::BTreeSet;
use std::path::Path;

use checkpoint::History;
use project::ApprovedProject;
use records::Refusal;
use serde::{Deserialize, Serialize};
use store::{PrivateDir, ProjectState, StoredPath, Time, Versioned};

const RECORD: &str = "named-by-user.json";
/// An empty file, which is as old as the project's first session that looked for such files.
const FIRST_SESSION: &str = "first-session";

/// The paths that files of the user's own making have named.
#[derive(Debug, Default, Serialize, Deserialize)]
struct NamedByUser {
    paths: BTreeSet<StoredPath>,
}

impl Versioned for NamedByUser {
    const VERSION: u32 = 1;
}

/// Notes the time of the project's first session. Call it before any sandbox can write the project.
pub(crate) fn note_first_session(project: &ApprovedProject) -> Result<(), Refusal> {
    let directory = data_directory(project)?;
    if !directory.path().join(FIRST_SESSION).exists() {
        directory.write(FIRST_SESSION, b"")?;
    }
    Ok(())
}

/// Whether it was the user who had the files `naming` lead to `target`.
pub(crate) fn is_named_by_user(
    project: &ApprovedProject,
    naming: &[&Path],
    target: &Path,
) -> Result<bool, Refusal> {
    let directory = data_directory(project)?;
    let mut record: NamedByUser = directory.read_record(RECORD)?.unwrap_or_default();
    let target = StoredPath(target.to_owned());
    if record.paths.contains(&target) {
        return Ok(true);
    }

    let mut sessions = Vec::new();
    if let Some(history) = History::find(&project.host().app_dirs, &project.bases().root)? {
        let found = history.sessions()?;
        sessions.extend(found.past.iter().chain(&found.running).map(|it| (it.started, it.ended)));
    }
    let first_session = changed_at(&directory.path().join(FIRST_SESSION));
    let is_users = |file: &&Path| {
        changed_at(file).is_some_and(|time| is_outside_sessions(time, first_session, &sessions))
    };
    if !naming.iter().all(is_users) {
        return Ok(false);
    }
    record.paths.insert(target);
    directory.save(RECORD, &record)?;
    Ok(true)
}

/// `sessions` has the start of each one that is on record, and its end if it has ended.
fn is_outside_sessions(
    time: Time,
    first_session: Option<Time>,
    sessions: &[(Time, Option<Time>)],
) -> bool {
    let is_during = |(start, end): &(Time, Option<Time>)| {
        time.may_be_since(*start) && end.is_none_or(|end| time <= end)
    };
    // The records of old sessions expire, so nothing is known of the time before the oldest.
    let is_before_records = sessions.iter().all(|(start, _)| time < *start) && !sessions.is_empty();
    let is_forgotten = is_before_records && first_session.is_some_and(|first| time > first);
    !is_forgotten && !sessions.iter().any(is_during)
}

fn changed_at(path: &Path) -> Option<Time> {
    Some(Time::changed(&rustix::fs::lstat(path).ok()?))
}

fn data_directory(project: &ApprovedProject) -> Result<PrivateDir, Refusal> {
    ProjectState::locate(&project.host().app_dirs, &project.bases().root)?.data_directory()
}

#[test]
fn a_time_counts_only_where_no_session_can_have_run() {
    let at = |seconds| Time::since_epoch(std::time::Duration::new(seconds, 1));
    let sessions = [(at(20), Some(at(30))), (at(40), None)];
    let verdicts =
        [5, 15, 25, 35, 45].map(|it| is_outside_sessions(at(it), Some(at(10)), &sessions));
    assert_eq!(verdicts, [true, false, false, true, false]);
}
