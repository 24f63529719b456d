//! Decides which project a directory holds, and records the answer.
//!
//! A lookup only reads. Its update is applied under a lock, one atomic file at a time, with the
//! directory's record last. A process that is killed halfway therefore leaves a state from which
//! the next lookup gives the same project, and asks for the same update.

use std::fs::File;
use std::path::Path;

use records::Refusal;

use super::lookup::{LocationChange, Lookup, Update, project_at_unknown_path};
use super::observed::{Observed, Position, has_stable_identity, is_at};
use super::stored::{
    DirectoryRecord, EarlierProject, PathRecord, PositionRecord, Project, Sighting,
};
use crate::{AppDirs, FileId, Lock, PrivateDir, StoredPath};

/// The registry's name in the state directory.
const DIRECTORY: &str = "identity";

/// The records of which project is in which directory, and which was last at each path.
pub(super) struct Registry {
    records: PrivateDir,
    /// The identity of `records`. A record that names another was restored or copied to here.
    identity: FileId,
    app_dirs: AppDirs,
}

impl Registry {
    /// Opens the registry, if it exists.
    pub(super) fn open(app_dirs: &AppDirs) -> Result<Option<Self>, Refusal> {
        match PrivateDir::open(&app_dirs.state.join(DIRECTORY))? {
            Some(records) => Ok(Some(Self::new(records, app_dirs)?)),
            None => Ok(None),
        }
    }

    /// Opens the registry, creating it if need be.
    pub(super) fn create(app_dirs: &AppDirs) -> Result<Self, Refusal> {
        if let Some(registry) = Self::open(app_dirs)? {
            return Ok(registry);
        }
        let records = PrivateDir::create(&app_dirs.state)?.create_child(DIRECTORY)?;
        Self::new(records, app_dirs)
    }

    pub(super) fn lock(&self) -> Result<Lock, Refusal> {
        self.records.lock()
    }

    /// Works out which project is at the real path `root`. It writes nothing.
    pub(super) fn look_up(&self, root: &Path) -> Result<Lookup, Refusal> {
        let Some(directory) = FileId::at(root) else {
            let project = match self.path_record(root)? {
                Some(record) => record.project,
                None => Project::first_at(root),
            };
            return Ok(Lookup::unchanged(project, None));
        };

        let observed = Observed::at(root, directory, &self.app_dirs);
        match self.directory_record(directory)? {
            Some(record) if self.is_up_to_date(&record, root, &observed) => {
                Ok(Lookup::unchanged(record.project, Some(directory)))
            }
            _ if !has_stable_identity(directory, root) => self.look_up_by_path(root, None),
            // A bind mount or a snapshot of the disk shows one identity at two paths.
            Some(record) if record.last_root.0 != root && is_at(directory, &record.last_root.0) => {
                self.look_up_by_path(root, None)
            }
            Some(record) => Ok(self.look_up_changed(record, root, &observed)),
            None => match self.position_record(observed.position.as_ref())? {
                // An open journal describes the old directory's files, and would put them back.
                Some(last) if !self.has_open_journal(&last.project) => {
                    Ok(self.look_up_recreated(last, root, &observed))
                }
                _ => self.look_up_by_path(root, Some(&observed)),
            },
        }
    }

