//! What one side, the host or the copy, has under one name.

use std::io;

use records::Digest;
use store::{Contents, NoFollowPath, ReadError};

use super::index::Entry;
use crate::MAX_FILE_SIZE;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Version {
    Absent,
    Present(Contents),
    TooLarge,
}

impl Version {
    pub(crate) fn contents(&self) -> Option<&Contents> {
        match self {
            Self::Present(contents) => Some(contents),
            Self::Absent | Self::TooLarge => None,
        }
    }

    pub(crate) fn into_contents(self) -> Option<Contents> {
        match self {
            Self::Present(contents) => Some(contents),
            Self::Absent | Self::TooLarge => None,
        }
    }

    pub(super) fn read(place: io::Result<NoFollowPath>) -> io::Result<Self> {
        match place.map_err(ReadError::Io).and_then(|place| place.read(MAX_FILE_SIZE)) {
            Ok(Some(contents)) => Ok(Self::Present(contents)),
            Ok(None) | Err(ReadError::NotRegular) => Ok(Self::Absent),
            Err(ReadError::TooLarge(_)) => Ok(Self::TooLarge),
            Err(ReadError::Io(error)) if is_out_of_place(&error) => Ok(Self::Absent),
            Err(ReadError::Io(error)) => Err(error),
        }
    }

    pub(super) fn digest(&self) -> Option<Digest> {
        self.contents().map(Contents::digest)
    }

    /// Whether this is the version that `entry` records.
    pub(super) fn is_recorded_by(&self, entry: Option<&Entry>) -> bool {
        match (self, entry) {
            (Self::Absent, None) => true,
            (Self::Present(contents), Some(entry)) => entry.digest == Some(contents.digest()),
            _ => false,
        }
    }
}

/// Whether an error means that something on the way to a file is missing, or of another type.
pub(super) fn is_out_of_place(error: &io::Error) -> bool {
    use rustix::io::Errno;
    error.kind() == io::ErrorKind::NotFound
        || matches!(Errno::from_io_error(error), Some(Errno::NOTDIR | Errno::ISDIR | Errno::LOOP))
}
