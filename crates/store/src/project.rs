//! Which stored state belongs to which project.
//!
//! A project is identified by its directory's inode and birth time, and by those of its `.git`.
//! So its state follows it when it is moved, and another project at the same path starts afresh.
//!
//! `observed` reads those facts, `stored` has the formats that record them, and `registry` compares
//! the two to produce a `lookup`. `legacy` decides who inherits the state of release 0.1.
//! `known` tells which projects are gone.

mod known;
mod legacy;
mod lookup;
mod name;
mod observed;
mod registry;
mod stored;

use std::path::Path;

use records::Refusal;

pub use self::known::KnownProject;
pub use self::lookup::LocationChange;
use self::lookup::Lookup;
pub use self::name::file_name_for_path;
use self::registry::Registry;
use self::stored::Project;
use crate::{AppDirs, FileId, PrivateDir, WritableHistory};

/// The state of one project. It follows the project's directory, and not its path.
#[derive(Debug, Clone)]
pub struct ProjectState {
    app_dirs: AppDirs,
    project: Project,
    /// The identity of the project's directory, unless the project is identified by its path.
    directory: Option<FileId>,
    change: LocationChange,
}

impl ProjectState {
    /// Finds the state of the project whose real path is `root`, and names it if it is new.
    ///
    /// It writes only when something has changed. If nothing is at `root`, the answer is the
    /// project that was last there.
    pub fn locate(app_dirs: &AppDirs, root: &Path) -> Result<Self, Refusal> {
        let _span = tracing::debug_span!("identify the project").entered();
        app_dirs.register()?;
        let registry = Registry::create(app_dirs)?;
        let mut lookup = registry.look_up(root)?;

        if lookup.update.is_some() {
            let _lock = registry.lock()?;
            // Another process may have made the same update while this one waited for the lock.
            lookup = registry.look_up(root)?;
            if lookup.update.as_ref().is_some_and(|update| update.old_root.is_some()) {
                // The links that sandboxes planted have moved with the project. Record that before
                // updating the registry: once that is updated, the move is never noticed again.
                WritableHistory::add(app_dirs, &[root])?;
            }
            registry.apply(root, &lookup)?;
        }

        let state = Self::new(app_dirs, lookup);
        tracing::debug!(
            ?root,
            name = state.name(),
            directory = ?state.directory,
            change = ?state.change,
            "identified the project"
        );
        Ok(state)
    }

    /// What [`locate`](Self::locate) would return. It writes nothing, so `root` may be any
    /// directory.
    pub fn peek(app_dirs: &AppDirs, root: &Path) -> Result<Self, Refusal> {
        let lookup = match Registry::open(app_dirs)? {
            Some(registry) => registry.look_up(root)?,
            None => Lookup::without_registry(app_dirs, root)?,
        };
        Ok(Self::new(app_dirs, lookup))
    }

    /// A refusal for each record of a project's identity that cannot be read.
    pub fn unreadable_records(app_dirs: &AppDirs) -> Result<Vec<Refusal>, Refusal> {
        match Registry::open(app_dirs)? {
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
        self.set_repository(observed::repository_in(root))
    }

    /// The file name of each of the project's directories. It never changes.
    pub fn name(&self) -> &str {
        self.project.name.as_str()
    }

    /// The file name of the project's journal in [`AppDirs::open_journals_dir`]. While that file
    /// exists, a sandbox may have replaced `.git`, and so another one does not make another
    /// project.
    pub fn journal_name(&self) -> String {
        self.project.journal_name()
    }

    /// Where the project was when it got its name.
    pub fn first_root(&self) -> &Path {
        &self.project.first_root.0
    }

    /// Whether the project has moved, or has replaced another. Only the first process to locate
    /// it after the change is told so.
    pub fn location_change(&self) -> &LocationChange {
        &self.change
    }

    /// The directory for the project's private home, and the like. No sandbox sees it.
    pub fn data_directory(&self) -> Result<PrivateDir, Refusal> {
        let projects = PrivateDir::create(&self.app_dirs.data)?.create_child("projects")?;
        projects.create_child(self.name())
    }

    fn new(app_dirs: &AppDirs, lookup: Lookup) -> Self {
        let Lookup { project, directory, change, .. } = lookup;
        Self { app_dirs: app_dirs.clone(), project, directory, change }
    }

    fn set_repository(&self, repository: Option<FileId>) -> Result<(), Refusal> {
        let Some(directory) = self.directory else { return Ok(()) };
        Registry::create(&self.app_dirs)?.set_repository(directory, &self.project, repository)
    }
}
