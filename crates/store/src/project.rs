//! Which stored state belongs to which project.

mod legacy;
mod position;
mod registry;
mod stored;

use std::path::{Path, PathBuf};

use records::{Digest, Refusal};

use self::registry::{Lookup, Registry};
use self::stored::Project;
use crate::{AppDirs, FileId, OnceWritable, PrivateDir};

/// The state of one project. It follows the project's directory, and not its path.
#[derive(Debug, Clone)]
pub struct ProjectState {
    places: AppDirs,
    project: Project,
    /// The identity of the project's directory, unless the project goes by its path.
    directory: Option<FileId>,
    arrival: Arrival,
}

/// How a project came to be at its path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Arrival {
    /// It was there last time, or nothing was.
    InPlace,
    /// It was last seen at this other path.
    MovedFrom(PathBuf),
    /// Another project was there last time.
    Replacing,
}

impl ProjectState {
    /// Finds the state of the project whose real path is `root`, and names it if it is new.
    ///
    /// It writes only when something has changed. If nothing is at `root`, the answer is the
    /// project that was last there.
    pub fn locate(places: &AppDirs, root: &Path) -> Result<Self, Refusal> {
        crate::known_places::remember(places)?;
        let registry = Registry::create(places)?;
        let lookup = registry.look_up(root)?;
        if lookup.update.is_none() {
            return Ok(Self::new(places, lookup));
        }
        let _lock = registry.lock()?;
        // Another process may have made the same update while this one waited for the lock.
        let lookup = registry.look_up(root)?;
        if lookup.update.as_ref().is_some_and(|update| update.old_root.is_some()) {
            // The links that sandboxes planted have moved too. This comes first, because the move
            // is noticed again after a kill only if the registry does not have it yet.
            OnceWritable::add(places, &[root])?;
        }
        registry.apply(root, &lookup)?;
        Ok(Self::new(places, lookup))
    }

    /// What [`locate`](Self::locate) would return. It writes nothing, so `root` may be any directory.
    pub fn peek(places: &AppDirs, root: &Path) -> Result<Self, Refusal> {
        let lookup = match Registry::open(places)? {
            Some(registry) => registry.look_up(root)?,
            None => Lookup::without_registry(places, root)?,
        };
        Ok(Self::new(places, lookup))
    }

    /// A refusal for each record of a project's identity that cannot be read.
    pub fn unreadable_records(places: &AppDirs) -> Result<Vec<Refusal>, Refusal> {
        match Registry::open(places)? {
            Some(registry) => registry.unreadable_records(),
            None => Ok(Vec::new()),
        }
    }

    /// Stops comparing the project's `.git` until [`record_repository`](Self::record_repository).
    /// Call it before a sandbox starts that could replace that directory.
    pub fn expect_any_repository(&self) -> Result<(), Refusal> {
        self.set_repository(None)
    }

    /// Takes the `.git` directory that is in `root` now for the project's own, so that another in
    /// its place means another project. Call it only when no sandbox can write the project.
    ///
    /// It does nothing if `root` is no longer the project's directory.
    pub fn record_repository(&self, root: &Path) -> Result<(), Refusal> {
        if FileId::at(root) != self.directory {
            return Ok(());
        }
        self.set_repository(registry::repository_in(root))
    }

    /// The file name of each of the project's directories. It never changes.
    pub fn name(&self) -> &str {
        self.project.name.as_str()
    }

    /// The file name of the project's journal among [`AppDirs::open_journals`]. While that file
    /// exists, a sandbox may have replaced `.git`, and so another one does not make another project.
    pub fn journal_name(&self) -> String {
        self.project.journal_name()
    }

    /// Where the project was when it got its name.
    pub fn first_root(&self) -> &Path {
        &self.project.first_root.0
    }

    /// How the project came to be where it is. Once any process has located it there, it is in place.
    pub fn arrival(&self) -> &Arrival {
        &self.arrival
    }

    /// The directory for the project's private home, and the like. No sandbox sees it.
    pub fn data_directory(&self) -> Result<PrivateDir, Refusal> {
        PrivateDir::create(&self.places.data)?.create_child("projects")?.create_child(self.name())
    }

    fn new(places: &AppDirs, lookup: Lookup) -> Self {
        let Lookup { project, directory, arrival, .. } = lookup;
        Self { places: places.clone(), project, directory, arrival }
    }

    fn set_repository(&self, repository: Option<FileId>) -> Result<(), Refusal> {
        let Some(directory) = self.directory else { return Ok(()) };
        Registry::create(&self.places)?.set_repository(directory, &self.project, repository)
    }
}

/// A file name that stands for `path`.
pub fn name_for(path: &Path) -> String {
    name_with_digest(path, Digest::of(path.as_os_str().as_encoded_bytes()))
}

/// The last part of `path`, for people to read, and then `digest`, which makes the name unique.
fn name_with_digest(path: &Path, digest: Digest) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name: String = name.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
    format!("{name}-{digest:.32}")
}
