//! The commits that came into a repository while a session ran. A later session must not take a
//! watched file for the user's own because one of them has it.

use std::collections::BTreeSet;
use std::path::Path;

use git_repo::ObjectId;
use records::Refusal;
use serde::{Deserialize, Serialize};
use store::{Places, PrivateDir, ProjectState, Versioned};

use super::tree::all_records;

const FILE: &str = "commits.json";
const MAX_REMEMBERED: usize = 20_000;

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// The newest first.
    commits: Vec<ObjectId>,
}

impl Versioned for Record {
    const VERSION: u32 = 1;
}

/// The commits on record for the git directory `common`. Its worktrees share the record.
pub(crate) fn from_sessions(places: &Places, common: &Path) -> Result<BTreeSet<ObjectId>, Refusal> {
    Ok(read(&directory(places, common)?)?.into_iter().collect())
}

pub(super) fn read(directory: &PrivateDir) -> Result<Vec<ObjectId>, Refusal> {
    Ok(directory.read_record::<Record>(FILE)?.unwrap_or_default().commits)
}

pub(crate) fn add(places: &Places, common: &Path, new: Vec<ObjectId>) -> Result<(), Refusal> {
    let directory = directory(places, common)?;
    let _lock = directory.lock()?;
    let mut seen = BTreeSet::new();
    let mut commits = new;
    commits.extend(read(&directory)?);
    commits.retain(|id| seen.insert(id.clone()));
    commits.truncate(MAX_REMEMBERED);
    directory.save(FILE, &Record { commits })
}

fn directory(places: &Places, common: &Path) -> Result<PrivateDir, Refusal> {
    all_records(places)?.create_child(ProjectState::locate(places, common)?.name())
}

#[test]
fn saved_copies_open_whole() {
    crate::saved::assert_opens_whole::<Record>("*/commits.json");
}
