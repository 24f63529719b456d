//! Where copies live, and who owns each.
//!
//! A snapshot is `ID/manifest.json` and `ID/copy/NAME`. Its owner holds the lock of `ID`. One with
//! neither a living owner nor an `ID/kept` was left by a crash, and is cleared out.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use records::{Code, Refusal};
use store::{Loaded, Lock, PrivateDir, StoredPath};

use crate::manifest::{Entry, Manifest};
use crate::{Drift, Exclusions, Observer, copy, drift, invalid, links};

const MANIFEST: &str = "manifest.json";
const COPY: &str = "copy";
const KEPT: &str = "kept";

/// The directory that holds a user's snapshots.
#[derive(Debug, Clone)]
pub struct Store(PathBuf);

impl Store {
    /// `directory` is a real path. It is created when it is first needed.
    pub fn at(directory: PathBuf) -> Self {
        Self(directory)
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// An empty snapshot called `id`, for the directory whose real path is `source`.
    pub fn reserve(&self, id: &str, source: &Path) -> Result<Snapshot, Refusal> {
        let all = PrivateDir::create(&self.0)?;
        let (holder, lock) = {
            let _guard = all.lock()?;
            for name in all.names()? {
                if let Ok(Some(holder)) = all.child(&name)
                    && let Some(_dead) = holder.try_lock()?
                    && !is_kept(&holder)
                    && !is_borrowed(&holder)
                {
                    let _ = all.remove(&name);
                }
            }
            let holder = all.create_child(id)?;
            holder.lock().map(|lock| (holder, lock))?
        };
        let path = holder.path().join(COPY).join(name_for(source));
        let manifest = Manifest { source: StoredPath(source.into()), entries: Vec::new() };
        let snapshot = Snapshot { all, holder, path, manifest, kept: false, lock: Some(lock) };
        snapshot.holder.create_child(COPY)?.create_child(name_for(source))?;
        Ok(snapshot)
    }

    /// The snapshot whose copy is at `path`, with the manifest that is on the disk.
    pub fn open(&self, path: &Path) -> Result<Snapshot, Refusal> {
        let (all, holder) = self.holder_of(path)?;
        Snapshot::load(all, holder, path)
    }

    /// Deletes the snapshot whose copy is at `path`, unless a run is using it.
    pub fn remove(&self, path: &Path) -> Result<(), Refusal> {
        let (all, holder) = self.holder_of(path)?;
        let Some(_lock) = holder.try_lock()? else {
            let cause = format!("{path:?} belongs to a run that has not ended");
            return Err(invalid(cause, "That run will remove it."));
        };
        // First, so that a removal that is cut short is finished by the next snapshot.
        holder.remove(KEPT)?;
        all.remove(holder.path().file_name().unwrap_or_default())
    }

    /// A refusal for each kept snapshot whose manifest cannot be read.
    pub fn unreadable_manifests(&self) -> Result<Vec<Refusal>, Refusal> {
        let mut refusals = Vec::new();
        let Some(all) = PrivateDir::open(&self.0)? else { return Ok(refusals) };
        for name in all.names()? {
            if all.path().join(&name).join(KEPT).exists()
                && let Some(holder) = all.child(name)?
            {
                refusals.extend(holder.read_record::<Manifest>(MANIFEST).err());
            }
        }
        Ok(refusals)
    }

    /// The copy that the real path `path` is, or lies in.
    pub fn copy_holding<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.ancestors().find(|above| holder_path(above).and_then(Path::parent) == Some(&self.0))
    }

    fn holder_of(&self, path: &Path) -> Result<(PrivateDir, PrivateDir), Refusal> {
        let id = holder_path(path).filter(|holder| holder.parent() == Some(&self.0));
        let found = match (id.and_then(Path::file_name), PrivateDir::open(&self.0)?) {
            (Some(id), Some(all)) => all.child(id)?.map(|holder| (all, holder)),
            _ => None,
        };
        // A mistyped name must not pass for a copy that was deleted.
        let is_its_name = |holder: &PrivateDir| {
            path.symlink_metadata().is_ok()
                || holder.path().join(COPY).read_dir().into_iter().flatten().next().is_none()
        };
        found.filter(|(_, holder)| is_its_name(holder)).ok_or_else(|| {
            let remedy = "Give the path that `airlock snapshot create` printed.";
            invalid(format!("{path:?} is not one of your snapshots"), remedy)
        })
    }
}

/// A copy and its manifest. Unless it is kept, dropping this deletes both.
#[derive(Debug)]
pub struct Snapshot {
    all: PrivateDir,
    holder: PrivateDir,
    path: PathBuf,
    manifest: Manifest,
    kept: bool,
    lock: Option<Lock>,
}

impl Snapshot {
    fn load(all: PrivateDir, holder: PrivateDir, path: &Path) -> Result<Self, Refusal> {
        let Loaded::Found(manifest) = holder.load(MANIFEST) else {
            let file = holder.path().join(MANIFEST);
            let cause =
                format!("the manifest {file:?} is missing, damaged, or from a later release");
            return Err(invalid(
                cause,
                "Nothing can be proved of the copy. Delete it with `airlock snapshot remove`, and make another.",
            ));
        };
        Ok(Self { all, holder, path: path.into(), manifest, kept: true, lock: None })
    }

