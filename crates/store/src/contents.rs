//! What a file or a link holds.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use records::{Digest, Digester};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The bits of a mode that give the file's type.
const TYPE_MASK: u32 = 0o170_000;
const TYPE_LINK: u32 = 0o120_000;
const TYPE_REGULAR: u32 = 0o100_000;
const OWNER_EXECUTE: u32 = 0o100;

/// A file's bytes and mode, or a link's target. The mode is git's: 0o120000 for a link.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contents {
    /// The type and the permissions.
    pub mode: u32,
    /// The file's bytes, or the link's target.
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    pub bytes: Vec<u8>,
}

impl Contents {
    /// An ordinary file that is not a program.
    pub fn plain(bytes: impl Into<Vec<u8>>) -> Self {
        Self { mode: TYPE_REGULAR | 0o644, bytes: bytes.into() }
    }

    /// An ordinary file with these permissions.
    pub fn file(permissions: u32, bytes: Vec<u8>) -> Self {
        Self { mode: TYPE_REGULAR | permissions, bytes }
    }

    /// A symbolic link.
    pub fn link(target: Vec<u8>) -> Self {
        Self { mode: TYPE_LINK, bytes: target }
    }

    /// Whether it is a link.
    pub fn is_link(&self) -> bool {
        self.mode & TYPE_MASK == TYPE_LINK
    }

    /// Whether its owner may execute it.
    pub fn is_executable(&self) -> bool {
        self.mode & OWNER_EXECUTE != 0
    }

    /// A digest of the bytes, and of whether they are a link, a program or a plain file.
    pub fn digest(&self) -> Digest {
        let mut digester = Digester::default();
        digester.add(&[u8::from(self.is_link()), u8::from(self.is_executable())]);
        digester.add(&self.bytes);
        digester.finish()
    }
}

fn to_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&STANDARD.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    let encoded = String::deserialize(deserializer)?;
    STANDARD.decode(encoded).map_err(serde::de::Error::custom)
}
