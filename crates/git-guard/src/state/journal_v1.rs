//! Reads a journal of version 1, which a session of release 0.1 left open when it was killed.

use std::collections::BTreeSet;

use records::{Code, Refusal};
use serde::{Deserialize, Serialize};
use store::{Contents, FileId, PrivateDir, StoredPath, Versioned};

use super::journal::{Journal, RepositoryAtLaunch};
use super::tree::Tree;
use crate::stamp::Time;
use crate::watch_list::WatchList;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct JournalV1 {
    pub(super) top: Option<StoredPath>,
    since: Time,
    list: WatchList,
    files: Vec<(StoredPath, Contents)>,
    covered: Vec<(StoredPath, FileId)>,
    configs: BTreeSet<StoredPath>,
    absent: BTreeSet<StoredPath>,
    pub(super) stores: Vec<RepositoryAtLaunch>,
    /// These are in the quarantine, and all that is there is named at each start.
    unreported: BTreeSet<StoredPath>,
}

impl Versioned for JournalV1 {
    const VERSION: u32 = 1;
}

impl JournalV1 {
    pub(super) fn upgrade(self, tree: &Tree) -> Result<Journal, Refusal> {
        if is_in_use(&tree.records)? {
            return Err(Refusal::new(
                Code::SessionStale,
                format!("a session of an earlier Airlock is running in {:?}", tree.top()?),
                "End that session first. The two could not guard the project together.",
            ));
        }
        let top = self.top.unwrap_or_else(|| StoredPath(tree.project.first_root().to_owned()));
        let git_directories = self.stores.iter().map(|store| &store.common);
        let mut journal = Journal {
            writable: git_directories.clone().chain([&top]).cloned().collect(),
            hook_directories: git_directories.map(|git| StoredPath(git.0.join("hooks"))).collect(),
            top,
            since: self.since,
            list: self.list,
            is_partial: true,
            covered: self.covered.into_iter().collect(),
            configs: self.configs,
            absent: self.absent,
            repositories: self.stores,
            ..Journal::default()
        };
        let blobs = tree.blobs()?;
        for (StoredPath(path), contents) in &self.files {
            journal.accept(path, Some(contents), &blobs)?;
        }
        Ok(journal)
    }
}

/// Each running session of release 0.1 holds a share of a lock among the tree's `records`.
pub(crate) fn is_in_use(records: &PrivateDir) -> Result<bool, Refusal> {
    match records.child("sessions")? {
        Some(sessions) => Ok(sessions.try_lock()?.is_none()),
        None => Ok(false),
    }
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<JournalV1>("*/baseline.json");
}
