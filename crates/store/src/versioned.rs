//! JSON files that say which version of their format they are.

use std::path::Path;

use records::{Code, Refusal};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::PrivateDir;
use crate::temp_file::Durability;

const MAX_SIZE_MIB: usize = 128;
const MAX_SIZE: usize = MAX_SIZE_MIB << 20;

/// A record that the user has reset is renamed to its old name, this, and a number.
pub const RESET_SUFFIX: &str = ".unreadable-";

/// A stored format: a JSON object, to which a `version` field is added.
pub trait Versioned: Serialize + DeserializeOwned {
    /// The version that this release writes and reads.
    const VERSION: u32;
}

/// The result of reading a versioned file.
#[derive(Debug, PartialEq, Eq)]
pub enum Loaded<T> {
    /// The file holds this record.
    Found(T),
    /// There is no such file.
    Missing,
    /// The file is damaged, or of another version.
    Unreadable,
}

/// The refusal for a record that is damaged, or of a later version.
pub fn unreadable_record(path: &Path) -> Refusal {
    let quoted = records::shell_quote(path.as_os_str().as_encoded_bytes());
    let quoted = String::from_utf8_lossy(&quoted);
    Refusal::new(
        Code::StateUnreadable,
        format!("{path:?} is damaged, or was written by a later release of Airlock"),
        format!("Upgrade Airlock, or go on without it: `airlock doctor --reset-record {quoted}`"),
    )
}

/// The version alone. Reading a record through [`Envelope`] would first copy all of it in memory.
#[derive(Deserialize)]
struct Header {
    version: u32,
}

/// A record as it is stored.
#[derive(Serialize)]
struct Envelope<T> {
    version: u32,
    #[serde(flatten)]
    record: T,
}

impl PrivateDir {
    /// Reads a record, and leaves it to the caller what to do about one that is unreadable.
    pub fn load<T: Versioned>(&self, name: &str) -> Loaded<T> {
        let parsed = match self.read(name, MAX_SIZE) {
            Ok(Some(file)) => parse(file.bytes()),
            Ok(None) => return Loaded::Missing,
            Err(error) => Err(error.to_string()),
        };
        match parsed {
            Ok(record) => Loaded::Found(record),
            Err(reason) => {
                tracing::debug!(path = ?self.path().join(name), reason, "a record is unreadable");
                Loaded::Unreadable
            }
        }
    }

    /// Reads a record, if there is one. One that cannot be read is an error that names it.
    pub fn read_record<T: Versioned>(&self, name: &str) -> Result<Option<T>, Refusal> {
        match self.load(name) {
            Loaded::Found(record) => Ok(Some(record)),
            Loaded::Missing => Ok(None),
            Loaded::Unreadable => Err(unreadable_record(&self.path().join(name))),
        }
    }

    /// A refusal for each `.json` file in this directory that cannot be read as a `T`.
    pub fn unreadable_records<T: Versioned>(&self) -> Result<Vec<Refusal>, Refusal> {
        let mut names = self.record_names()?;
        names.sort();
        let mut refusals = Vec::new();
        for name in names {
            if let Err(refusal) = self.read_record::<T>(&name) {
                refusals.push(refusal);
            }
        }
        Ok(refusals)
    }

    /// The names of the `.json` files in this directory.
    pub fn record_names(&self) -> Result<Vec<String>, Refusal> {
        let names = self.names()?.into_iter().filter_map(|name| name.into_string().ok());
        Ok(names.filter(|name| name.ends_with(".json")).collect())
    }

    /// Replaces a record, as [`write`](Self::write) does.
    pub fn save<T: Versioned>(&self, name: &str, record: &T) -> Result<(), Refusal> {
        let json = serde_json::to_vec_pretty(&Envelope { version: T::VERSION, record });
        self.save_json(name, json, Durability::Synced)
    }

    /// Like [`save`](Self::save), without waiting for the disk. It survives a crash of the process,
    /// and perhaps not of the machine.
    pub fn save_without_sync<T: Versioned>(&self, name: &str, record: &T) -> Result<(), Refusal> {
        let json = serde_json::to_vec(&Envelope { version: T::VERSION, record });
        self.save_json(name, json, Durability::Unsynced)
    }

    /// Writes an encoded record, unless it is too large to be read back.
    fn save_json(
        &self,
        name: &str,
        json: serde_json::Result<Vec<u8>>,
        durability: Durability,
    ) -> Result<(), Refusal> {
        let json = json.map_err(Refusal::io(format!("encode {name}")))?;
        if json.len() > MAX_SIZE {
            let cause = format!("{:?} would exceed {MAX_SIZE_MIB} MiB", self.path().join(name));
            return Err(Refusal::new(Code::LimitExceeded, cause, "Give it less to record."));
        }
        self.replace(name, &json, durability)
    }
}

/// Parses a record. The error is a reason for the log, and quotes nothing from the file.
fn parse<T: Versioned>(json: &[u8]) -> Result<T, String> {
    let locate = |error: serde_json::Error| {
        format!("invalid at line {}, column {}", error.line(), error.column())
    };
    let header: Header = serde_json::from_slice(json).map_err(locate)?;
    if header.version != T::VERSION {
        return Err(format!("it has version {}, and not {}", header.version, T::VERSION));
    }
    serde_json::from_slice(json).map_err(locate)
}

/// Asserts that every fixture whose path matches `pattern` loads as a `T`, and loses no field.
#[cfg(test)]
pub(crate) fn assert_opens_whole<T: Versioned>(pattern: &str) {
    test_fixtures::assert_survives(pattern, |directory, name| {
        let directory = PrivateDir::create(directory).unwrap();
        let record: T = directory.read_record(name).expect(pattern).expect(pattern);
        directory.save(name, &record).unwrap();
    });
}
