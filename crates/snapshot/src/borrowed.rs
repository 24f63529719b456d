//! Lets a nested run use the copy that an enclosing run has made.

use std::path::{Path, PathBuf};

use records::Refusal;
use store::{Lock, PrivateDir};

use crate::error::invalid;
use crate::exclude::Exclusions;
use crate::layout::{COPY_PARENT, MANIFEST_FILE, snapshot_directory_of};
use crate::snapshot::{Snapshot, SnapshotDir};
use crate::work::Observer;

/// A copy that another run owns, and will verify when it ends.
#[derive(Debug)]
pub struct BorrowedSnapshot {
    directory: PrivateDir,
    copy_path: PathBuf,
    /// Keeps the copy from being deleted as abandoned if its owner is killed.
    _shared_lock: Lock,
}

impl BorrowedSnapshot {
    /// The copy at the real path `path`, in any store, if its owner is alive.
    pub fn find(path: &Path) -> Option<Self> {
        Self::try_find(path).unwrap_or_else(|refusal| {
            // The caller then makes a copy of its own.
            tracing::debug!(?path, cause = refusal.cause(), "could not borrow a copy");
            None
        })
    }

    /// Where the copy is.
    pub fn path(&self) -> &Path {
        &self.copy_path
    }

    /// Whether the copy is known to have nothing that `exclusions` would leave out.
    pub fn honours(&self, exclusions: &Exclusions) -> bool {
        if exclusions.is_empty() {
            return true;
        }
        match self.load() {
            Ok(snapshot) => snapshot.first_excluded(exclusions).is_none(),
            Err(refusal) => {
                tracing::debug!(cause = refusal.cause(), "could not read a borrowed manifest");
                false
            }
        }
    }

    /// Verifies the copy if its owner has been killed. While the owner lives, it does nothing.
    pub fn finish(self, observer: Observer<'_>) -> Result<(), Refusal> {
        if self.directory.is_locked() {
            return Ok(());
        }
        tracing::debug!(path = ?self.copy_path, "the copy's owner has died");
        self.load()?.finish(observer)
    }

    fn try_find(path: &Path) -> Result<Option<Self>, Refusal> {
        let Some(directory) = snapshot_directory_of(path) else { return Ok(None) };
        if !directory.join(MANIFEST_FILE).is_file() {
            return Ok(None);
        }
        let Some(directory) = PrivateDir::open(directory)? else { return Ok(None) };
        let Some(copy_parent) = directory.child(COPY_PARENT)? else { return Ok(None) };

        // Lock before looking for the owner, so that the copy cannot be deleted in between.
        let shared_lock = copy_parent.lock_shared()?;
        if !directory.is_locked() {
            return Ok(None);
        }
        Ok(Some(Self { directory, copy_path: path.into(), _shared_lock: shared_lock }))
    }

    fn load(&self) -> Result<Snapshot, Refusal> {
        let open = |path: &Path| {
            PrivateDir::open(path)?
                .ok_or_else(|| invalid(format!("{:?} is gone", self.copy_path), "Run it again."))
        };
        let path = self.directory.path();
        let store = open(path.parent().unwrap_or(path))?;
        Snapshot::load(SnapshotDir { store, directory: open(path)? }, &self.copy_path)
    }
}
