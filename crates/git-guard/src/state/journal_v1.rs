//! Reads a journal of version 1, which a session of release 0.1 left open when it was killed.

use std::collections::BTreeSet;

use records::Refusal;
use serde::{Deserialize, Serialize};
use store::{Contents, FileId, PrivateDir, StoredPath, Time, Versioned};

use super::repository::RepositoryAtLaunch;
use crate::watch_list::WatchList;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct JournalV1 {
    #[serde(rename = "top")]
    pub(super) root: Option<StoredPath>,
    pub(super) since: Time,
    pub(super) list: WatchList,
    pub(super) files: Vec<(StoredPath, Contents)>,
    #[serde(rename = "covered")]
    pub(super) protected: Vec<(StoredPath, FileId)>,
    pub(super) configs: BTreeSet<StoredPath>,
    pub(super) absent: BTreeSet<StoredPath>,
    pub(super) stores: Vec<RepositoryAtLaunch>,
    /// These are in the quarantine, and all that is there is named at each start.
    unreported: BTreeSet<StoredPath>,
}

impl Versioned for JournalV1 {
    const VERSION: u32 = 1;
}

/// Whether a session of release 0.1 is running. Each holds a shared lock among the tree's
/// `records`.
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
