//! Tells whether the state that release 0.1 named after a path can belong to what is there now.
//!
//! That release did not record which directory a project was. But a directory that was created
//! after the last session at its path cannot be the one in which that session ran.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use records::Refusal;
use serde::{Deserialize, Serialize};

use super::name::file_name_for_path;
use super::observed::Observed;
use crate::{AppDirs, FileId, Loaded, PrivateDir, StoredPath, Versioned};

/// Seconds and nanoseconds since 1970, by the file system's clock.
type Time = (i64, i64);

/// What release 0.1 wrote after a session, if the list of watched files had changed.
#[derive(Serialize, Deserialize)]
struct Inventory {
    taken: Time,
    paths: Vec<StoredPath>,
}

impl Versioned for Inventory {
    const VERSION: u32 = 1;
}

/// The one field that is needed of the journal that release 0.1 kept during a session.
#[derive(Serialize, Deserialize)]
struct Journal {
    since: Time,
}

impl Versioned for Journal {
    const VERSION: u32 = 1;
}

/// The last session that release 0.1 ran at a path.
pub(super) struct LastSession {
    /// When it ended or, if it was killed, when it began.
    time: Time,
    was_killed: bool,
    had_repository: bool,
}

impl LastSession {
    /// Returns `None` if there was none, or if its records have been copied or restored since.
    /// The project's directory was then made anew as well, so its birth time proves nothing.
    pub(super) fn at(app_dirs: &AppDirs, root: &Path) -> Result<Option<Self>, Refusal> {
        let name = file_name_for_path(root);
        let records = app_dirs.state.join("guard").join(&name);
        // That release changed this directory's ctime at the start and end of every session.
        let Ok(sessions) = records.join("sessions").symlink_metadata() else { return Ok(None) };
        let Some(records_birth_time) = FileId::of(&sessions).birth_time() else { return Ok(None) };

        let inventory = load::<Inventory>(&records, "inventory.json")?;
        let journal = load::<Journal>(&app_dirs.open_journals_dir(), &format!("{name}.json"))?;
        let recorded_time = match (&journal, &inventory) {
            (Some(journal), _) => journal.since,
            (None, Some(inventory)) => inventory.taken,
            (None, None) => return Ok(None),
        };
        // Only a copy can be younger than a time that is written in it.
        if records_birth_time > recorded_time {
            return Ok(None);
        }

        let git_config = StoredPath(root.join(".git/config"));
        let had_repository =
            inventory.is_some_and(|inventory| inventory.paths.contains(&git_config));
        Ok(Some(Self {
            time: (sessions.ctime(), sessions.ctime_nsec()),
            was_killed: journal.is_some(),
            had_repository,
        }))
    }

    /// Whether the session must have run in another project than the one that is at its path now.
    pub(super) fn ran_in_another_project(&self, observed: &Observed) -> bool {
        let is_younger =
            |file: FileId| file.birth_time().is_some_and(|birth_time| birth_time > self.time);
        if self.was_killed {
            // Its sandbox may have replaced `.git`, and its journal fits no other directory.
            return is_younger(observed.directory);
        }
        if let Some(position) = &observed.position {
            // A switch of branches makes a sub-project's directory again.
            return is_younger(observed.directory) && is_younger(position.repository);
        }
        is_younger(observed.directory)
            || (self.had_repository && observed.repository.is_some_and(is_younger))
    }
}

/// Reads a record, and treats an unreadable one as missing. That is safe here: the inventory was
/// only a cache, and the guard refuses to go on with a damaged journal.
fn load<T: Versioned>(directory: &Path, name: &str) -> Result<Option<T>, Refusal> {
    let Some(directory) = PrivateDir::open(directory)? else { return Ok(None) };
    match directory.load(name) {
        Loaded::Found(record) => Ok(Some(record)),
        Loaded::Missing | Loaded::Unreadable => Ok(None),
    }
}

#[test]
fn saved_copies_open_whole() {
    crate::versioned::assert_opens_whole::<Inventory>("*/inventory.json");
}
