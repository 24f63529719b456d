//! Writes the package managers' files into a private home, and remembers what it wrote and said.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use package_settings::{Format, Table, merge};
use records::{Code, Refusal};
use serde::{Deserialize, Serialize};
use store::{HostileDir, PrivateDir, Versioned};

use super::ToolSetup;

/// Holds a record for each of a project's homes.
const DIRECTORY: &str = "tool-settings";
const MAX_FILE_SIZE: usize = 1 << 20;

/// What the last session put into one home, and told the user.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ToolRecord {
    files: BTreeMap<PathBuf, WrittenFile>,
    named: BTreeSet<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct WrittenFile {
    format: Format,
    settings: Table,
}

impl Versioned for ToolRecord {
    const VERSION: u32 = 1;
}

impl ToolRecord {
    /// Brings the home called `name` up to date with `setup`. Returns the notices that are new.
    pub(crate) fn update(
        project_data: &PrivateDir,
        name: &str,
        home: &HostileDir,
        setup: &ToolSetup,
    ) -> Result<Vec<String>, Refusal> {
        let file_name = format!("{name}.json");
        let mut earlier = Self::default();
        if let Some(directory) = project_data.child(DIRECTORY)? {
            earlier = directory.read_record(&file_name)?.unwrap_or_default();
        }

        let mut record = Self { files: BTreeMap::new(), named: setup.notices.clone() };
        for file in &setup.files {
            let written = WrittenFile { format: file.format, settings: file.table.clone() };
            let before = earlier.files.get(&file.in_home).map(|it| &it.settings);
            write(home, &file.in_home, &written, before.unwrap_or(&Table::new()))
                .map_err(|error| cannot_write(home, &file.in_home, &error))?;
            record.files.insert(file.in_home.clone(), written);
        }
        for (path, before) in earlier.files.iter().filter(|it| !record.files.contains_key(it.0)) {
            let nothing = WrittenFile { format: before.format, settings: Table::new() };
            if let Err(error) = write(home, path, &nothing, &before.settings) {
                tracing::debug!(?path, %error, "could not take back a manager's settings");
            }
        }

        if record != earlier {
            project_data.create_child(DIRECTORY)?.save(&file_name, &record)?;
        }
        Ok(record.named.difference(&earlier.named).cloned().collect())
    }

    /// A refusal for each of a project's records that cannot be read.
    pub(crate) fn unreadable(project_data: &PrivateDir) -> Result<Vec<Refusal>, Refusal> {
        match project_data.child(DIRECTORY)? {
            Some(directory) => directory.unreadable_records::<Self>(),
            None => Ok(Vec::new()),
        }
    }
}

fn write(home: &HostileDir, path: &Path, wanted: &WrittenFile, earlier: &Table) -> io::Result<()> {
    // A link, or anything else that cannot be read, has no settings of the sandbox's own.
    let current = match home.read(path, MAX_FILE_SIZE) {
        Ok(Some(file)) => String::from_utf8_lossy(file.bytes()).into_owned(),
        Ok(None) | Err(_) => String::new(),
    };
    match merge(wanted.format, &current, earlier, &wanted.settings) {
        None => Ok(()),
        Some(text) if text.is_empty() => home.remove(path),
        Some(text) => home.write(path, text.as_bytes()),
    }
}

/// Without the file, a manager would ask the public registry for private names.
fn cannot_write(home: &HostileDir, path: &Path, error: &io::Error) -> Refusal {
    let cause =
        format!("your settings cannot be put in the sandbox's ~/{}: {error}", path.display());
    let remedy = format!("Remove what is in the way, in {:?}.", home.path());
    Refusal::new(Code::ProhibitionUnsupported, cause, remedy)
}
