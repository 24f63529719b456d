//! What a private copy and the host's directory last had in common.

use std::collections::{BTreeMap, BTreeSet};

use records::Digest;
use serde::{Deserialize, Serialize};
use store::{Contents, StoredPath, Versioned};

use crate::stamp::FileStamp;
use crate::state::pairs;

/// Paths are relative to the directory.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Index {
    pub(super) boot: Option<String>,
    pub(super) directories: BTreeSet<StoredPath>,
    #[serde(with = "pairs")]
    pub(super) files: BTreeMap<StoredPath, Entry>,
}

impl Versioned for Index {
    const VERSION: u32 = 1;
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    /// With none, the host's file is read again at the next look.
    pub(super) host: Option<FileStamp>,
    pub(super) copy: FileStamp,
    /// A file that is too large has none.
    pub(super) digest: Option<Digest>,
    /// The bytes themselves, for a file whose changes are merged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) base: Option<Contents>,
}

#[test]
fn saved_copies_open_whole() {
    crate::saved::assert_opens_whole::<Index>("*/copies/*/index.json");
}
