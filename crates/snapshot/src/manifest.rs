//! The stored record of what a copy held when it was made.

use std::collections::BTreeMap;
use std::path::Path;

use records::Digest;
use serde::{Deserialize, Serialize};
use store::{StoredPath, Versioned};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// The real path of the directory that was copied.
    pub(crate) source: StoredPath,
    /// Each path is relative to the top of the copy. The top itself has the empty path.
    pub(crate) entries: Vec<(StoredPath, Entry)>,
}

impl Versioned for Manifest {
    const VERSION: u32 = 1;
}

/// What was at one path.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Entry {
    Directory { mode: u32 },
    File { mode: u32, size: u64, sha256: Digest },
    Link { target: StoredPath },
}

impl Manifest {
    /// The target of each symbolic link, by the link's path.
    pub(crate) fn links(&self) -> BTreeMap<&Path, &Path> {
        let mut links = BTreeMap::new();
        for (StoredPath(path), entry) in &self.entries {
            if let Entry::Link { target } = entry {
                links.insert(path.as_path(), target.0.as_path());
            }
        }
        links
    }
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<Manifest>("*/manifest.json");
}
