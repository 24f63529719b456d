//! Decides which project a directory holds, and records the answer.
//!
//! A lookup only reads. Its update is applied under a lock, one atomic file at a time, with the
//! directory's record last. A process that is killed halfway therefore leaves a state from which
//! the next lookup gives the same project, and asks for the same update.

use std::fs::File;
use std::path::{Path, PathBuf};

use records::Refusal;

use super::Arrival;
use super::legacy::LastSession;
use super::position::Position;
use super::stored::{DirectoryRecord, EarlierProject, PathRecord, PositionRecord, Project};
use crate::{AppDirs, FileId, Lock, PrivateDir, StoredPath};

const DIRECTORY: &str = "identity";

/// The records of which project is in which directory, and which was last at each path.
pub(super) struct Registry {
    records: PrivateDir,
    /// The identity of `records`. A record that names another was restored or copied to here.
    identity: FileId,
    places: AppDirs,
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
#[derive(Default)]
pub(super) struct Update {
    directory_record: Option<DirectoryRecord>,
    /// Where the directory was, if it has moved.
    pub(super) old_root: Option<PathBuf>,
    /// The position in a repository that the directory has left.
    old_position: Option<Position>,
    /// The directory that held this sub-project before it was made again.
    old_directory: Option<FileId>,
}

/// What identifies the directory that is at a root now.
pub(super) struct Observed {
    pub(super) directory: FileId,
    /// Its own `.git` directory.
    pub(super) repository: Option<FileId>,
    pub(super) position: Option<Position>,
}

impl Observed {
    fn at(root: &Path, directory: FileId, places: &AppDirs) -> Self {
        let position = Position::of(root, &places.home);
        Self { directory, repository: repository_in(root), position }
    }
}

impl Lookup {
    /// Which project is at `root` while there is no registry yet.
    pub(super) fn without_registry(places: &AppDirs, root: &Path) -> Result<Self, Refusal> {
        let directory = FileId::at(root).filter(|directory| is_lasting(*directory, root));
        let observed = directory.map(|directory| Observed::at(root, directory, places));
        let (project, arrival) = first_on_record(places, root, observed.as_ref())?;
        Ok(Self { project, directory: None, arrival, update: None })
    }

    fn unchanged(project: Project, directory: Option<FileId>) -> Self {
        Self { project, directory, arrival: Arrival::InPlace, update: None }
    }
}

impl Registry {
    pub(super) fn open(places: &AppDirs) -> Result<Option<Self>, Refusal> {
        PrivateDir::open(&places.state.join(DIRECTORY))?
            .map(|records| Self::new(records, places))
            .transpose()
    }

    pub(super) fn create(places: &AppDirs) -> Result<Self, Refusal> {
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
        let observed = Observed::at(root, directory, &self.places);
        match self.directory_record(directory)? {
            Some(record) if self.is_up_to_date(&record, root, &observed) => {
                Ok(Lookup::unchanged(record.project, Some(directory)))
            }
            _ if !is_lasting(directory, root) => self.look_up_by_path(root, None),
            // A bind mount or a snapshot of the disk shows one identity at two paths.
            Some(record) if record.last_root.0 != root && is_at(directory, &record.last_root.0) => {
                self.look_up_by_path(root, None)
            }
            Some(record) => Ok(self.follow(record, root, &observed)),
            None => match self.position_record(observed.position.as_ref())? {
                // An open journal describes the old directory's files, and would put them back.
                Some(last) if !self.is_unchecked(&last.project) => {
                    Ok(self.take_position(last, root, &observed))
                }
                _ => self.look_up_by_path(root, Some(&observed)),
            },
        }
    }

    /// Writes what `lookup` found. The caller has held the lock since before the lookup.
    pub(super) fn apply(&self, root: &Path, lookup: &Lookup) -> Result<(), Refusal> {
        let Some(update) = &lookup.update else { return Ok(()) };
        self.records.clear_drafts()?;
        // A record that cannot be read must not be overwritten.
        self.path_record(root)?;
        let position = update.directory_record.as_ref().and_then(|it| it.position.as_ref());
        self.position_record(position)?;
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
            && (left.directory == lookup.directory || left.project == lookup.project)
        {
            left.moved_away = true;
            self.records.save(&PathRecord::file_name(old_root), &left)?;
        }
        if let (Some(directory), Some(record)) = (lookup.directory, &update.directory_record) {
            self.update_positions(directory, record, update)?;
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
            } else if name.starts_with(PositionRecord::PREFIX) {
                refusals.extend(self.records.read_record::<PositionRecord>(name).err());
            }
        }
        Ok(refusals)
    }

    fn new(records: PrivateDir, places: &AppDirs) -> Result<Self, Refusal> {
        let metadata = records.fd.try_clone().and_then(|fd| File::from(fd).metadata());
        let metadata = metadata.map_err(Refusal::io(format!("examine {:?}", records.path())))?;
        Ok(Self { records, identity: FileId::of(&metadata), places: places.clone() })
    }

