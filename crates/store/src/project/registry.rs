//! Decides which project a directory holds, and records the answer.
//!
//! A lookup only reads. Its update is applied under a lock, one atomic file at a time, with the
//! directory's record last. A process that is killed halfway therefore leaves a state from which
//! the next lookup gives the same project, and asks for the same update.

use std::fs::File;
use std::path::{Path, PathBuf};

use records::Refusal;

use super::Arrival;
use super::stored::{DirectoryRecord, EarlierProject, PathRecord, Project};
use crate::{FileId, Lock, Places, PrivateDir, StoredPath};

const DIRECTORY: &str = "identity";

/// The records of which project is in which directory, and which was last at each path.
pub(super) struct Registry {
    records: PrivateDir,
    /// The identity of `records`. A record that names another was restored or copied to here.
    identity: FileId,
    open_journals: PathBuf,
}

/// Which project is at a path.
pub(super) struct Lookup {
    pub(super) project: Project,
    /// Nothing, if the project goes by its path.
    pub(super) directory: Option<FileId>,
    pub(super) arrival: Arrival,
    /// Nothing, if the registry says all this already.
    pub(super) update: Option<Update>,
}

/// What must be written besides the record of the path.
pub(super) struct Update {
    directory_record: Option<DirectoryRecord>,
    /// Where the directory was, if it has moved.
    pub(super) old_root: Option<PathBuf>,
}

impl Lookup {
    pub(super) fn unchanged(project: Project, directory: Option<FileId>) -> Self {
        Self { project, directory, arrival: Arrival::InPlace, update: None }
    }
}

impl Registry {
    pub(super) fn open(places: &Places) -> Result<Option<Self>, Refusal> {
        PrivateDir::open(&places.state.join(DIRECTORY))?
            .map(|records| Self::new(records, places))
            .transpose()
    }

    pub(super) fn create(places: &Places) -> Result<Self, Refusal> {
        match Self::open(places)? {
            Some(registry) => Ok(registry),
            None => Self::new(PrivateDir::create(&places.state)?.create_child(DIRECTORY)?, places),
        }
    }

    pub(super) fn lock(&self) -> Result<Lock, Refusal> {
        self.records.lock()
    }

    pub(super) fn look_up(&self, root: &Path) -> Result<Lookup, Refusal> {
        let Some(directory) = FileId::at(root) else {
            let last = self.path_record(root)?.map(|record| record.project);
            return Ok(Lookup::unchanged(last.unwrap_or_else(|| Project::first_at(root)), None));
        };
        let repository = repository_in(root);
        match self.directory_record(directory)? {
            Some(record) if self.is_up_to_date(&record, root, repository) => {
                Ok(Lookup::unchanged(record.project, Some(directory)))
            }
            _ if !is_lasting(directory, root) => self.look_up_by_path(root, None, None),
            // A bind mount or a snapshot of the disk shows one identity at two paths.
            Some(record) if record.last_root.0 != root && is_at(directory, &record.last_root.0) => {
                self.look_up_by_path(root, None, None)
            }
            Some(record) => Ok(self.follow(record, root, directory, repository)),
            None => self.look_up_by_path(root, Some(directory), repository),
        }
    }

    /// Writes what `lookup` found. The caller has held the lock since before the lookup.
    pub(super) fn apply(&self, root: &Path, lookup: &Lookup) -> Result<(), Refusal> {
        let Some(update) = &lookup.update else { return Ok(()) };
        self.records.clear_drafts()?;
        // A record that cannot be read must not be overwritten.
        self.path_record(root)?;
        let path_record = PathRecord {
            registry: self.identity,
            root: StoredPath(root.to_owned()),
            project: lookup.project.clone(),
            directory: lookup.directory,
            moved_away: false,
        };
        self.records.save(&PathRecord::file_name(root), &path_record)?;

        if let Some(old_root) = &update.old_root
            && let Some(mut left) = self.path_record(old_root)?
            && left.directory == lookup.directory
        {
            left.moved_away = true;
            self.records.save(&PathRecord::file_name(old_root), &left)?;
        }
        if let (Some(directory), Some(record)) = (lookup.directory, &update.directory_record) {
            self.records.save(&DirectoryRecord::file_name(directory), record)?;
        }
        Ok(())
    }

    /// Sets which `.git` directory is `project`'s own, if `directory` still holds that project.
    pub(super) fn set_repository(
        &self,
        directory: FileId,
        project: &Project,
        repository: Option<FileId>,
    ) -> Result<(), Refusal> {
        let _lock = self.lock()?;
        let Some(mut record) = self.directory_record(directory)? else { return Ok(()) };
        if record.project != *project || record.repository == repository {
            return Ok(());
        }
        record.repository = repository;
        self.records.save(&DirectoryRecord::file_name(directory), &record)
    }

