//! `airlock review`, and the check that runs after a session has been killed.

use std::path::PathBuf;

use checkpoint::History;
use git_guard::Review;
use host_context::HostContext;
use project::{Project, Selection};
use records::Refusal;
use store::WritablePaths;

use crate::guard::guard_host;
use crate::history::finish_killed_sessions;

/// The project's changes that wait for the user, or those at or beneath `paths`.
pub fn find_review(
    host: &HostContext,
    selection: &Selection,
    paths: &[PathBuf],
) -> Result<Review, Refusal> {
    let guard_host = guard_host(host);
    let mut root = Project::root(host, selection)?;
    WritablePaths::new([&root])?.check_anchors(&host.app_dirs)?;
    // A write grant has a review of its own, even if it lies in some repository.
    if host.directory != root && git_guard::has_set_aside(&guard_host, &host.directory)? {
        root.clone_from(&host.directory);
    }
    let paths: Vec<PathBuf> = paths.iter().map(|path| host.directory.join(path)).collect();
    let history = History::find(&host.app_dirs, &root)?;
    let (review, finished) =
        finish_killed_sessions(host, history.as_ref(), || Review::of(&guard_host, &root, &paths));
    if let Err(refusal) = finished {
        // The review does not need it. The next session or `undo` tries again, and reports it.
        tracing::debug!(cause = refusal.cause(), "a killed session's changes are not on record");
    }
    review
}

/// Checks the working directory, and `other_trees`, for a session that has just been killed.
pub fn settle_killed_session(
    host: &HostContext,
    session: &str,
    other_trees: Vec<PathBuf>,
) -> Result<(), Refusal> {
    let mut trees = vec![host.directory.clone()];
    trees.extend(other_trees);
    let check = || git_guard::check_killed_session(&guard_host(host), &trees, session);

    // Whatever is wrong with the history, the guard must still check the project.
    let history = History::find(&host.app_dirs, &host.directory).and_then(|history| {
        history.as_ref().map_or(Ok(()), |history| history.wait_for_end(session))?;
        Ok(history)
    });
    let released = store::WriteLease::release_abandoned(&host.app_dirs);
    let found = history.as_ref().ok().and_then(Option::as_ref);
    let (checked, finished) = finish_killed_sessions(host, found, check);
    checked.and(finished).and(released).and(history.map(drop))
}