    /// Leaves `directory` with the position in `record` and no other, and leaves no other directory
    /// with its project.
    fn update_positions(
        &self,
        directory: FileId,
        record: &DirectoryRecord,
        update: &Update,
    ) -> Result<(), Refusal> {
        // If the old directory was only moved away, it must not share the project with the new one.
        if let Some(old_directory) = update.old_directory
            && self.directory_record(old_directory)?.is_some_and(|it| it.project == record.project)
        {
            self.records.remove(DirectoryRecord::file_name(old_directory))?;
        }
        if let Some(old_position) = &update.old_position
            && self.position_record(Some(old_position))?.is_some_and(|it| it.directory == directory)
        {
            self.records.remove(PositionRecord::file_name(old_position))?;
        }
        let Some(position) = &record.position else { return Ok(()) };
        let position_record = PositionRecord {
            project: record.project.clone(),
            directory,
            last_root: record.last_root.clone(),
        };
        self.records.save(&PositionRecord::file_name(position), &position_record)
    }

    fn is_up_to_date(&self, record: &DirectoryRecord, root: &Path, observed: &Observed) -> bool {
        record.registry == self.identity
            && record.last_root.0 == root
            && record.position == observed.position
            && (record.repository.is_none()
                || record.repository == observed.repository
                || self.is_unchecked(&record.project))
    }

    /// Whether a session is running in the project, or has been killed there.
    fn is_unchecked(&self, project: &Project) -> bool {
        self.places.open_journals().join(project.journal_name()).exists()
    }

    /// For a known directory that has moved, or whose `.git` or position is not the one on record.
    fn follow(&self, mut record: DirectoryRecord, root: &Path, observed: &Observed) -> Lookup {
        let Observed { directory, repository, .. } = *observed;
        let mut arrival = Arrival::InPlace;
        let mut update = Update::default();
        if record.last_root.0 != root {
            arrival = Arrival::MovedFrom(record.last_root.0.clone());
            update.old_root = Some(record.last_root.0.clone());
        }
        if record.position != observed.position {
            update.old_position = record.position.take();
            record.position.clone_from(&observed.position);
        }
        match (record.repository, repository) {
            (Some(recorded), Some(found))
                if recorded != found && !self.is_unchecked(&record.project) =>
            {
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
        let project = record.project.clone();
        update.directory_record = Some(record);
        Lookup { project, directory: Some(directory), arrival, update: Some(update) }
    }

    /// For a new directory at the position of a known sub-project, as a switch of branches leaves.
    fn take_position(&self, last: PositionRecord, root: &Path, observed: &Observed) -> Lookup {
        let mut arrival = Arrival::InPlace;
        let mut update = Update {
            directory_record: Some(self.new_record(root, &last.project, observed)),
            old_directory: Some(last.directory),
            ..Update::default()
        };
        if last.last_root.0 != root {
            arrival = Arrival::MovedFrom(last.last_root.0.clone());
            update.old_root = Some(last.last_root.0);
        }
        let directory = Some(observed.directory);
        Lookup { project: last.project, directory, arrival, update: Some(update) }
    }

    /// For a directory that is not on record, or that has no identity to go by.
    fn look_up_by_path(&self, root: &Path, observed: Option<&Observed>) -> Result<Lookup, Refusal> {
        let directory = observed.map(|it| it.directory);
        let repository = observed.and_then(|it| it.repository);
        let (project, arrival) = match self.path_record(root)? {
            None => first_on_record(&self.places, root, observed)?,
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
        let directory_record = observed.map(|it| self.new_record(root, &project, it));
        let update = Some(Update { directory_record, ..Update::default() });
        Ok(Lookup { project, directory, arrival, update })
    }

    fn new_record(&self, root: &Path, project: &Project, observed: &Observed) -> DirectoryRecord {
        DirectoryRecord {
            registry: self.identity,
            last_root: StoredPath(root.to_owned()),
            project: project.clone(),
            repository: observed.repository,
            earlier: Vec::new(),
            position: observed.position.clone(),
        }
    }

    fn position_record(
        &self,
        position: Option<&Position>,
    ) -> Result<Option<PositionRecord>, Refusal> {
        let Some(position) = position else { return Ok(None) };
        self.records.read_record(&PositionRecord::file_name(position))
    }

    fn directory_record(&self, directory: FileId) -> Result<Option<DirectoryRecord>, Refusal> {
        self.records.read_record(&DirectoryRecord::file_name(directory))
    }

    fn path_record(&self, root: &Path) -> Result<Option<PathRecord>, Refusal> {
        self.records.read_record(&PathRecord::file_name(root))
    }
}

/// The project at a path that the registry has never seen. It has the state that release 0.1 named
/// after the path, unless that must be another project's.
fn first_on_record(
    places: &AppDirs,
    root: &Path,
    observed: Option<&Observed>,
) -> Result<(Project, Arrival), Refusal> {
    if let Some(observed) = observed
        && let Some(session) = LastSession::at(places, root)?
        && session.ran_elsewhere(observed)
    {
        let project = Project::later_at(root, Some(observed.directory), observed.repository);
        return Ok((project, Arrival::Replacing));
    }
    Ok((Project::first_at(root), Arrival::InPlace))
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
