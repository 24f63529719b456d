//! Tells one file or directory from another that later has the same path.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

/// An inode's number, and its time of birth in seconds and nanoseconds.
///
/// The number alone may be used again at once. The device's number is left out, because it can
/// change at a reboot. A rename keeps both, and on Linux no process can set either.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FileId(u64, Option<(i64, i64)>);

impl FileId {
    /// The identity of what `metadata` describes.
    pub fn of(metadata: &Metadata) -> Self {
        let born = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let born = born.map(|time| (time.as_secs().cast_signed(), time.subsec_nanos().into()));
        Self(metadata.ino(), born)
    }

    /// The identity of what is at `path`, if anything is. A link is not followed.
    pub fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().as_ref().map(Self::of)
    }

    /// The inode's number.
    pub fn inode(self) -> u64 {
        self.0
    }

    /// The time of birth, on a file system that records it.
    pub fn born(self) -> Option<(i64, i64)> {
        self.1
    }
}
