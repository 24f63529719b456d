//! Finds what waits for the user in any tree, for `airlock doctor` and `airlock review`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use records::Refusal;
use store::{PrivateDir, ProjectState};

use crate::abandoned::{data_directory, is_journal_of, is_running};
use crate::config::private::unreadable_record;
use crate::state::journal::{last_root, places_in};
use crate::state::quarantine::{Quarantine, SetAside};
use crate::state::tree::all_records;
use crate::state::{journal_v1, sessions};
use crate::{GuardHost, server};

/// Whether something is set aside from the tree at `root`. It changes nothing for any other
/// directory.
pub fn has_set_aside(host: &GuardHost, root: &Path) -> Result<bool, Refusal> {
    let project = ProjectState::peek(&host.app_dirs, root)?;
    match all_records(&host.app_dirs)?.child(project.name())? {
        Some(records) if Quarantine::exists_in(&records) => {
            Ok(!Quarantine::open(&records, project.first_root(), root)?.list()?.is_empty())
        }
        _ => Ok(false),
    }
}

/// What waits for the user, in every project.
#[derive(Debug, Default)]
pub struct PendingWork {
    /// The trees that killed sessions have left unchecked.
    pub abandoned: Vec<PathBuf>,
    /// The files that are set aside.
    pub set_aside: BTreeSet<PathBuf>,
    /// The changes that were set aside from projects which have since been moved or deleted.
    pub orphaned: Vec<OrphanedChanges>,
    /// A refusal for each of the guard's records that cannot be read.
    pub unreadable: Vec<Refusal>,
}

/// The changes that were set aside from a project which is no longer where it was.
#[derive(Debug)]
pub struct OrphanedChanges {
    /// Where the project was.
    pub old_root: PathBuf,
    /// Where the changes are kept.
    pub directory: PathBuf,
}

impl PendingWork {
    /// Searches every project's records, and changes nothing. The project at `current_root` is
    /// recognised there even if it has moved.
    pub fn find(host: &GuardHost, current_root: Option<&Path>) -> Result<Self, Refusal> {
        let all = all_records(&host.app_dirs)?;
        let open = PrivateDir::create(&host.app_dirs.open_journals_dir())?;
        let mut pending = Self::default();
        for name in all.names()? {
            let Some(records) = all.child(&name)? else { continue };
            // Damage in one project's records must not hide the next one's.
            if records.path() != open.path()
                && let Err(refusal) = pending.add(host, &open, &records, current_root)
            {
                pending.unreadable.push(refusal);
            }
        }
        pending.unreadable.extend(server::unreadable_records(&host.app_dirs)?);
        Ok(pending)
    }

    fn add(
        &mut self,
        host: &GuardHost,
        open: &PrivateDir,
        records: &PrivateDir,
        current_root: Option<&Path>,
    ) -> Result<(), Refusal> {
        let _lock = records.lock()?;
        let name = records.path().file_name().unwrap_or_default().to_string_lossy();
        let journal_name = format!("{name}.json");
        self.unreadable.extend(crate::state::unreadable_records(records));
        if let Some(data) = data_directory(host, &journal_name)? {
            for session in sessions::all_in(&data)? {
                self.unreadable.extend(unreadable_record(&session));
            }
        }
        let open_root = match places_in(open, &journal_name) {
            Ok(places) => places.into_iter().next(),
            Err(refusal) => {
                self.unreadable.push(refusal);
                None
            }
        };
        if open_root.is_some() {
            self.unreadable.extend(crate::state::unreadable_beside_journal(records));
        }
        let last_known = open_root.clone().or_else(|| last_root(records));
        let mut root = None;
        for place in last_known.as_deref().into_iter().chain(current_root) {
            if is_journal_of(host, place, &journal_name)? {
                root = Some(place);
            }
        }
        if let Some(root) = root
            && open_root.is_some()
            && !is_running(host, &journal_name)?
            && !journal_v1::is_in_use(records)?
        {
            self.abandoned.push(root.to_owned());
        }
        if !Quarantine::exists_in(records) {
            return Ok(());
        }
        // Where the project is not known any more, its files are named as they were stored.
        let mut quarantine = Quarantine::open(records, Path::new("/"), Path::new("/"))?;
        if let Some(root) = root {
            let project = ProjectState::peek(&host.app_dirs, root)?;
            quarantine = Quarantine::open(records, project.first_root(), root)?;
        }
        let unreadable = quarantine.unreadable_records()?;
        if !unreadable.is_empty() {
            self.unreadable.extend(unreadable);
            return Ok(());
        }
        let mut waiting = quarantine.list()?;
        waiting.retain(SetAside::needs_attention);
        match (root, &last_known) {
            (None, Some(old_root)) if !waiting.is_empty() => {
                let directory = quarantine.path().to_owned();
                self.orphaned.push(OrphanedChanges { old_root: old_root.clone(), directory });
            }
            _ => self.set_aside.extend(waiting.into_iter().map(|change| change.path.0)),
        }
        Ok(())
    }
}
