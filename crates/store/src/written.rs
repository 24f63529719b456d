//! The record of every place that any sandbox of this user has been able to write.
//!
//! A link planted in one project must not steer a session of another, as it would through a
//! virtual environment that is still on `PATH`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use records::Refusal;
use serde::{Deserialize, Serialize};

use crate::{Places, PrivateDir, StoredPath, Versioned};

const FILE: &str = "written.json";

/// The real paths that sandboxes have been able to write.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct OnceWritable {
    places: BTreeSet<StoredPath>,
}

impl Versioned for OnceWritable {
    const VERSION: u32 = 1;
}

impl OnceWritable {
    /// Reads the record. It is empty before the first session.
    pub fn read(places: &Places) -> Result<Self, Refusal> {
        match PrivateDir::open(&places.data)? {
            Some(data) => Ok(data.read_record(FILE)?.unwrap_or_default()),
            None => Ok(Self::default()),
        }
    }

    /// Adds real paths to the record. Call it before any sandbox can write them.
    pub fn add(places: &Places, paths: &[&Path]) -> Result<(), Refusal> {
        let record = Self::read(places)?;
        if paths.iter().all(|path| record.places.iter().any(|place| place.0 == *path)) {
            return Ok(());
        }
        let data = PrivateDir::create(&places.data)?;
        let _lock = data.lock()?;
        let mut record: Self = data.read_record(FILE)?.unwrap_or_default();
        // What has been deleted took its links with it. A place that cannot be examined stays.
        record.places.retain(|place| place.0.try_exists().unwrap_or(true));
        for path in paths {
            record.places.insert(StoredPath(path.to_path_buf()));
        }
        data.save(FILE, &record)
    }

    /// Whether the real path `path` is on record, or lies in a place that is.
    pub fn covers(&self, path: &Path) -> bool {
        self.places.iter().any(|place| path.starts_with(&place.0))
    }

    /// The paths on record.
    pub fn into_paths(self) -> impl Iterator<Item = PathBuf> {
        self.places.into_iter().map(|place| place.0)
    }
}

#[test]
fn saved_copies_open_whole() {
    crate::saved::assert_opens_whole::<OnceWritable>("*/written.json");
}
