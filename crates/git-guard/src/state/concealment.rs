//! What a tree's repositories kept from `git status` when its first session began.
//!
//! While a journal is open, this is what the end of a session is compared with. Otherwise it is
//! only a cache, which spares a launch from reading an index that has not changed.

use std::collections::{BTreeMap, BTreeSet};

use records::Refusal;
use serde::{Deserialize, Serialize};
use store::{FileId, FileStamp, Loaded, PrivateDir, Versioned};

use super::pairs;
use super::tree::Tree;

const FILE: &str = "concealment.json";

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Concealment {
    /// By the identity of the git directory, so that a rename changes nothing.
    #[serde(with = "pairs")]
    pub(crate) directories: BTreeMap<FileId, Concealed>,
}

impl Versioned for Concealment {
    const VERSION: u32 = 1;
}

/// What one git directory conceals.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Concealed {
    /// The stamp of the index that was read.
    pub(crate) index: Option<FileStamp>,
    /// Each path, pattern or line, as the user is to see it.
    pub(crate) items: BTreeSet<(ConcealmentMethod, String)>,
}

/// A way to keep a change out of what git shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ConcealmentMethod {
    SkipWorktree,
    AssumeUnchanged,
    Exclude,
    Attributes,
    Grafts,
    Replacement,
    Setting,
}

impl Concealment {
    /// The record of the open journal's launch.
    pub(crate) fn at_launch(records: &PrivateDir) -> Result<Self, Refusal> {
        Ok(records.read_record(FILE)?.unwrap_or_default())
    }

    /// The record that the last session left, unless it is damaged.
    pub(crate) fn cached(tree: &Tree) -> Option<Self> {
        match tree.records.load(FILE) {
            Loaded::Found(record) => Some(record),
            Loaded::Missing => Some(Self::default()),
            Loaded::Unreadable => None,
        }
    }

    pub(crate) fn save(&self, tree: &Tree) -> Result<(), Refusal> {
        tree.records.save_without_sync(FILE, self)
    }
}
