//! What a private copy and the host's directory last had in common.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use records::Digest;
use rustix::fs::Stat;
use serde::{Deserialize, Serialize};
use store::{Contents, FileStamp, StoredPath, Versioned};

use super::listing::Files;
use crate::state::pairs;

/// The files and directories that were last copied. Paths are relative to the directory.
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
    /// The stamp of the host's file. With none, that file is read again at the next comparison.
    pub(super) host: Option<FileStamp>,
    /// The stamp of the copy's file. With none, that file is read again at the next comparison.
    pub(super) copy: Option<FileStamp>,
    /// A file that is too large has none.
    pub(super) digest: Option<Digest>,
    /// The bytes themselves, for a file whose changes are merged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) base: Option<Contents>,
}

/// How one side, the host's or the copy, differs from the index.
#[derive(Debug, Default)]
pub(super) struct Differences {
    /// The files that are new, or whose stamp is not the one on record.
    pub(super) changed_files: Vec<(PathBuf, Stat)>,
    pub(super) missing_files: Vec<PathBuf>,
    /// Sorted, so that each comes before those that are in it.
    pub(super) new_directories: Vec<PathBuf>,
    /// Sorted in the same way.
    pub(super) missing_directories: Vec<PathBuf>,
    /// What the index never has, such as FIFOs.
    pub(super) others: Vec<PathBuf>,
}

impl Index {
    /// `stamp_of` gives the stamp that a file should have on the side that was `listed`.
    pub(super) fn compare(
        &self,
        listed: &Files,
        stamp_of: impl Fn(&Path, &Entry) -> Option<FileStamp>,
    ) -> Differences {
        let mut differences =
            Differences { others: listed.others.clone(), ..Differences::default() };
        // The keys are bytes, which are much quicker to look up than paths.
        let mut files: HashMap<&OsStr, &Entry> =
            self.files.iter().map(|(name, entry)| (name.0.as_os_str(), entry)).collect();
        for (name, stat) in &listed.files {
            let known = files.remove(name.as_os_str()).and_then(|entry| stamp_of(name, entry));
            if known != Some(FileStamp::of(stat)) {
                differences.changed_files.push((name.clone(), *stat));
            }
        }
        differences.missing_files.extend(files.into_keys().map(PathBuf::from));

        let mut directories: HashSet<&OsStr> =
            self.directories.iter().map(|name| name.0.as_os_str()).collect();
        for name in &listed.directories {
            if !directories.remove(name.as_os_str()) {
                differences.new_directories.push(name.clone());
            }
        }
        differences.missing_directories.extend(directories.into_iter().map(PathBuf::from));
        differences.new_directories.sort();
        differences.missing_directories.sort();
        differences
    }
}

impl Differences {
    /// The names of the files that have changed, or gone.
    pub(super) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.changed_files.iter().map(|(name, _)| name).chain(&self.missing_files)
    }
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<Index>("*/copies/*/index.json");
}
