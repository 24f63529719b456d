//! Paths in stored records.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A path in a stored record: text, or an array of bytes where it is not UTF-8.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Spelling", into = "Spelling")]
pub struct StoredPath(pub PathBuf);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Spelling {
    Text(String),
    Bytes(Vec<u8>),
}

impl From<StoredPath> for Spelling {
    fn from(path: StoredPath) -> Self {
        path.0
            .into_os_string()
            .into_string()
            .map_or_else(|other| Self::Bytes(other.into_vec()), Self::Text)
    }
}

impl From<Spelling> for StoredPath {
    fn from(spelling: Spelling) -> Self {
        Self(match spelling {
            Spelling::Text(text) => text.into(),
            Spelling::Bytes(bytes) => OsString::from_vec(bytes).into(),
        })
    }
}

/// Lets a set or a map of these be searched with a plain path.
impl std::borrow::Borrow<Path> for StoredPath {
    fn borrow(&self) -> &Path {
        &self.0
    }
}
