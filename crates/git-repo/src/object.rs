//! The formats of git's objects.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};
use sha2::Sha256;

/// The sizes of an object's id, in bytes.
pub(crate) const SHA1_SIZE: usize = 20;
pub(crate) const SHA256_SIZE: usize = 32;

/// The bits of a tree entry's mode that give its type, and their values.
const TYPE_MASK: u32 = 0o170_000;
const TREE: u32 = 0o040_000;
const REGULAR_FILE: u32 = 0o100_000;
const SYMBOLIC_LINK: u32 = 0o120_000;
const SUBMODULE: u32 = 0o160_000;

/// The name of an object: its SHA-1 or SHA-256, in lower-case hex.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ObjectId(String);

impl ObjectId {
    /// The id that is the first word of `text`.
    pub fn parse(text: &str) -> Option<Self> {
        let word = text.split_whitespace().next()?;
        let is_hex = word.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_hex && [2 * SHA1_SIZE, 2 * SHA256_SIZE].contains(&word.len()) {
            Some(Self(word.to_ascii_lowercase()))
        } else {
            None
        }
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Self {
        Self(hex::encode(bytes))
    }

    /// Whether its repository names objects by SHA-256.
    pub fn is_sha256(&self) -> bool {
        self.0.len() == 2 * SHA256_SIZE
    }

    /// The id that an object of this `kind`, such as `blob`, would have in the same repository.
    #[must_use]
    pub fn for_object(&self, kind: &str, bytes: &[u8]) -> Self {
        let header = format!("{kind} {}\0", bytes.len());
        if self.is_sha256() {
            Self::from_bytes(&Sha256::new().chain_update(header).chain_update(bytes).finalize())
        } else {
            Self::from_bytes(&Sha1::new().chain_update(header).chain_update(bytes).finalize())
        }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<ObjectId> for String {
    fn from(id: ObjectId) -> Self {
        id.0
    }
}

impl TryFrom<String> for ObjectId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not the id of a git object")
    }
}

/// What a tree has under one name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TreeEntry {
    /// The type and the permissions.
    pub mode: u32,
    /// The blob, tree or commit.
    pub id: ObjectId,
}

impl TreeEntry {
    /// Whether it is a directory.
    pub fn is_tree(&self) -> bool {
        self.file_type() == TREE
    }

    /// Whether it is a symbolic link.
    pub fn is_link(&self) -> bool {
        self.file_type() == SYMBOLIC_LINK
    }

    /// Whether it is a file or a symbolic link.
    pub fn is_blob(&self) -> bool {
        self.file_type() == REGULAR_FILE || self.is_link()
    }

    /// Whether it is the commit of a submodule.
    pub fn is_submodule(&self) -> bool {
        self.file_type() == SUBMODULE
    }

    fn file_type(&self) -> u32 {
        self.mode & TYPE_MASK
    }
}

/// The entries of the tree called `id`, by name.
pub fn parse_tree(id: &ObjectId, mut bytes: &[u8]) -> Option<BTreeMap<Vec<u8>, TreeEntry>> {
    let mut entries = BTreeMap::new();
    while !bytes.is_empty() {
        let mode = take_until(&mut bytes, b' ')?;
        let mode = u32::from_str_radix(str::from_utf8(mode).ok()?, 8).ok()?;
        let name = take_until(&mut bytes, 0)?;
        let child = ObjectId::from_bytes(bytes.split_off(..id.0.len() / 2)?);
        entries.insert(name.to_vec(), TreeEntry { mode, id: child });
    }
    Some(entries)
}

/// Removes the bytes before `end`, and `end` itself.
fn take_until<'a>(bytes: &mut &'a [u8], end: u8) -> Option<&'a [u8]> {
    let length = bytes.iter().position(|&byte| byte == end)?;
    let taken = bytes.split_off(..length)?;
    bytes.split_off_first();
    Some(taken)
}

/// The ids that a commit's or a tag's header gives for `field`, such as `parent`.
pub fn header_ids(object: &[u8], field: &str) -> Vec<ObjectId> {
    let mut ids = Vec::new();
    for line in String::from_utf8_lossy(object).lines().take_while(|line| !line.is_empty()) {
        if let Some((name, value)) = line.split_once(' ')
            && name == field
        {
            ids.extend(ObjectId::parse(value));
        }
    }
    ids
}

/// What git would store of a file that it checked out with CRLF, if every line ends so.
pub fn with_unix_line_ends(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut converted = Vec::new();
    for line in bytes.split_inclusive(|&byte| byte == b'\n') {
        if line.ends_with(b"\n") {
            converted.extend(line.strip_suffix(b"\r\n")?);
            converted.push(b'\n');
        } else {
            converted.extend(line);
        }
    }
    Some(converted)
}
