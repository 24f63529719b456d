//! What the guard keeps on disk for each tree, where no sandbox can reach it.

pub(crate) mod blobs;
pub(crate) mod commits;
pub(crate) mod concealment;
pub(crate) mod env_files;
pub(crate) mod journal;
pub(crate) mod journal_v1;
pub(crate) mod pairs;
pub(crate) mod quarantine;
pub(crate) mod repository;
pub(crate) mod sessions;
pub(crate) mod tree;

use records::Refusal;
use store::PrivateDir;

/// A refusal for each record that is directly in a tree's `records`, is no cache, and cannot be
/// read.
pub(crate) fn unreadable_records(records: &PrivateDir) -> Vec<Refusal> {
    let mut refusals = Vec::new();
    refusals.extend(commits::SessionHistory::read(records).err());
    refusals.extend(tree::notices_in(records).err());
    refusals.extend(env_files::HiddenEnvFiles::read(records).err());
    refusals
}

/// A refusal for each record that goes with an open journal, and cannot be read. With no journal
/// they are of no use, and the next launch replaces them.
pub(crate) fn unreadable_beside_journal(records: &PrivateDir) -> Vec<Refusal> {
    let mut refusals = Vec::new();
    refusals.extend(crate::survey::scope::Scope::load(records).err());
    refusals.extend(concealment::Concealment::at_launch(records).err());
    refusals
}
