//! What `enable` remembers of each server that it has wrapped, under Airlock's name for it.

use std::ffi::OsString;
use std::path::Path;

use records::{Code, Refusal};
use serde::{Deserialize, Serialize};
use store::{AppDirs, Loaded, PrivateDir, StoredPath, Versioned};

use super::hash;

const DIRECTORY: &str = "mcp/servers";

/// It outlasts `disable`, so that the server keeps its name, its grants and its pins.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The clients' name for it.
    pub(super) label: String,
    /// Nothing, if it is the user's in every project.
    pub(super) project: Option<StoredPath>,
    pub(super) words: Vec<String>,
    pub(super) variables: Vec<String>,
    pub(super) directory: Option<String>,
    /// Its grants, as the user last saw them.
    pub(super) shown: Vec<String>,
    pub(super) entries: Vec<Wrapped>,
}

impl Versioned for Record {
    const VERSION: u32 = 1;
}

/// One entry of a client's config.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Wrapped {
    pub(super) file: StoredPath,
    pub(super) place: Vec<String>,
    /// As they are written there, with the client's variables in them.
    pub(super) words: Vec<String>,
    pub(super) had_list: bool,
}

impl Record {
    pub fn load(places: &AppDirs, name: &str) -> Result<Option<Self>, Refusal> {
        let Some(directory) = PrivateDir::open(&places.state.join(DIRECTORY))? else {
            return Ok(None);
        };
        directory.read_record(&format!("{name}.json")).map_err(|unreadable| {
            let (cause, _, _) = unreadable.into_parts();
            Refusal::new(
                Code::ConfineHashMismatch,
                format!("the record of how {name} was wrapped cannot be read: {cause}"),
                "Approve it again with `airlock mcp enable`, which renames that file and keeps it.",
            )
        })
    }

    /// A record that cannot be read is renamed first, and not overwritten.
    pub(super) fn save(&self, places: &AppDirs, name: &str) -> Result<(), Refusal> {
        let directory = PrivateDir::create(&places.state.join(DIRECTORY))?;
        let file = format!("{name}.json");
        if directory.load::<Self>(&file) == Loaded::Unreadable {
            directory.reset_record(&file)?;
        }
        directory.save(&file, self)
    }

    /// A refusal for each server's record that cannot be read.
    pub(super) fn all_unreadable(places: &AppDirs) -> Result<Vec<Refusal>, Refusal> {
        match PrivateDir::open(&places.state.join(DIRECTORY))? {
            Some(directory) => directory.unreadable_records::<Self>(),
            None => Ok(Vec::new()),
        }
    }

    pub(super) fn starts_as(&self, other: &Self) -> bool {
        (&self.words, &self.variables, &self.directory)
            == (&other.words, &other.variables, &other.directory)
    }

    pub(super) fn entry(&self, file: &Path, place: &[String]) -> Option<&Wrapped> {
        self.entries.iter().find(|entry| entry.file.0 == file && entry.place == place)
    }

    pub(super) fn forget(&mut self, file: &Path, place: &[String]) {
        self.entries.retain(|entry| entry.file.0 != file || entry.place != place);
    }

    /// Each command, as it is written in a config, from which a client could have made `words`.
    pub(super) fn templates_of(&self, words: &[OsString]) -> impl Iterator<Item = Vec<OsString>> {
        let fits = move |template: &&Vec<String>| {
            template.len() == words.len()
                && template
                    .iter()
                    .zip(words)
                    .all(|(template, word)| hash::fits(template, word.as_encoded_bytes()))
        };
        let templates = self.entries.iter().map(|entry| &entry.words).filter(fits);
        templates.map(|template| template.iter().map(OsString::from).collect())
    }
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<Record>("*/mcp/servers/*.json");
}
