//! JSON files that say which version of their format they are.

use std::os::fd::AsFd;
use std::path::Path;

use records::{Code, Refusal};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::PrivateDir;
use crate::private::replace_with;

const MAX_SIZE: usize = 128 << 20;

/// A record that the user has reset is renamed to its old name, this, and a number.
pub const RESET_SUFFIX: &str = ".unreadable-";

/// A stored format: a JSON object, to which a `version` field is added.
pub trait Versioned: Serialize + DeserializeOwned {
    /// The version that this release writes and reads.
    const VERSION: u32;
}

/// What stood in a versioned file's place.
#[derive(Debug, PartialEq, Eq)]
pub enum Loaded<T> {
    /// The record.
    Found(T),
    /// Nothing.
    Missing,
    /// Something that is damaged, or of another version.
    Unreadable,
}

/// The refusal for a record that is damaged, or of a later version.
pub fn unreadable(path: &Path) -> Refusal {
    let word = records::shell_quote(path.as_os_str().as_encoded_bytes());
    let word = String::from_utf8_lossy(&word);
    Refusal::new(
        Code::StateUnreadable,
        format!("{path:?} is damaged, or was written by a later release of Airlock"),
        format!("Upgrade Airlock, or go on without it: `airlock doctor --reset-record {word}`"),
    )
}

/// The version alone. Reading a record through [`Envelope`] would first copy all of it in memory.
#[derive(Deserialize)]
struct Header {
    version: u32,
}

#[derive(Serialize)]
struct Envelope<T> {
    version: u32,
    #[serde(flatten)]
    record: T,
}

impl PrivateDir {
    /// Reads a record.
    pub fn load<T: Versioned>(&self, name: &str) -> Loaded<T> {
        let file = match self.read(name, MAX_SIZE) {
            Ok(Some(file)) => file,
            Ok(None) => return Loaded::Missing,
            Err(_) => return Loaded::Unreadable,
        };
        let header = serde_json::from_slice::<Header>(file.bytes());
        if !header.is_ok_and(|header| header.version == T::VERSION) {
            return Loaded::Unreadable;
        }
        serde_json::from_slice(file.bytes()).map_or(Loaded::Unreadable, Loaded::Found)
    }

    /// Reads a record, if there is one. One that cannot be read is an error that names it.
    pub fn read_record<T: Versioned>(&self, name: &str) -> Result<Option<T>, Refusal> {
        match self.load(name) {
            Loaded::Found(record) => Ok(Some(record)),
            Loaded::Missing => Ok(None),
            Loaded::Unreadable => Err(unreadable(&self.path().join(name))),
        }
    }

    /// A refusal for each `.json` file in this directory that cannot be read as a `T`.
    pub fn unreadable_records<T: Versioned>(&self) -> Result<Vec<Refusal>, Refusal> {
        let mut names = self.names()?;
        names.sort();
        let mut refusals = Vec::new();
        for name in names.iter().filter_map(|name| name.to_str()) {
            if name.ends_with(".json")
                && let Err(refusal) = self.read_record::<T>(name)
            {
                refusals.push(refusal);
            }
        }
        Ok(refusals)
    }

    /// Replaces a record, as [`write`](Self::write) does.
    pub fn save<T: Versioned>(&self, name: &str, record: &T) -> Result<(), Refusal> {
        let json = serde_json::to_vec_pretty(&Envelope { version: T::VERSION, record });
        self.write(name, &self.loadable(name, json)?)
    }

    /// Like [`save`](Self::save), without waiting for the disk. It survives a crash of the process,
    /// and perhaps not of the machine.
    pub fn save_quickly<T: Versioned>(&self, name: &str, record: &T) -> Result<(), Refusal> {
        let json = serde_json::to_vec(&Envelope { version: T::VERSION, record });
        replace_with(self.fd.as_fd(), name.as_ref(), &self.loadable(name, json)?, |_| Ok(()))
            .map_err(Refusal::io(format!("write {:?}", self.path().join(name))))
    }

    fn loadable(&self, name: &str, json: serde_json::Result<Vec<u8>>) -> Result<Vec<u8>, Refusal> {
        let json = json.map_err(Refusal::io(format!("encode {name}")))?;
        if json.len() > MAX_SIZE {
            let cause = format!("{:?} would exceed {} MiB", self.path().join(name), MAX_SIZE >> 20);
            return Err(Refusal::new(Code::LimitExceeded, cause, "Give it less to record."));
        }
        Ok(json)
    }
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
