//! The record of every place that any sandbox of this user has been able to write.
//!
//! A link planted in one project must not steer a session of another, as it would through a
//! virtual environment that is still on `PATH`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use records::Refusal;
use serde::{Deserialize, Serialize};

use crate::{AppDirs, PrivateDir, StoredPath, Versioned};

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
    pub fn read(places: &AppDirs) -> Result<Self, Refusal> {
        Self::read_in(&places.data)
    }

    /// The record in the data directory `data`, and the path of its file.
    pub(crate) fn located_in(data: &Path) -> Result<(Self, PathBuf), Refusal> {
        Ok((Self::read_in(data)?, data.join(FILE)))
    }

    fn read_in(data: &Path) -> Result<Self, Refusal> {
        match PrivateDir::open(data)? {
            Some(data) => Ok(data.read_record(FILE)?.unwrap_or_default()),
            None => Ok(Self::default()),
        }
    }

    /// Adds real paths to the record. Call it before any sandbox can write them.
    pub fn add(places: &AppDirs, paths: &[&Path]) -> Result<(), Refusal> {
        crate::known_places::remember(places)?;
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
        self.holder_of(path).is_some()
    }

    pub(crate) fn holder_of(&self, path: &Path) -> Option<&Path> {
        self.places.iter().map(|place| &*place.0).find(|place| path.starts_with(place))
    }

    /// The paths on record.
    pub fn into_paths(self) -> impl Iterator<Item = PathBuf> {
        self.places.into_iter().map(|place| place.0)
    }
}

#[test]
fn saved_copies_open_whole() {
    crate::versioned::assert_opens_whole::<OnceWritable>("*/written.json");
}
