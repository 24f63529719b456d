//! What came into a repository while a session ran. A later session must not take a watched file
//! for the user's own because one of those commits, remotes or branches has it.

use std::collections::BTreeSet;
use std::path::Path;

use git_repo::ObjectId;
use records::Refusal;
use serde::{Deserialize, Serialize};
use store::{AppDirs, PrivateDir, ProjectState, Versioned};

use super::tree::all_records;
use crate::evidence::upstreams::Upstream;

const FILE: &str = "commits.json";
const MAX_REMEMBERED: usize = 20_000;

/// The commits, remotes and tracked branches that sessions have added to one repository.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SessionHistory {
    /// The newest first.
    pub(crate) commits: Vec<ObjectId>,
    #[serde(default)]
    pub(crate) upstreams: BTreeSet<Upstream>,
}

impl Versioned for SessionHistory {
    const VERSION: u32 = 1;
}

impl SessionHistory {
    /// The record of the git directory `common`. Its worktrees share it.
    pub(crate) fn load(app_dirs: &AppDirs, common: &Path) -> Result<Self, Refusal> {
        Self::read(&directory(app_dirs, common)?)
    }

    pub(super) fn read(directory: &PrivateDir) -> Result<Self, Refusal> {
        Ok(directory.read_record(FILE)?.unwrap_or_default())
    }

    /// Adds these to the record of the git directory `common`.
    pub(crate) fn add_to_record(
        mut self,
        app_dirs: &AppDirs,
        common: &Path,
    ) -> Result<(), Refusal> {
        if self.commits.is_empty() && self.upstreams.is_empty() {
            return Ok(());
        }
        let directory = directory(app_dirs, common)?;
        let _lock = directory.lock()?;
        let earlier = Self::read(&directory)?;
        self.upstreams.extend(earlier.upstreams);
        self.commits.extend(earlier.commits);
        let mut seen = BTreeSet::new();
        self.commits.retain(|id| seen.insert(id.clone()));
        self.commits.truncate(MAX_REMEMBERED);
        directory.save(FILE, &self)
    }
}

fn directory(app_dirs: &AppDirs, common: &Path) -> Result<PrivateDir, Refusal> {
    all_records(app_dirs)?.create_child(ProjectState::locate(app_dirs, common)?.name())
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<SessionHistory>("*/commits.json");
}
