//! Finishes the checks of sessions that were killed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use records::Refusal;
use store::{PrivateDir, ProjectState};

use crate::finish::finish_if_abandoned;
use crate::server::{self, check_killed_servers};
use crate::state::journal::places_in;
use crate::state::sessions;
use crate::state::tree::Tree;
use crate::{AskUser, GuardHost, Report};

/// Checks what killed sessions have left in `places`, or in a tree or repository that overlaps one.
/// The first place is the project.
pub fn check_abandoned_trees(
    host: &GuardHost,
    places: &[&Path],
    ask: Option<AskUser<'_>>,
) -> Result<Report, Refusal> {
    let _span = tracing::debug_span!("look for abandoned trees").entered();
    let mut report = Report::default();
    check_killed_servers(host, &mut report)?;
    let Some(open) = PrivateDir::open(&host.app_dirs.open_journals_dir())? else {
        return Ok(report);
    };
    let names: Vec<String> =
        open.names()?.into_iter().filter_map(|name| name.into_string().ok()).collect();
    if names.is_empty() {
        return Ok(report);
    }
    // A tree may have moved, so its journal is found by its identity first.
    let mut roots: BTreeSet<PathBuf> = BTreeSet::new();
    let mut others: Vec<&String> = names.iter().filter(|name| name.ends_with(".json")).collect();
    for place in places {
        let own_name = ProjectState::peek(&host.app_dirs, place)?.journal_name();
        if names.iter().any(|name| name.starts_with(&own_name)) {
            roots.insert(place.to_path_buf());
            others.retain(|name| **name != own_name);
        }
    }
    for name in others {
        if is_running(host, name)? {
            continue;
        }
        // A journal that cannot be read stops its own project's next launch, and no other.
        let its_places = match places_in(&open, name) {
            Ok(its_places) => its_places,
            Err(refusal) => {
                tracing::debug!(cause = refusal.cause(), "skipping another project's journal");
                continue;
            }
        };
        let overlaps = |path: &PathBuf| {
            places.iter().any(|place| place.starts_with(path) || path.starts_with(place))
        };
        if let Some(root) = its_places.first()
            && its_places.iter().any(overlaps)
            && is_journal_of(host, root, name)?
        {
            roots.insert(root.clone());
        }
    }
    for root in roots {
        finish_if_abandoned(&Arc::new(Tree::open(host, &root)?), ask, &mut report)?;
    }
    Ok(report)
}

/// Checks the trees of the session called `id`, which has just been killed. The messages for the
/// user stay on record, for the next session or review.
pub fn check_killed_session(host: &GuardHost, roots: &[PathBuf], id: &str) -> Result<(), Refusal> {
    if server::wait_for_end(&host.app_dirs, id)? {
        return check_killed_servers(host, &mut Report::default());
    }
    let mut outcome = Ok(());
    for root in roots.iter().filter(|root| root.is_dir()) {
        let resolved = Tree::open(host, root).and_then(|tree| {
            sessions::wait_for_end(&tree, id)?;
            finish_if_abandoned(&Arc::new(tree), None, &mut Report::default())
        });
        outcome = outcome.and(resolved);
    }
    outcome
}

/// Whether the directory that is at `root` now is the one that a journal was written for.
pub(crate) fn is_journal_of(
    host: &GuardHost,
    root: &Path,
    journal_name: &str,
) -> Result<bool, Refusal> {
    Ok(root.is_dir() && ProjectState::peek(&host.app_dirs, root)?.journal_name() == journal_name)
}

/// Whether a session that shares this journal is running.
pub(crate) fn is_running(host: &GuardHost, journal_name: &str) -> Result<bool, Refusal> {
    let Some(data) = data_directory(host, journal_name)? else { return Ok(false) };
    Ok(sessions::all_in(&data)?.iter().any(PrivateDir::is_locked))
}

/// The directory with the private copies and sessions of the tree that has this journal.
pub(crate) fn data_directory(
    host: &GuardHost,
    journal_name: &str,
) -> Result<Option<PrivateDir>, Refusal> {
    let name = journal_name.trim_end_matches(".json");
    PrivateDir::open(&host.app_dirs.data.join("projects").join(name))
}
