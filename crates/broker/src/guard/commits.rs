//! The commits that came into a repository while a session ran. A later session must not take a
//! watched file for the user's own because one of them has it.

use std::collections::BTreeSet;
use std::path::Path;

use records::Refusal;
use serde::{Deserialize, Serialize};
use store::{PrivateDir, Versioned};

use super::baseline::Store;
use super::history;
use crate::Caller;

const FILE: &str = "commits.json";
const MAX_REMEMBERED: usize = 20_000;

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// The newest first.
    commits: Vec<String>,
}

impl Versioned for Record {
    const VERSION: u32 = 1;
}

/// Adds what `store` has gained. Its worktrees share the record.
pub(super) fn record_new(caller: &Caller, store: &Store) -> Result<(), Refusal> {
    let (common, known) = (&store.common.0, store.starts());
    let git = super::repository::follow(&store.work_tree.0.join(".git"), b"gitdir: ");
    let head = git.and_then(|git| history::head(&git, common));
    let now = history::tips(common).into_iter().chain(head);
    let new: BTreeSet<_> = now.filter(|tip| !known.contains(tip)).collect();
    if new.is_empty() {
        return Ok(());
    }
    let added = history::between(caller, common, &known, &new).unwrap_or(new.into_iter().collect());
    let directory = directory(caller, common)?;
    let _lock = directory.lock()?;
    let earlier = directory.load::<Record>(FILE).found().unwrap_or_default().commits;
    let mut seen = BTreeSet::new();
    let commits = added.into_iter().chain(earlier).filter(|id| seen.insert(id.clone()));
    directory.save_quickly(FILE, &Record { commits: commits.take(MAX_REMEMBERED).collect() })
}

pub(super) fn from_sessions(caller: &Caller, common: &Path) -> BTreeSet<String> {
    let record = directory(caller, common).ok().and_then(|it| it.load::<Record>(FILE).found());
    record.unwrap_or_default().commits.into_iter().collect()
}

fn directory(caller: &Caller, common: &Path) -> Result<PrivateDir, Refusal> {
    super::journal::all(caller)?.create_child(store::name_for(common))
}

#[test]
fn saved_copies_open_whole() {
    crate::saved::assert_opens_whole::<Record>("*/commits.json");
}
