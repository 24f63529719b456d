//! What `enable` remembers of each server that it has wrapped, under Airlock's name for it.

use std::ffi::OsString;
use std::path::Path;

use records::{Code, Refusal};
use serde::{Deserialize, Serialize};
use store::{AppDirs, Loaded, PrivateDir, StoredPath, Versioned};

use crate::template;

/// The directory of the records, within Airlock's state.
const DIRECTORY: &str = "mcp/servers";

/// The record of one wrapped server.
///
/// It outlasts `disable`, so that the server keeps its name, its grants and its pins.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct WrapRecord {
    /// The clients' name for the server.
    pub(crate) label: String,
    /// The project that it belongs to, or `None` if the user has it in every project.
    pub(crate) project: Option<StoredPath>,
    /// Its program and arguments.
    pub(crate) words: Vec<String>,
    /// The names of the variables that its client sets for it.
    pub(crate) variables: Vec<String>,
    /// The working directory that its entry names.
    pub(crate) directory: Option<String>,
    /// Its grants, in the words in which the user last saw them.
    #[serde(rename = "shown")]
    pub(crate) shown_grants: Vec<String>,
    /// The entries in clients' configs that are wrapped under this name now.
    pub(crate) entries: Vec<WrappedEntry>,
}

impl Versioned for WrapRecord {
    const VERSION: u32 = 1;
}

/// One wrapped entry of a client's config.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct WrappedEntry {
    pub(crate) file: StoredPath,
    /// The keys that lead to the entry, from the top of the file.
    pub(crate) place: Vec<String>,
    /// The command as it is written there, with the client's variables not yet expanded.
    pub(crate) words: Vec<String>,
    /// Whether it had a list of arguments before it was wrapped, so that `disable` can restore it.
    pub(crate) had_list: bool,
}

impl WrapRecord {
    /// The record of the server that Airlock calls `name`, if it has ever been wrapped.
    pub fn load(app_dirs: &AppDirs, name: &str) -> Result<Option<Self>, Refusal> {
        let Some(directory) = PrivateDir::open(&app_dirs.state.join(DIRECTORY))? else {
            return Ok(None);
        };
        directory.read_record(&file_name(name)).map_err(|unreadable| {
            let cause = unreadable.into_text().cause;
            Refusal::new(
                Code::ConfineHashMismatch,
                format!("the record of how {name} was wrapped cannot be read: {cause}"),
                "Approve it again with `airlock mcp enable`, which renames that file and keeps it.",
            )
        })
    }

    /// Like [`load`](Self::load), for the commands with which the user mends an unreadable record.
    pub(crate) fn load_if_readable(app_dirs: &AppDirs, name: &str) -> Option<Self> {
        Self::load(app_dirs, name).unwrap_or_else(|refusal| {
            tracing::debug!(server = name, code = %refusal.code(), "could not read a wrap record");
            None
        })
    }

    /// Saves the record, unless the same is stored already. A stored one that cannot be read is
    /// renamed, and not overwritten.
    pub(crate) fn save(&self, app_dirs: &AppDirs, name: &str) -> Result<(), Refusal> {
        if Self::load_if_readable(app_dirs, name).as_ref() == Some(self) {
            return Ok(());
        }
        let directory = PrivateDir::create(&app_dirs.state.join(DIRECTORY))?;
        let file = file_name(name);
        if directory.load::<Self>(&file) == Loaded::Unreadable {
            directory.reset_record(&file)?;
        }
        directory.save(&file, self)
    }

    /// A refusal for each server's record that cannot be read.
    pub(crate) fn all_unreadable(app_dirs: &AppDirs) -> Result<Vec<Refusal>, Refusal> {
        match PrivateDir::open(&app_dirs.state.join(DIRECTORY))? {
            Some(directory) => directory.unreadable_records::<Self>(),
            None => Ok(Vec::new()),
        }
    }

    /// Whether the two have the same command, variables and working directory.
    pub(crate) fn starts_like(&self, other: &Self) -> bool {
        self.words == other.words
            && self.variables == other.variables
            && self.directory == other.directory
    }

    pub(crate) fn entry(&self, file: &Path, place: &[String]) -> Option<&WrappedEntry> {
        self.entries.iter().find(|entry| entry.is_at(file, place))
    }

    pub(crate) fn remove_entry(&mut self, file: &Path, place: &[String]) {
        self.entries.retain(|entry| !entry.is_at(file, place));
    }

    /// Each command, as it is written in a config, from which a client could have made `words`.
    pub(crate) fn templates_of(&self, words: &[OsString]) -> impl Iterator<Item = &[String]> {
        let entries = self.entries.iter().filter(|entry| entry.could_expand_to(words));
        entries.map(|entry| entry.words.as_slice())
    }
}

impl WrappedEntry {
    fn is_at(&self, file: &Path, place: &[String]) -> bool {
        self.file.0 == file && self.place == place
    }

    fn could_expand_to(&self, words: &[OsString]) -> bool {
        let mut pairs = self.words.iter().zip(words);
        self.words.len() == words.len()
            && pairs
                .all(|(written, word)| template::could_expand_to(written, word.as_encoded_bytes()))
    }
}

fn file_name(server: &str) -> String {
    format!("{server}.json")
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<WrapRecord>("*/mcp/servers/*.json");
}
