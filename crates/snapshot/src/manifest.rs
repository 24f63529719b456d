//! What a copy held when it was made.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use records::Digest;
use serde::{Deserialize, Serialize};
use store::{StoredPath, Versioned};

/// Paths start from the top of the copy, which is the empty path.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub(crate) source: StoredPath,
    pub(crate) entries: Vec<(StoredPath, Entry)>,
}

impl Versioned for Manifest {
    const VERSION: u32 = 1;
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Entry {
    Directory { mode: u32 },
    File { mode: u32, size: u64, sha256: Digest },
    Link { target: StoredPath },
}

impl Manifest {
    pub(crate) fn links(&self) -> BTreeMap<&Path, &PathBuf> {
        let links = self.entries.iter().filter_map(|(path, entry)| match entry {
            Entry::Link { target } => Some((&*path.0, &target.0)),
            _ => None,
        });
        links.collect()
    }
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<Manifest>("*/manifest.json");
}
