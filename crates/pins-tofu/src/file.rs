//! One server's pins and their digest, in one file that is replaced atomically.

use std::path::{Path, PathBuf};

use records::{Code, Digest, Refusal};
use serde::{Deserialize, Serialize};
use store::{Loaded, PrivateDir, StoredPath, Versioned};

use crate::pins::Pins;

/// The most that one server's pins may take up, in bytes of JSON.
const MAX_SIZE: usize = 32 << 20;

/// Identifies the server that a set of pins belongs to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServerId {
    /// The server's name. It must be safe as a file name.
    pub name: String,
    /// Where that name refers to this server.
    pub scope: Scope,
}

/// Where a server's name is valid. Servers of one name in different scopes have separate pins.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// Wherever the user starts it.
    User,
    /// In the project with this root.
    Project(StoredPath),
    /// In that project's sandboxes, where the agent chooses the name and the command.
    Sandbox(StoredPath),
}

impl Scope {
    /// The root of the scope's project, if it has one.
    pub fn root(&self) -> Option<&Path> {
        match self {
            Self::User => None,
            Self::Project(root) | Self::Sandbox(root) => Some(&root.0),
        }
    }
}

impl ServerId {
    /// A file name that stands for this server.
    pub fn key(&self) -> String {
        // Serialising these types cannot fail.
        let scope = serde_json::to_vec(&self.scope).unwrap_or_default();
        format!("{}-{:.16}", self.name, Digest::of(&scope))
    }
}

#[derive(Serialize, Deserialize)]
struct Record {
    server: ServerId,
    pins: Pins,
    /// The digest of the other two fields, which shows if the file has been edited.
    sha256: Digest,
}

impl Versioned for Record {
    const VERSION: u32 = 1;
}

/// Where one server's pins are kept.
#[derive(Debug, Clone)]
pub struct PinFile {
    directory: PathBuf,
    key: String,
}

impl PinFile {
    /// The file of `server` in `directory`. Neither need exist.
    pub fn of(directory: &Path, server: &ServerId) -> Self {
        Self { directory: directory.into(), key: server.key() }
    }

    /// Every file of pins in `directory`.
    pub fn all(directory: &Path) -> Result<Vec<Self>, Refusal> {
        let Some(opened) = PrivateDir::open(directory)? else { return Ok(Vec::new()) };
        let mut names = opened.names()?;
        names.sort();
        let keys = names.iter().filter_map(|name| name.to_str()?.strip_suffix(".json"));
        Ok(keys.map(|key| Self { directory: directory.into(), key: key.into() }).collect())
    }

    /// The server's name, which is known even if the file is damaged.
    pub fn name(&self) -> &str {
        self.key.rsplit_once('-').map_or(&self.key, |(name, _)| name)
    }

    /// Whether it is the file of `server`.
    pub fn is_of(&self, server: &ServerId) -> bool {
        self.key == server.key()
    }

    /// The server and its pins, or `None` before the server's first use.
    pub fn read(&self) -> Result<Option<(ServerId, Pins)>, Refusal> {
        match PrivateDir::open(&self.directory).map_err(|refusal| self.damaged(&refusal.cause()))? {
            Some(directory) => self.read_in(&directory),
            None => Ok(None),
        }
    }

    /// Changes the pins of `server`, and returns them once any change is safely on the disk.
    pub fn update(
        &self,
        server: &ServerId,
        change: impl FnOnce(&mut Pins),
    ) -> Result<Pins, Refusal> {
        let directory = PrivateDir::create(&self.directory)?;
        let _lock = directory.lock()?;
        let before = match self.read_in(&directory)? {
            Some((_, pins)) => pins,
            None => Pins::default(),
        };

        let mut pins = before.clone();
        change(&mut pins);
        if pins == before {
            return Ok(pins);
        }

        let contents = digested_bytes(server, &pins);
        if contents.len() > MAX_SIZE {
            let cause = format!("the definitions of {} exceed {} MiB", server.name, MAX_SIZE >> 20);
            return Err(Refusal::new(Code::LimitExceeded, cause, "Have the server offer less."));
        }
        directory.remove_temp_files()?;
        let record = Record { server: server.clone(), pins, sha256: Digest::of(&contents) };
        directory.save(&self.file_name(), &record)?;
        tracing::debug!(server = server.name, bytes = contents.len(), "saved the pins");
        Ok(record.pins)
    }

    /// Deletes the file, so that the server's next use is its first. One that cannot be read is
    /// renamed instead.
    pub fn forget(&self) -> Result<(), Refusal> {
        let directory = PrivateDir::create(&self.directory)?;
        let _lock = directory.lock()?;
        if self.read_in(&directory).is_err() {
            let path = directory.reset_record(&self.file_name())?;
            tracing::debug!(?path, "renamed an unreadable file of pins");
            return Ok(());
        }
        directory.remove(self.file_name())?;
        tracing::debug!(server = self.name(), "deleted the pins");
        directory.sync()
    }

    fn read_in(&self, directory: &PrivateDir) -> Result<Option<(ServerId, Pins)>, Refusal> {
        match directory.load::<Record>(&self.file_name()) {
            Loaded::Missing => Ok(None),
            Loaded::Unreadable => Err(self.damaged("it is damaged, or from another release")),
            Loaded::Found(Record { server, pins, sha256 }) => {
                if !self.is_of(&server) || Digest::of(&digested_bytes(&server, &pins)) != sha256 {
                    return Err(self.damaged("it has been edited"));
                }
                Ok(Some((server, pins)))
            }
        }
    }

    fn damaged(&self, problem: &str) -> Refusal {
        let name = self.name();
        let path = self.directory.join(self.file_name());
        Refusal::new(
            Code::PinsReadError,
            format!("the pins of {name} cannot be read from {path:?}: {problem}"),
            format!(
                "Restore the file, or trust the server anew with `airlock mcp accept {name} --forget`."
            ),
        )
    }

    fn file_name(&self) -> String {
        format!("{}.json", self.key)
    }
}

/// The bytes that a record's digest covers.
fn digested_bytes(server: &ServerId, pins: &Pins) -> Vec<u8> {
    // Serialising these types cannot fail.
    serde_json::to_vec(&(server, pins)).unwrap_or_default()
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<Record>("*/pins/*.json");
}
