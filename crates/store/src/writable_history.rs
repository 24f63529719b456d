//! The record of every path that any sandbox of this user has been able to write.
//!
//! A link planted in one project must not steer a session of another, as it would through a
//! virtual environment that is still on `PATH`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use records::Refusal;
use serde::{Deserialize, Serialize};

use crate::{AppDirs, PrivateDir, StoredPath, Versioned, write_periods};

/// The record's name in the data directory.
pub(crate) const FILE_NAME: &str = "written.json";

/// The real paths that sandboxes have been able to write.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct WritableHistory {
    #[serde(rename = "places")]
    paths: BTreeSet<StoredPath>,
}

impl Versioned for WritableHistory {
    const VERSION: u32 = 1;
}

impl WritableHistory {
    /// Reads the record. It is empty before the first session.
    pub fn read(app_dirs: &AppDirs) -> Result<Self, Refusal> {
        Self::read_in(&app_dirs.data)
    }

    /// Reads the record in the data directory `data`.
    pub(crate) fn read_in(data: &Path) -> Result<Self, Refusal> {
        match PrivateDir::open(data)? {
            Some(data) => Ok(data.read_record(FILE_NAME)?.unwrap_or_default()),
            None => Ok(Self::default()),
        }
    }

    /// Adds real paths to the record. Call it before any sandbox can write them.
    pub fn add(app_dirs: &AppDirs, paths: &[&Path]) -> Result<(), Refusal> {
        app_dirs.register()?;
        let history = Self::read(app_dirs)?;
        if paths.iter().all(|path| history.paths.contains(*path)) {
            return Ok(());
        }

        // Read it again under the lock, so that what another launch has just added is kept.
        let data = PrivateDir::create(&app_dirs.data)?;
        let _lock = data.lock()?;
        let mut history: Self = data.read_record(FILE_NAME)?.unwrap_or_default();
        // A deleted directory holds no links any more. One that cannot be examined stays on record.
        for deleted in history.paths.extract_if(.., |path| !path.0.try_exists().unwrap_or(true)) {
            write_periods::forget(&data, &deleted.0)?;
        }
        for path in paths {
            history.paths.insert(StoredPath(path.to_path_buf()));
        }
        data.save(FILE_NAME, &history)
    }

    /// Whether the real path `path` is on record, or lies in a directory that is.
    pub fn contains(&self, path: &Path) -> bool {
        self.entry_containing(path).is_some()
    }

    /// The recorded path that is `path`, or an ancestor of it.
    pub(crate) fn entry_containing(&self, path: &Path) -> Option<&Path> {
        self.paths.iter().map(|entry| entry.0.as_path()).find(|entry| path.starts_with(entry))
    }

    /// The paths on record.
    pub fn into_paths(self) -> impl Iterator<Item = PathBuf> {
        self.paths.into_iter().map(|path| path.0)
    }
}

#[test]
fn saved_copies_open_whole() {
    crate::versioned::assert_opens_whole::<WritableHistory>("*/written.json");
}
