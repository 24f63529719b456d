//! What a file or a link holds.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use records::{Digest, Digester};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A file's bytes and mode, or a link's target. The mode is git's: 0o120000 for a link.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contents {
    /// The type and the permissions.
    pub mode: u32,
    /// The bytes.
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    pub bytes: Vec<u8>,
}

impl Contents {
    /// An ordinary file that is not a program.
    pub fn plain(bytes: impl Into<Vec<u8>>) -> Self {
        Self { mode: 0o100_644, bytes: bytes.into() }
    }

    pub(crate) fn link(target: Vec<u8>) -> Self {
        Self { mode: 0o120_000, bytes: target }
    }

    /// Whether it is a link.
    pub fn is_link(&self) -> bool {
        self.mode & 0o170_000 == 0o120_000
    }

    /// Whether its owner may execute it.
    pub fn is_executable(&self) -> bool {
        self.mode & 0o100 != 0
    }

    /// Covers the bytes, and whether they are a link, a program or plain.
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
    STANDARD.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}
