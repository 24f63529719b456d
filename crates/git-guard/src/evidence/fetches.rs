//! What the host's own git has fetched during a session.
//!
//! Git lists each fetch in `FETCH_HEAD`, and writes that file in place. A sandbox has a private
//! one mounted over it, so the host's is a record that only the host can write.

use std::path::Path;

use git_repo::GitDirs;
use store::Time;

use super::remote::{Access, agents_access};
use super::upstreams::Upstream;
use crate::Network;
use crate::state::journal::Journal;
use crate::state::repository::HostFetch;

const MAX_REMEMBERED: usize = 5000;

/// Adds what each protected `FETCH_HEAD` now lists to the journal.
pub(crate) fn record(journal: &mut Journal, network: Option<&dyn Network>) {
    let all_fetches: Vec<Vec<HostFetch>> = journal
        .all_repositories()
        .map(|repository| read(&repository.work_tree.0, journal, network))
        .collect();
    let repositories = journal.repositories.iter_mut().chain(&mut journal.enclosing);
    for (repository, fetches) in repositories.zip(all_fetches) {
        for fetch in fetches {
            // A repository's many other branches must not take the room of what the user pulls.
            let limit =
                if fetch.doubtful_branch.is_some() { MAX_REMEMBERED / 2 } else { MAX_REMEMBERED };
            if repository.fetched.len() < limit && !repository.fetched.contains(&fetch) {
                repository.fetched.push(fetch);
            }
        }
    }
}

/// The fetches in a work tree's `FETCH_HEAD`, if that file is new and only the host can have
/// written it.
fn read(work_tree: &Path, journal: &Journal, network: Option<&dyn Network>) -> Vec<HostFetch> {
    let Some(dirs) = GitDirs::of(work_tree) else { return Vec::new() };
    let path = dirs.own.join("FETCH_HEAD");
    let is_new =
        rustix::fs::lstat(&path).is_ok_and(|stat| Time::changed(&stat).may_be_since(journal.since));
    if !is_new {
        return Vec::new();
    }
    let bytes = git_repo::read_file(&path).unwrap_or_default();
    // The identity is checked after the read, so that a file which took its place meanwhile is
    // noticed.
    let is_protected = journal.protected.get(path.as_path()).is_some_and(|identity| {
        identity.birth_time().is_some() && store::FileId::at(&path) == Some(*identity)
    });
    let is_in_the_enclosing =
        journal.enclosing.as_ref().is_some_and(|repository| repository.work_tree.0 == work_tree);
    if !(is_protected || (is_in_the_enclosing && !journal.can_write(&path))) {
        return Vec::new();
    }

    let mut fetches = Vec::new();
    for line in git_repo::parse_fetch_head(&bytes) {
        let agent_can_push = match agents_access(&line.url, work_tree, journal, network) {
            Access::None => false,
            Access::MayPush => true,
            Access::Writes => continue,
        };
        // An editor fetches every branch by itself, and one of those may be the agent's.
        let is_doubtful = agent_can_push && !line.is_for_merge;
        if is_doubtful && line.branch.is_none() {
            continue;
        }
        let mut doubtful_branch = None;
        if is_doubtful {
            doubtful_branch = Some(Upstream { url: line.url, branch: line.branch });
        }
        fetches.push(HostFetch { id: line.id, with_history: !agent_can_push, doubtful_branch });
    }
    fetches
}