    /// Writes what `lookup` found. The caller has held the lock since before the lookup.
    pub(super) fn apply(&self, root: &Path, lookup: &Lookup) -> Result<(), Refusal> {
        let Some(update) = &lookup.update else { return Ok(()) };
        self.records.remove_temp_files()?;

        // Read the records that are about to be replaced: an unreadable one must not be
        // overwritten.
        self.path_record(root)?;
        if let Some(record) = &update.directory_record {
            self.position_record(record.position.as_ref())?;
        }

        let path_record = PathRecord {
            registry: self.identity,
            root: StoredPath(root.to_owned()),
            project: lookup.project.clone(),
            directory: lookup.directory,
            moved_away: false,
        };
        self.records.save(&PathRecord::file_name(root), &path_record)?;

        if let Some(old_root) = &update.old_root
            && let Some(mut old_record) = self.path_record(old_root)?
            && (old_record.directory == lookup.directory || old_record.project == lookup.project)
        {
            old_record.moved_away = true;
            self.records.save(&PathRecord::file_name(old_root), &old_record)?;
        }
        if let Some(directory) = lookup.directory
            && let Some(record) = &update.directory_record
        {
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

    /// A refusal for each of the registry's records that cannot be read.
    pub(super) fn unreadable_records(&self) -> Result<Vec<Refusal>, Refusal> {
        let mut refusals = Vec::new();
        for name in &self.records.record_names()? {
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

    /// Each place at which a record has a project.
    pub(super) fn sightings(&self) -> Result<Vec<Sighting>, Refusal> {
        let mut sightings = Vec::new();
        for name in &self.records.record_names()? {
            if let Some(directory) = DirectoryRecord::directory_in(name)
                && let Some(record) = self.records.read_record::<DirectoryRecord>(name)?
            {
                for project in
                    record.earlier.iter().map(|earlier| &earlier.project).chain([&record.project])
                {
                    sightings.push(Sighting {
                        name: project.name.as_str().into(),
                        root: record.last_root.0.clone(),
                        directory: Some(directory),
                        is_in_repository: record.position.is_some(),
                    });
                }
            } else if name.starts_with(PathRecord::PREFIX)
                && let Some(record) = self.records.read_record::<PathRecord>(name)?
                && !record.moved_away
            {
                let name = record.project.name.as_str().into();
                sightings.push(Sighting {
                    name,
                    root: record.root.0,
                    directory: record.directory,
                    is_in_repository: false,
                });
            }
        }
        Ok(sightings)
    }

    fn new(records: PrivateDir, app_dirs: &AppDirs) -> Result<Self, Refusal> {
        let metadata = records.fd.try_clone().and_then(|fd| File::from(fd).metadata());
        let metadata = metadata.map_err(Refusal::io(format!("examine {:?}", records.path())))?;
        Ok(Self { records, identity: FileId::of(&metadata), app_dirs: app_dirs.clone() })
    }

    /// Records that `directory` is at the position in `record`, and removes the records of its old
    /// position and of the project's old directory.
    fn update_positions(
        &self,
        directory: FileId,
        record: &DirectoryRecord,
        update: &Update,
    ) -> Result<(), Refusal> {
        // If the old directory was only moved away, it must not share the project with the new one.
        if let Some(old_directory) = update.old_directory
            && let Some(old_record) = self.directory_record(old_directory)?
            && old_record.project == record.project
        {
            self.records.remove(DirectoryRecord::file_name(old_directory))?;
        }
        if let Some(old_position) = &update.old_position
            && let Some(old_record) = self.position_record(Some(old_position))?
            && old_record.directory == directory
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
                || self.has_open_journal(&record.project))
    }

    /// Whether a session is running in the project, or has been killed there.
    fn has_open_journal(&self, project: &Project) -> bool {
        self.app_dirs.open_journals_dir().join(project.journal_name()).exists()
    }

    /// Looks up a known directory that has moved, or whose `.git` or position has changed.
    fn look_up_changed(
        &self,
        mut record: DirectoryRecord,
        root: &Path,
        observed: &Observed,
    ) -> Lookup {
        let Observed { directory, repository, .. } = *observed;
        let mut change = LocationChange::Unchanged;
        let mut update = Update::default();
        if record.last_root.0 != root {
            change = LocationChange::MovedFrom(record.last_root.0.clone());
            update.old_root = Some(record.last_root.0.clone());
        }
        if record.position != observed.position {
            update.old_position = record.position.take();
            record.position.clone_from(&observed.position);
        }

        match (record.repository, repository) {
            (Some(recorded), Some(found))
                if recorded != found && !self.has_open_journal(&record.project) =>
            {
                // Another `.git` means another project, which may be one that was here before.
                let returning =
                    record.earlier.iter().position(|earlier| earlier.repository == found);
                let successor = match returning {
                    Some(index) => record.earlier.remove(index).project,
                    None => Project::later_at(root, Some(directory), repository),
                };
                let project = std::mem::replace(&mut record.project, successor);
                record.earlier.push(EarlierProject { project, repository: recorded });
                record.repository = repository;
                change = LocationChange::ReplacedAnother;
            }
            // `.git` is gone. Forget it, so that the next `git init`, which a sandbox may run, does
            // not make this another project.
            (Some(_), None) => record.repository = None,
            _ => {}
        }

        record.registry = self.identity;
        record.last_root = StoredPath(root.to_owned());
        let project = record.project.clone();
        update.directory_record = Some(record);
        Lookup { project, directory: Some(directory), change, update: Some(update) }
    }

    /// Looks up a new directory at the position of a known sub-project, which is what a switch of
    /// branches leaves.
    fn look_up_recreated(&self, last: PositionRecord, root: &Path, observed: &Observed) -> Lookup {
        let mut change = LocationChange::Unchanged;
        let mut update = Update {
            directory_record: Some(self.new_record(root, &last.project, observed)),
            old_directory: Some(last.directory),
            ..Update::default()
        };
        if last.last_root.0 != root {
            change = LocationChange::MovedFrom(last.last_root.0.clone());
            update.old_root = Some(last.last_root.0);
        }
        let directory = Some(observed.directory);
        Lookup { project: last.project, directory, change, update: Some(update) }
    }

    /// Looks up a directory that is not on record. `observed` is `None` if it has no usable
    /// identity.
    fn look_up_by_path(&self, root: &Path, observed: Option<&Observed>) -> Result<Lookup, Refusal> {
        let directory = observed.map(|observed| observed.directory);
        let repository = observed.and_then(|observed| observed.repository);
        let (project, change) = match self.path_record(root)? {
            None => project_at_unknown_path(&self.app_dirs, root, observed)?,
            Some(last) if last.directory.is_none() && directory.is_none() => {
                return Ok(Lookup::unchanged(last.project, None));
            }
            // The directory's own record was reset, or its writer was killed.
            Some(last) if last.directory == directory => (last.project, LocationChange::Unchanged),
            // Restoring a backup gives every directory a new identity, the registry's included.
            Some(last) if last.registry != self.identity && !last.moved_away => {
                (last.project, LocationChange::Unchanged)
            }
            Some(_) => {
                (Project::later_at(root, directory, repository), LocationChange::ReplacedAnother)
            }
        };
        let directory_record = observed.map(|observed| self.new_record(root, &project, observed));
        let update = Some(Update { directory_record, ..Update::default() });
        Ok(Lookup { project, directory, change, update })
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
