//! The record of the files that sessions have put in one agent's private home.

use records::Refusal;
use serde::{Deserialize, Serialize};
use store::{Lock, PrivateDir, Versioned};

use crate::conversations::Copied;
use crate::placed::{HomeUse, Placed};

/// Holds a record and a directory for each agent, in the project's data directory. Every session
/// holds a shared lock on its agent's directory.
const DIRECTORY: &str = "brought";

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct HomeRecord {
    pub(crate) placed: Placed,
    pub(crate) copied: Copied,
}

impl Versioned for HomeRecord {
    const VERSION: u32 = 1;
}

/// One agent's record. No other session of the project starts while this lives.
pub(crate) struct HomeRecords {
    directory: PrivateDir,
    file_name: String,
    sessions: PrivateDir,
    _lock: Lock,
}

impl HomeRecords {
    pub(crate) fn lock(project_data: &PrivateDir, agent: &str) -> Result<Self, Refusal> {
        let directory = project_data.create_child(DIRECTORY)?;
        Ok(Self {
            _lock: directory.lock()?,
            sessions: directory.create_child(format!("{agent}.sessions"))?,
            file_name: format!("{agent}.json"),
            directory,
        })
    }

    pub(crate) fn usage(&self) -> Result<HomeUse, Refusal> {
        Ok(if self.sessions.try_lock()?.is_some() { HomeUse::Idle } else { HomeUse::Busy })
    }

    pub(crate) fn read(&self) -> Result<HomeRecord, Refusal> {
        Ok(self.directory.read_record(&self.file_name)?.unwrap_or_default())
    }

    /// Saves `record` if it has changed. The home counts as busy while the returned lock is held.
    pub(crate) fn save(self, record: &HomeRecord) -> Result<Lock, Refusal> {
        if *record != self.read()? {
            self.directory.save(&self.file_name, record)?;
        }
        self.sessions.lock_shared()
    }

    /// A refusal for each of a project's records that cannot be read.
    pub(crate) fn unreadable(project_data: &PrivateDir) -> Result<Vec<Refusal>, Refusal> {
        match project_data.child(DIRECTORY)? {
            Some(directory) => directory.unreadable_records::<HomeRecord>(),
            None => Ok(Vec::new()),
        }
    }
}

#[test]
fn stored_records_open_whole() {
    test_fixtures::assert_opens_whole::<HomeRecord>("*/brought/*.json");
}
