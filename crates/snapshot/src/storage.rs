//! The directory that holds a user's snapshots.

use std::path::{Path, PathBuf};

use records::Refusal;
use store::PrivateDir;

use crate::error::invalid;
use crate::layout::{COPY_PARENT, KEPT_MARKER, MANIFEST_FILE, snapshot_directory_of};
use crate::manifest::Manifest;
use crate::snapshot::{Snapshot, SnapshotDir};

/// The directory that holds a user's snapshots.
#[derive(Debug, Clone)]
pub struct SnapshotStore {
    path: PathBuf,
}

impl SnapshotStore {
    /// `path` is a real path. The directory is created when it is first needed.
    pub fn at(path: PathBuf) -> Self {
        Self { path }
    }

    /// Where the store is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Creates an empty snapshot called `id`, for the directory whose real path is `source`.
    /// It first deletes the snapshots that crashed runs have left.
    pub fn reserve(&self, id: &str, source: &Path) -> Result<Snapshot, Refusal> {
        let _span = tracing::debug_span!("reserve a snapshot", id).entered();
        let store = PrivateDir::create(&self.path)?;

        // Until the new directory has its owner's lock, it looks abandoned. The store's lock keeps
        // other runs from deleting it meanwhile.
        let store_lock = store.lock()?;
        remove_abandoned(&store)?;
        let directory = store.create_child(id)?;
        let owner_lock = directory.lock()?;
        drop(store_lock);

        Snapshot::create(SnapshotDir { store, directory }, owner_lock, source)
    }

    /// Opens the snapshot whose copy is at `path`, with the manifest that is on the disk.
    pub fn open(&self, path: &Path) -> Result<Snapshot, Refusal> {
        Snapshot::load(self.find(path)?, path)
    }

    /// Deletes the snapshot whose copy is at `path`, unless a run is using it.
    pub fn remove(&self, path: &Path) -> Result<(), Refusal> {
        let found = self.find(path)?;
        let Some(_lock) = found.directory.try_lock()? else {
            let cause = format!("{path:?} belongs to a run that has not ended");
            return Err(invalid(cause, "That run will remove it."));
        };
        // The marker goes first, so that the next snapshot finishes a removal that is cut short.
        found.directory.remove(KEPT_MARKER)?;
        found.remove()
    }

    /// A refusal for each kept snapshot whose manifest cannot be read.
    pub fn unreadable_manifests(&self) -> Result<Vec<Refusal>, Refusal> {
        let mut refusals = Vec::new();
        let Some(store) = PrivateDir::open(&self.path)? else { return Ok(refusals) };
        for id in store.names()? {
            if store.path().join(&id).join(KEPT_MARKER).exists()
                && let Some(directory) = store.child(id)?
                && let Err(refusal) = directory.read_record::<Manifest>(MANIFEST_FILE)
            {
                refusals.push(refusal);
            }
        }
        Ok(refusals)
    }

    /// The copy in this store that the real path `path` is, or lies in.
    pub fn copy_containing<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.ancestors().find(|ancestor| self.id_of(ancestor).is_some())
    }

    /// The snapshot's id, if `copy` has the form of a copy's path in this store.
    fn id_of<'a>(&self, copy: &'a Path) -> Option<&'a Path> {
        let directory = snapshot_directory_of(copy)?;
        if directory.parent() != Some(&self.path) {
            return None;
        }
        directory.file_name().map(Path::new)
    }

    /// Opens the directory of the snapshot whose copy is at `path`, or was there.
    fn find(&self, path: &Path) -> Result<SnapshotDir, Refusal> {
        if let Some(store) = PrivateDir::open(&self.path)?
            && let Some(id) = self.id_of(path)
            && let Some(directory) = store.child(id)?
            // A mistyped name must not pass for a copy that has been deleted.
            && (path.symlink_metadata().is_ok() || !has_any_copy(&directory))
        {
            return Ok(SnapshotDir { store, directory });
        }
        Err(invalid(
            format!("{path:?} is not one of your snapshots"),
            "Give the path that `airlock snapshot create` printed.",
        ))
    }
}

/// Deletes each snapshot that has no owner or borrower, and is not kept. Hold the store's lock.
fn remove_abandoned(store: &PrivateDir) -> Result<(), Refusal> {
    for id in store.names()? {
        // What cannot be opened as a private directory is no snapshot, and is left alone.
        let Ok(Some(directory)) = store.child(&id) else { continue };
        let Some(_lock) = directory.try_lock()? else { continue };
        if is_kept(&directory) || is_borrowed(&directory) {
            continue;
        }
        match store.remove(&id) {
            Ok(()) => tracing::debug!(?id, "removed a snapshot that a crashed run left"),
            Err(refusal) => {
                tracing::debug!(?id, cause = refusal.cause(), "could not remove an old snapshot");
            }
        }
    }
    Ok(())
}

fn is_kept(directory: &PrivateDir) -> bool {
    directory.path().join(KEPT_MARKER).symlink_metadata().is_ok()
}

fn is_borrowed(directory: &PrivateDir) -> bool {
    let Ok(Some(copy_parent)) = directory.child(COPY_PARENT) else { return false };
    matches!(copy_parent.try_lock(), Ok(None))
}

fn has_any_copy(directory: &PrivateDir) -> bool {
    let listing = directory.path().join(COPY_PARENT).read_dir();
    listing.is_ok_and(|mut entries| entries.next().is_some())
}
