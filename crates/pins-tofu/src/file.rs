//! One server's pins and their digest, in one file that is replaced whole.

use std::path::{Path, PathBuf};

use records::{Code, Digest, Refusal};
use serde::{Deserialize, Serialize};
use store::{Loaded, PrivateDir, StoredPath, Versioned};

use crate::Pins;

const MAX_SIZE: usize = 32 << 20;

/// Whose pins.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServerId {
    /// The server's name. It must be safe as a file name.
    pub name: String,
    /// Where that name holds.
    pub scope: Scope,
}

/// Where a server's name holds.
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
    /// The project, if it has one.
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
        let scope = serde_json::to_vec(&self.scope).unwrap_or_default();
        format!("{}-{:.16}", self.name, Digest::of(&scope))
    }
}

#[derive(Serialize, Deserialize)]
struct Record {
    server: ServerId,
    pins: Pins,
    /// Of the two together.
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

    /// Every file in `directory`.
    pub fn all(directory: &Path) -> Result<Vec<Self>, Refusal> {
        let mut names = PrivateDir::open(directory)?.map_or(Ok(Vec::new()), |it| it.names())?;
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

    /// What it holds. Nothing, before first use.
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
        let before = self.read_in(&directory)?.map(|(_, pins)| pins).unwrap_or_default();
        let mut pins = before.clone();
        change(&mut pins);
        if pins == before {
            return Ok(pins);
        }
        let (sha256, size) = digest(server, &pins);
        if size > MAX_SIZE {
            let cause = format!("the definitions of {} exceed {} MiB", server.name, MAX_SIZE >> 20);
            return Err(Refusal::new(Code::LimitExceeded, cause, "Have the server offer less."));
        }
        directory.clear_drafts()?;
        let record = Record { server: server.clone(), pins, sha256 };
        directory.save(&self.file_name(), &record).map(|()| record.pins)
    }

    /// Deletes the file, so that the server's next use is its first. One that cannot be read is
    /// renamed instead.
    pub fn forget(&self) -> Result<(), Refusal> {
        let directory = PrivateDir::create(&self.directory)?;
        let _lock = directory.lock()?;
        if self.read_in(&directory).is_err() {
            return directory.reset_record(&self.file_name()).map(drop);
        }
        directory.remove(self.file_name()).and_then(|()| directory.sync())
    }

    fn read_in(&self, directory: &PrivateDir) -> Result<Option<(ServerId, Pins)>, Refusal> {
        match directory.load::<Record>(&self.file_name()) {
            Loaded::Missing => Ok(None),
            Loaded::Unreadable => Err(self.damaged("it is damaged, or from another release")),
            Loaded::Found(Record { server, pins, sha256 }) => {
                let is_intact = self.is_of(&server) && digest(&server, &pins).0 == sha256;
                is_intact
                    .then_some(Some((server, pins)))
                    .ok_or_else(|| self.damaged("it has been edited"))
            }
        }
    }

    fn damaged(&self, problem: &str) -> Refusal {
        let (name, path) = (self.name(), self.directory.join(self.file_name()));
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

fn digest(server: &ServerId, pins: &Pins) -> (Digest, usize) {
    let json = serde_json::to_vec(&(server, pins)).unwrap_or_default();
    (Digest::of(&json), json.len())
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<Record>("*/pins/*.json");
}
