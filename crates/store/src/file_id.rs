//! Tells one file or directory from another that later has the same path.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

/// An inode's number, and its birth time in seconds and nanoseconds.
///
/// The number alone may be used again at once. The device's number is left out, because it can
/// change at a reboot. A rename keeps both, and on Linux no process can set either.
///
/// Records store it as a JSON array, which is why its fields have no names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FileId(u64, Option<(i64, i64)>);

impl FileId {
    pub(crate) fn new(inode: u64, birth_time: (i64, i64)) -> Self {
        Self(inode, Some(birth_time))
    }

    /// The identity of what `metadata` describes.
    pub fn of(metadata: &Metadata) -> Self {
        Self(metadata.ino(), birth_time(metadata))
    }

    /// The identity of what is at `path`, if anything is. A link is not followed.
    pub fn at(path: &Path) -> Option<Self> {
        let metadata = path.symlink_metadata().ok()?;
        Some(Self::of(&metadata))
    }

    /// The inode's number.
    pub fn inode(self) -> u64 {
        self.0
    }

    /// The birth time, in seconds and nanoseconds since 1970, on a file system that records it.
    pub fn birth_time(self) -> Option<(i64, i64)> {
        self.1
    }
}

fn birth_time(metadata: &Metadata) -> Option<(i64, i64)> {
    // This fails where the file system does not record the time.
    let created = metadata.created().ok()?;
    let since_epoch = created.duration_since(UNIX_EPOCH).ok()?;
    Some((since_epoch.as_secs().cast_signed(), since_epoch.subsec_nanos().into()))
}
