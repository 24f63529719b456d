//! Paths in stored records.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A path in a stored record: text, or an array of bytes where it is not UTF-8.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "JsonPath", into = "JsonPath")]
pub struct StoredPath(pub PathBuf);

/// The two forms of a path in JSON.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum JsonPath {
    Text(String),
    Bytes(Vec<u8>),
}

impl From<StoredPath> for JsonPath {
    fn from(path: StoredPath) -> Self {
        match path.0.into_os_string().into_string() {
            Ok(text) => Self::Text(text),
            Err(not_utf8) => Self::Bytes(not_utf8.into_vec()),
        }
    }
}

impl From<JsonPath> for StoredPath {
    fn from(json: JsonPath) -> Self {
        Self(match json {
            JsonPath::Text(text) => text.into(),
            JsonPath::Bytes(bytes) => OsString::from_vec(bytes).into(),
        })
    }
}

/// Lets a set or a map of these be searched with a plain path.
impl std::borrow::Borrow<Path> for StoredPath {
    fn borrow(&self) -> &Path {
        &self.0
    }
}
