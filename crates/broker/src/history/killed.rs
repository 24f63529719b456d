//! Finishes the records of sessions that were killed.

use std::path::Path;

use checkpoint::{History, Isolation, KilledSessions, Recording};
use git_guard::Reach;
use host_context::HostContext;
use records::Refusal;

use crate::guard::guard_host;

/// Records what each killed session of `history` has changed. `check` must have the guard check the
/// project, which comes between the two halves of that work.
///
/// It returns what `check` does, and then whether the sessions are on record. One that is not stays
/// as it was, and is tried again.
pub(crate) fn finish_killed_sessions<T>(
    host: &HostContext,
    history: Option<&History>,
    check: impl FnOnce() -> T,
) -> (T, Result<(), Refusal>) {
    let mut outcome = Ok(());
    let mut killed = KilledSessions::default();
    match history.map(History::killed_sessions) {
        Some(Ok(found)) => killed = found,
        Some(Err(refusal)) => outcome = Err(refusal),
        None => {}
    }
    let mut compared = Vec::new();
    for mut recording in std::mem::take(&mut killed.recordings) {
        match compare(host, &mut recording) {
            Ok(()) => compared.push(recording),
            Err(refusal) => outcome = Err(refusal),
        }
    }

    let checked = check();
    for recording in compared {
        let status = recording.session().status;
        outcome = outcome.and(recording.finish(status).map(drop));
    }
    (checked, outcome)
}

fn compare(host: &HostContext, recording: &mut Recording) -> Result<(), Refusal> {
    let root = recording.current_root().to_owned();
    let died = git_guard::time_of_death(&guard_host(host), &root, recording.session().id.as_str())?;
    let isolation = isolation_of(host, recording)?;
    recording.set_time_of_death(died)?;
    recording.compare(&isolation, &|_| {})
}

/// The isolation of one session. A draft has no guard, and nobody else writes it.
pub(super) fn isolation_of(
    host: &HostContext,
    recording: &mut Recording,
) -> Result<Isolation, Refusal> {
    if recording.session().draft.is_some() {
        return Ok(Isolation::default());
    }
    isolation(host, recording.current_root())
}

/// Where the sessions that the guard has yet to check could not write the project at `root`.
pub(crate) fn isolation(host: &HostContext, root: &Path) -> Result<Isolation, Refusal> {
    let Reach { out_of_reach, exceptions, kept_files, .. } =
        Reach::of_sessions(&guard_host(host), root)?.unwrap_or_default();
    Ok(Isolation { out_of_reach, exceptions, kept_files })
}
