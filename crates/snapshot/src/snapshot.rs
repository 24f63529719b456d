//! One snapshot, from when it is reserved until it is deleted or kept.

use std::path::{Path, PathBuf};

use records::{Code, Refusal};
use store::{Loaded, Lock, PrivateDir, StoredPath};

use crate::drift::{self, Drift};
use crate::error::invalid;
use crate::exclude::{Exclusions, PathKind};
use crate::layout::{COPY_PARENT, KEPT_MARKER, MANIFEST_FILE, copy_name};
use crate::manifest::{Entry, Manifest};
use crate::work::Observer;
use crate::{copy, links};

/// A copy and its manifest. Unless it is kept, dropping this deletes both.
#[derive(Debug)]
pub struct Snapshot {
    /// Shows other runs that this one is alive. A snapshot that was opened later has none.
    _owner_lock: Option<Lock>,
    location: SnapshotDir,
    copy_path: PathBuf,
    manifest: Manifest,
    delete_on_drop: bool,
}

/// A snapshot's directory, and the store that it is in.
#[derive(Debug)]
pub(crate) struct SnapshotDir {
    pub(crate) store: PrivateDir,
    pub(crate) directory: PrivateDir,
}

impl Snapshot {
    /// Creates the empty copy of a snapshot that has just been reserved.
    pub(crate) fn create(
        location: SnapshotDir,
        owner_lock: Lock,
        source: &Path,
    ) -> Result<Self, Refusal> {
        let name = copy_name(source);
        let snapshot = Self {
            _owner_lock: Some(owner_lock),
            copy_path: location.directory.path().join(COPY_PARENT).join(name),
            location,
            manifest: Manifest { source: StoredPath(source.into()), entries: Vec::new() },
            delete_on_drop: true,
        };
        snapshot.location.directory.create_child(COPY_PARENT)?.create_child(name)?;
        Ok(snapshot)
    }

    /// Opens an existing snapshot, with the manifest that is on the disk.
    pub(crate) fn load(location: SnapshotDir, copy_path: &Path) -> Result<Self, Refusal> {
        let Loaded::Found(manifest) = location.directory.load(MANIFEST_FILE) else {
            let file = location.directory.path().join(MANIFEST_FILE);
            return Err(invalid(
                format!("the manifest {file:?} is missing, damaged, or from a later release"),
                "Nothing can be proved of the copy. Delete it with `airlock snapshot remove`, and make another.",
            ));
        };
        Ok(Self {
            _owner_lock: None,
            location,
            copy_path: copy_path.into(),
            manifest,
            delete_on_drop: false,
        })
    }

    /// Where the copy is.
    pub fn path(&self) -> &Path {
        &self.copy_path
    }

    /// The directory that it is a copy of.
    pub fn source(&self) -> &Path {
        &self.manifest.source.0
    }

    /// The first path in the manifest that `exclusions` would leave out, if there is one.
    pub fn first_excluded(&self, exclusions: &Exclusions) -> Option<&Path> {
        for (StoredPath(path), entry) in &self.manifest.entries {
            let kind = match entry {
                Entry::Directory { .. } => PathKind::Directory,
                Entry::File { .. } | Entry::Link { .. } => PathKind::Other,
            };
            if exclusions.matches(path, kind) {
                return Some(path);
            }
        }
        None
    }

    /// Copies the tree at the real path `from`, which is the source or another copy of it.
    pub fn fill(
        &mut self,
        from: &Path,
        exclusions: &Exclusions,
        observer: Observer<'_>,
    ) -> Result<(), Refusal> {
        let _span = tracing::debug_span!("copy the tree", ?from).entered();
        self.manifest.entries = copy::copy_tree(from, &self.copy_path, exclusions, observer)?;
        tracing::debug!(to = ?self.copy_path, entries = self.manifest.entries.len(), "copied");

        let all_links = self.manifest.links();
        for (link, target) in &all_links {
            if links::leaves_tree(link, &all_links) {
                return Err(invalid(
                    format!("{:?} is a link to {target:?}, which leaves the tree", from.join(link)),
                    "Exclude it, or make it a relative link that stays inside.",
                ));
            }
        }
        self.save_manifest()
    }

    /// Each path in the copy that differs from the manifest.
    pub fn verify(&self, observer: Observer<'_>) -> Result<Vec<Drift>, Refusal> {
        let _span = tracing::debug_span!("verify the copy", path = ?self.copy_path).entered();
        let drift = drift::find(&self.copy_path, &self.manifest, observer)?;
        tracing::debug!(entries = self.manifest.entries.len(), changed = drift.len(), "verified");
        Ok(drift)
    }

    /// Leaves the copy on the disk until it is removed by name, and returns its path.
    pub fn keep(mut self) -> Result<PathBuf, Refusal> {
        self.location.directory.append(KEPT_MARKER)?;
        self.delete_on_drop = false;
        Ok(self.copy_path.clone())
    }

    /// Verifies the copy, and deletes it if it is unchanged. Otherwise it is kept, with the manifest
    /// as it was made, and the error lists the drift.
    pub fn finish(mut self, observer: Observer<'_>) -> Result<(), Refusal> {
        let drift = self.verify(observer)?;
        let Some(refusal) = self.refusal_for(&drift) else { return Ok(()) };

        // The run may have tampered with the manifest on the disk, so write it again. The verdict
        // stands even if the disk is full.
        if let Err(failure) = self.save_manifest() {
            tracing::debug!(cause = failure.cause(), "could not save the manifest again");
        }
        self.delete_on_drop = false;
        if let Err(failure) = self.keep() {
            let note = format!("The next snapshot will delete the copy: {}", failure.cause());
            return Err(refusal.with_detail([note]));
        }
        Err(refusal)
    }

    /// The refusal that reports `drift`, unless that is empty.
    pub fn refusal_for(&self, drift: &[Drift]) -> Option<Refusal> {
        if drift.is_empty() {
            return None;
        }
        let cause = format!("the snapshot of {:?} has changed", self.source());
        let remedy = format!(
            "The copy is kept for inspection. Delete it with `airlock snapshot remove {:?}`.",
            self.copy_path
        );
        let lines = drift.iter().map(ToString::to_string);
        Some(Refusal::new(Code::SnapshotDrift, cause, remedy).with_detail(lines))
    }

    fn save_manifest(&self) -> Result<(), Refusal> {
        self.location.directory.save_without_sync(MANIFEST_FILE, &self.manifest)
    }
}

impl Drop for Snapshot {
    /// The owner's lock is released after this, so no other run deletes the copy at the same time.
    fn drop(&mut self) {
        if !self.delete_on_drop {
            return;
        }
        let _span = tracing::debug_span!("delete the copy", path = ?self.copy_path).entered();
        if let Err(refusal) = self.location.remove() {
            // The next snapshot tries again.
            tracing::debug!(cause = refusal.cause(), "could not delete the copy");
        }
    }
}

impl SnapshotDir {
    /// Deletes the directory, and all that is in it.
    pub(crate) fn remove(&self) -> Result<(), Refusal> {
        self.store.remove(self.directory.path().file_name().unwrap_or_default())
    }
}
