//! A project's store, while this process has it to itself.

use std::path::Path;

use records::{Digest, Refusal};
use serde::{Deserialize, Serialize};
use snapshot::ShowProgress;
use store::{Loaded, Lock, PrivateDir, Versioned};

use crate::history::{DRAFTS, History, OBJECTS};
use crate::manifest::Manifest;
use crate::names::DraftName;
use crate::objects::Objects;
use crate::path::TreePath;
use crate::reopened::Reopened;
use crate::scan::{self, Previous, Purpose, Scan};
use crate::session::Session;
use crate::tree::{Location, Tree};

pub(crate) const LATEST_FILE: &str = "latest.json";
/// In a draft's directory, its copy of the project.
pub(crate) const DRAFT_FILES: &str = "files";
/// There, its copy of a repository that lies outside the project.
pub(crate) const DRAFT_REPOSITORY: &str = "repository";

/// The last scan of a tree. It is a cache: without it, every file is read again.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Latest {
    pub(crate) manifest: Digest,
    /// The packs that the store had then. While it has them all, it has every file of the scan.
    packs: Vec<Digest>,
}

impl Versioned for Latest {
    const VERSION: u32 = 1;
}

/// A tree that can be scanned: the project, or a draft of it.
#[derive(Debug)]
pub(crate) struct Subject {
    pub(crate) location: Location,
    /// The directory that has its `latest.json`.
    pub(crate) records: PrivateDir,
}

/// Whoever adds objects, or frees them, holds this.
#[derive(Debug)]
pub(crate) struct LockedStore {
    pub(crate) objects: Objects,
    reopened: Reopened,
    _lock: Lock,
}

impl History {
    /// Waits until no other process is using the store.
    pub(crate) fn lock(&self) -> Result<LockedStore, Refusal> {
        self.open_store(self.directory.lock()?)
    }

    pub(crate) fn open_store(&self, lock: Lock) -> Result<LockedStore, Refusal> {
        Ok(LockedStore {
            objects: Objects::open(self.directory.create_child(OBJECTS)?)?,
            reopened: Reopened::recover(PrivateDir::create(self.path())?)?,
            _lock: lock,
        })
    }

    /// The project, or one of its drafts, with the `repository` that it has outside.
    pub(crate) fn subject(
        &self,
        draft: Option<&DraftName>,
        repository: Option<&Path>,
    ) -> Result<Subject, Refusal> {
        let Some(name) = draft else {
            let location = Location::of_project(&self.root, repository);
            return Ok(Subject { location, records: PrivateDir::create(self.path())? });
        };
        let records = self.directory.create_child(DRAFTS)?.create_child(name.as_str())?;
        let directory = store::real_path(records.path());
        let location = Location {
            root: directory.join(DRAFT_FILES),
            repository: repository
                .map(|path| (TreePath::new(path), directory.join(DRAFT_REPOSITORY))),
        };
        Ok(Subject { location, records })
    }

    /// The tree that `session` worked on.
    pub(crate) fn subject_of(&self, session: &Session) -> Result<Subject, Refusal> {
        let repository = session.checkpoint.as_ref().and_then(|saved| saved.repository.as_ref());
        self.subject(session.draft.as_ref(), repository.map(|path| path.0.as_path()))
    }
}

impl LockedStore {
    /// The last scan of `subject`, if the store still has it.
    pub(crate) fn latest(&self, subject: &Subject) -> Option<Previous> {
        let Loaded::Found(latest) = subject.records.load::<Latest>(LATEST_FILE) else {
            return None;
        };
        let manifest: Manifest = self.objects.read_value(latest.manifest).ok()?;
        let may_lack_objects = !latest.packs.iter().all(|pack| self.objects.has_pack(*pack));
        Some(Previous { may_lack_objects, ..Previous::from(manifest) })
    }

    /// Scans `subject`, starting from its last scan.
    pub(crate) fn scan(
        &mut self,
        subject: &Subject,
        purpose: Purpose,
        show_progress: ShowProgress<'_>,
    ) -> Result<Scan, Refusal> {
        let previous = self.latest(subject).unwrap_or_default();
        self.scan_from(subject, &previous, purpose, show_progress)
    }

    pub(crate) fn scan_from(
        &mut self,
        subject: &Subject,
        previous: &Previous,
        purpose: Purpose,
        show_progress: ShowProgress<'_>,
    ) -> Result<Scan, Refusal> {
        let tree = Tree::new(&subject.location, &self.reopened);
        let scanned = scan::scan(&tree, &mut self.objects, previous, purpose, show_progress);
        self.reopened.close()?;
        let scanned = scanned?;

        // A draft's scan lacks git's objects, so it is a worse start than any other.
        if purpose != Purpose::Draft || previous.manifest.directories.is_empty() {
            let latest = Latest { manifest: scanned.digest, packs: self.objects.pack_names() };
            subject.records.save_without_sync(LATEST_FILE, &latest)?;
        }
        Ok(scanned)
    }

    /// Lets `work` read and write trees. Each directory that it had to open up is closed afterwards.
    pub(crate) fn with_trees<T>(
        &self,
        work: impl FnOnce(&Reopened) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let result = work(&self.reopened);
        self.reopened.close()?;
        result
    }
}