    pub(super) fn unreadable_records(&self) -> Result<Vec<Refusal>, Refusal> {
        let mut refusals = Vec::new();
        for name in self.records.names()? {
            let Some(name) = name.to_str().filter(|name| name.ends_with(".json")) else { continue };
            if name.starts_with(DirectoryRecord::PREFIX) {
                refusals.extend(self.records.read_record::<DirectoryRecord>(name).err());
            } else if name.starts_with(PathRecord::PREFIX) {
                refusals.extend(self.records.read_record::<PathRecord>(name).err());
            }
        }
        Ok(refusals)
    }

    fn new(records: PrivateDir, places: &Places) -> Result<Self, Refusal> {
        let metadata = records.fd.try_clone().and_then(|fd| File::from(fd).metadata());
        let metadata = metadata.map_err(Refusal::io(format!("examine {:?}", records.path())))?;
        Ok(Self { records, identity: FileId::of(&metadata), open_journals: places.open_journals() })
    }

    fn is_up_to_date(
        &self,
        record: &DirectoryRecord,
        root: &Path,
        repository: Option<FileId>,
    ) -> bool {
        record.registry == self.identity
            && record.last_root.0 == root
            && (record.repository.is_none()
                || record.repository == repository
                || self.is_unchecked(record))
    }

    /// Whether a session is running in the project, or has been killed there.
    fn is_unchecked(&self, record: &DirectoryRecord) -> bool {
        self.open_journals.join(record.project.journal_name()).exists()
    }

    /// For a known directory that has moved, or whose `.git` is not the one on record.
    fn follow(
        &self,
        mut record: DirectoryRecord,
        root: &Path,
        directory: FileId,
        repository: Option<FileId>,
    ) -> Lookup {
        let mut arrival = Arrival::InPlace;
        let mut old_root = None;
        if record.last_root.0 != root {
            arrival = Arrival::MovedFrom(record.last_root.0.clone());
            old_root = Some(record.last_root.0.clone());
        }
        match (record.repository, repository) {
            (Some(recorded), Some(found)) if recorded != found && !self.is_unchecked(&record) => {
                let returning = record.earlier.iter().position(|it| it.repository == found);
                let successor = match returning {
                    Some(index) => record.earlier.remove(index).project,
                    None => Project::later_at(root, Some(directory), repository),
                };
                let project = std::mem::replace(&mut record.project, successor);
                record.earlier.push(EarlierProject { project, repository: recorded });
                record.repository = repository;
                arrival = Arrival::Replacing;
            }
            // The next `git init` is a first one again, and a sandbox may be the one to run it.
            (Some(_), None) => record.repository = None,
            _ => {}
        }
        record.registry = self.identity;
        record.last_root = StoredPath(root.to_owned());
        Lookup {
            project: record.project.clone(),
            directory: Some(directory),
            arrival,
            update: Some(Update { directory_record: Some(record), old_root }),
        }
    }

    /// For a directory that is not on record, or that has no identity to go by.
    fn look_up_by_path(
        &self,
        root: &Path,
        directory: Option<FileId>,
        repository: Option<FileId>,
    ) -> Result<Lookup, Refusal> {
        let (project, arrival) = match self.path_record(root)? {
            None => (Project::first_at(root), Arrival::InPlace),
            Some(last) if last.directory.is_none() && directory.is_none() => {
                return Ok(Lookup::unchanged(last.project, None));
            }
            // The directory's own record was reset, or its writer was killed.
            Some(last) if last.directory == directory => (last.project, Arrival::InPlace),
            // Restoring a backup gives every directory a new identity, the registry's included.
            Some(last) if last.registry != self.identity && !last.moved_away => {
                (last.project, Arrival::InPlace)
            }
            Some(_) => (Project::later_at(root, directory, repository), Arrival::Replacing),
        };
        let directory_record = directory.map(|_| DirectoryRecord {
            registry: self.identity,
            last_root: StoredPath(root.to_owned()),
            project: project.clone(),
            repository,
            earlier: Vec::new(),
        });
        let update = Some(Update { directory_record, old_root: None });
        Ok(Lookup { project, directory, arrival, update })
    }

    fn directory_record(&self, directory: FileId) -> Result<Option<DirectoryRecord>, Refusal> {
        self.records.read_record(&DirectoryRecord::file_name(directory))
    }

    fn path_record(&self, root: &Path) -> Result<Option<PathRecord>, Refusal> {
        self.records.read_record(&PathRecord::file_name(root))
    }
}

/// The identity of the `.git` directory in `root`. A pointer file or a link has none, because git
/// rewrites those.
pub(super) fn repository_in(root: &Path) -> Option<FileId> {
    let metadata = root.join(".git").symlink_metadata().ok()?;
    metadata.is_dir().then(|| FileId::of(&metadata))
}

/// Whether the directory at `root` will keep its identity, and no other will ever have it.
fn is_lasting(directory: FileId, root: &Path) -> bool {
    // Tools that build disk images leave the time of birth at zero.
    let has_birth_time = directory.born().is_some_and(|time| time != (0, 0));
    has_birth_time && platform::keeps_file_identities(root)
}

/// Whether `directory` is at `path`, with no link on the way.
fn is_at(directory: FileId, path: &Path) -> bool {
    FileId::at(path) == Some(directory) && path.canonicalize().is_ok_and(|real| real == path)
}