    /// Something in the manifest that `exclusions` would leave out, if there is any.
    pub fn first_excluded(&self, exclusions: &Exclusions) -> Option<&Path> {
        let mut entries = self.manifest.entries.iter();
        let found = entries.find(|(path, entry)| {
            exclusions.cover(&path.0, matches!(entry, Entry::Directory { .. }))
        });
        found.map(|(path, _)| &*path.0)
    }

    /// Where the copy is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What it is a copy of.
    pub fn source(&self) -> &Path {
        &self.manifest.source.0
    }

    /// Copies the tree at the real path `from`: the source, or another copy of it.
    pub fn fill(
        &mut self,
        from: &Path,
        exclusions: &Exclusions,
        observer: Observer<'_>,
    ) -> Result<(), Refusal> {
        self.manifest.entries = copy::copy(from, &self.path, exclusions, observer)?;
        let links = self.manifest.links();
        if let Some((link, target)) = links.iter().find(|(link, _)| links::leaves(link, &links)) {
            let cause =
                format!("{:?} is a link to {target:?}, which leaves the tree", from.join(link));
            return Err(invalid(
                cause,
                "Exclude it, or make it a relative link that stays inside.",
            ));
        }
        self.holder.save_quickly(MANIFEST, &self.manifest)
    }

    /// Each path that differs from the manifest.
    pub fn verify(&self, observer: Observer<'_>) -> Result<Vec<Drift>, Refusal> {
        drift::find(&self.path, &self.manifest, observer)
    }

    /// Leaves the copy on the disk until it is removed by name.
    pub fn keep(mut self) -> Result<PathBuf, Refusal> {
        self.holder.append(KEPT)?;
        self.kept = true;
        Ok(self.path.clone())
    }

    /// Verifies the copy, and deletes it if it is as it was. Otherwise it is kept, with the manifest
    /// as it was made, and the error lists the drift.
    pub fn conclude(mut self, observer: Observer<'_>) -> Result<(), Refusal> {
        let drift = self.verify(observer)?;
        let Some(refusal) = self.refusal_for(&drift) else { return Ok(()) };
        // The verdict stands even on a full disk.
        let _ = self.holder.save_quickly(MANIFEST, &self.manifest);
        self.kept = true;
        let unmarked = self
            .keep()
            .err()
            .map(|failure| format!("The next snapshot will delete the copy: {}", failure.cause()));
        Err(refusal.with_detail(unmarked))
    }

    /// What to say of `drift`, if there is any.
    pub fn refusal_for(&self, drift: &[Drift]) -> Option<Refusal> {
        let cause = format!("the snapshot of {:?} has changed", self.source());
        let remedy = format!(
            "The copy is kept for inspection. Delete it with `airlock snapshot remove {:?}`.",
            self.path
        );
        let lines = drift.iter().map(ToString::to_string);
        (!drift.is_empty())
            .then(|| Refusal::new(Code::SnapshotDrift, cause, remedy).with_detail(lines))
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        if !self.kept {
            let _ = self.all.remove(self.holder.path().file_name().unwrap_or_default());
        }
        drop(self.lock.take());
    }
}

/// A copy that a run which has not ended owns, and will verify.
#[derive(Debug)]
pub struct Borrowed {
    holder: PrivateDir,
    path: PathBuf,
    /// Keeps the copy from being cleared out if its owner is killed.
    _share: Lock,
}

impl Borrowed {
    /// The copy at the real path `path`, in any store, if its owner is alive.
    pub fn find(path: &Path) -> Option<Self> {
        let holder = holder_path(path).filter(|holder| holder.join(MANIFEST).is_file())?;
        let holder = PrivateDir::open(holder).ok()??;
        let share = holder.child(COPY).ok()??.lock_shared().ok()?;
        holder.is_locked().then(|| Self { holder, path: path.into(), _share: share })
    }

    /// Where the copy is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether it has nothing that `exclusions` would leave out.
    pub fn honours(&self, exclusions: &Exclusions) -> bool {
        exclusions.is_empty() || self.open().is_ok_and(|it| it.first_excluded(exclusions).is_none())
    }

    /// Does nothing while the owner lives. If that was killed, this verifies in its place.
    pub fn conclude(self, observer: Observer<'_>) -> Result<(), Refusal> {
        if self.holder.is_locked() { Ok(()) } else { self.open()?.conclude(observer) }
    }

    fn open(&self) -> Result<Snapshot, Refusal> {
        let open = |path: &Path| {
            PrivateDir::open(path)?
                .ok_or_else(|| invalid(format!("{:?} is gone", self.path), "Run it again."))
        };
        let holder = self.holder.path();
        Snapshot::load(open(holder.parent().unwrap_or(holder))?, open(holder)?, &self.path)
    }
}

fn is_borrowed(holder: &PrivateDir) -> bool {
    holder.child(COPY).ok().flatten().is_some_and(|copy| matches!(copy.try_lock(), Ok(None)))
}

fn holder_path(copy: &Path) -> Option<&Path> {
    copy.parent().filter(|parent| parent.ends_with(COPY))?.parent()
}

fn is_kept(holder: &PrivateDir) -> bool {
    holder.path().join(KEPT).symlink_metadata().is_ok()
}

/// A copy has its source's name, which plugins and packages often go by.
fn name_for(source: &Path) -> &OsStr {
    source.file_name().unwrap_or(COPY.as_ref())
}
