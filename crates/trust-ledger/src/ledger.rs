//! The ledger's operations: checking, recording and revoking approvals.
//!
//! Readers take a shared lock on the ledger's directory, and writers an exclusive one.

use std::path::{Path, PathBuf};

use records::{Digest, Refusal};
use store::{AppDirs, LocationChange, PrivateDir};

use crate::bundle::{Approved, Baseline, Bundle, Pending};
use crate::entry::{self, Entry, Version};
use crate::main_checkouts;
use crate::project_file::{self, ProjectFile};
use crate::verdict::{Checker, OnRecord, Verdict};

/// The name, in the state directory, of the directory of entries.
const ENTRIES: &str = "trust";

/// The approvals of one user.
#[derive(Debug)]
pub struct Ledger {
    app_dirs: AppDirs,
}

impl Ledger {
    /// Opens the ledger under Airlock's state directory. It creates nothing.
    pub fn open(app_dirs: &AppDirs) -> Result<Self, Refusal> {
        let ledger = Self { app_dirs: app_dirs.clone() };
        // This refuses a directory that others could have written.
        ledger.entries()?;
        Ok(ledger)
    }

    /// Whether the config file at `path` has been approved, and either exists or is required to.
    pub fn expects_file(&self, path: &Path) -> Result<bool, Refusal> {
        let Some(entries) = self.entries()? else { return Ok(false) };
        let file = ProjectFile::peek(&self.app_dirs, path)?;
        Ok(match OnRecord::find(&entries, &file)? {
            OnRecord::Nothing => false,
            OnRecord::Own(entry) | OnRecord::Predecessor(entry) => {
                !entry.allows_absence() || path.symlink_metadata().is_ok()
            }
            OnRecord::Unreadable(_) => true,
        })
    }

    /// The approved bytes of the config file at `path` that were used last, whatever it holds now.
    pub fn last_approved(&self, path: &Path) -> Result<Option<Vec<u8>>, Refusal> {
        let Some(entries) = self.entries()? else { return Ok(None) };
        let file = ProjectFile::peek(&self.app_dirs, path)?;

        let _lock = entries.lock_shared()?;
        let entry = match OnRecord::find(&entries, &file)? {
            OnRecord::Nothing => return Ok(None),
            OnRecord::Own(entry) | OnRecord::Predecessor(entry) => entry,
            OnRecord::Unreadable(unreadable) => return Err(unreadable.into()),
        };
        let Some(version) = entry.last_used() else { return Ok(None) };
        Ok(entry.contents(version)?.config)
    }

    /// Where the file at `path` is in the main checkout, if `path` is in a worktree that shares that
    /// checkout's approvals.
    pub fn shared_path(&self, path: &Path) -> Result<Option<PathBuf>, Refusal> {
        let Some(main_path) = git_repo::in_main_checkout(path) else { return Ok(None) };
        let was_revoked = ProjectFile::peek(&self.app_dirs, path)?.was_revoked()?;
        Ok(if was_revoked { None } else { Some(main_path) })
    }

    /// For `path` in a worktree, what the main checkout last used of the same file, if the worktree
    /// shares that approval. `survives_move_from` is asked if the main checkout has moved since.
    pub fn shared_approval(
        &self,
        path: &Path,
        survives_move_from: impl Fn(&Path) -> bool,
    ) -> Result<Option<Approved>, Refusal> {
        let Some(entries) = self.entries()? else { return Ok(None) };
        let file = ProjectFile::peek(&self.app_dirs, path)?;
        let checker = Checker {
            app_dirs: &self.app_dirs,
            entries: &entries,
            survives_move_from: &survives_move_from,
        };

        let _lock = entries.lock_shared()?;
        let Some(entry) = checker.main_checkout_entry(&file)? else { return Ok(None) };
        let Some(version) = entry.last_used() else { return Ok(None) };
        Ok(Some(Approved::new(entry.contents(version)?)))
    }

    /// Checks whether exactly the bytes in `bundle` are approved. A file that is absent and was
    /// never approved counts as approved. The outer error is a failure to use the ledger.
    ///
    /// If the bytes were approved while the project had another root, `survives_move_from` is asked
    /// whether the config still means what it meant there.
    pub fn admit(
        &self,
        bundle: Bundle,
        survives_move_from: impl Fn(&Path) -> bool,
    ) -> Result<Result<Approved, Pending>, Refusal> {
        let _span = tracing::debug_span!("check a file in the ledger").entered();
        let verdict = self.check_and_record(&bundle, &survives_move_from)?;

        if let Verdict::Unapproved(baseline) = verdict {
            let pending = Pending { bundle, baseline };
            tracing::debug!(path = ?pending.bundle.path, reason = pending.reason(), "approval is pending");
            return Ok(Err(pending));
        }
        tracing::debug!(
            path = ?bundle.path,
            exists = bundle.contents.config.is_some(),
            programs = bundle.contents.programs.len(),
            "approved"
        );
        Ok(Ok(Approved::new(bundle.contents)))
    }

    /// Approves the bytes that `pending` holds, whatever its files hold by now. An entry that
    /// cannot be read is renamed first.
    pub fn approve(&self, pending: &Pending) -> Result<(), Refusal> {
        let bundle = &pending.bundle;
        let file = ProjectFile::locate(&self.app_dirs, &bundle.path)?;
        let entries = PrivateDir::create(&self.app_dirs.state)?.create_child(ENTRIES)?;

        let _lock = entries.lock()?;
        if entry::verify(&entries, file.key).is_err() {
            entry::reset(&entries, file.key)?;
        }
        record(&entries, &file, bundle, Version::of(&bundle.contents, file.root()))
    }

    /// Forgets every version of the config file at `path`. Returns whether any was approved.
    ///
    /// A worktree stops sharing the approvals of its main checkout, which keeps them.
    pub fn revoke(&self, path: &Path) -> Result<bool, Refusal> {
        let Some(entries) = self.entries()? else { return Ok(false) };
        let file = ProjectFile::peek(&self.app_dirs, path)?;
        let checker =
            Checker { app_dirs: &self.app_dirs, entries: &entries, survives_move_from: &|_| true };
        if matches!(OnRecord::find(&entries, &file)?, OnRecord::Nothing)
            && checker.main_checkout_entry(&file)?.is_none()
        {
            return Ok(false);
        }

        let file = ProjectFile::locate(&self.app_dirs, path)?;
        let _lock = entries.lock()?;
        file.mark_as_revoked()?;
        match entry::verify(&entries, file.key) {
            Ok(()) => entry::remove(&entries, file.key)?,
            Err(_) => entry::reset(&entries, file.key)?,
        }
        file.set_last_key()?;
        tracing::debug!(?path, "revoked every approval");
        Ok(true)
    }

    /// Each root in a main checkout that has been remembered for the project at `root`.
    pub fn main_roots(&self, root: &Path) -> Result<Vec<PathBuf>, Refusal> {
        main_checkouts::read(&self.app_dirs, root)
    }

    /// Remembers that the project at `root` is a worktree's copy of the one at `main_root`.
    pub fn remember_main_root(&self, root: &Path, main_root: &Path) -> Result<(), Refusal> {
        main_checkouts::add(&self.app_dirs, root, main_root)
    }

    /// A refusal for each record in the ledger that cannot be read.
    pub fn unreadable_records(&self) -> Result<Vec<Refusal>, Refusal> {
        let mut refusals = project_file::unreadable_records(&self.app_dirs)?;
        refusals.extend(main_checkouts::unreadable_records(&self.app_dirs)?);

        let Some(entries) = self.entries()? else { return Ok(refusals) };
        let _lock = entries.lock_shared()?;
        for name in entries.names()? {
            if let Ok(key) = Digest::try_from(name.to_string_lossy().into_owned())
                && let Err(unreadable) = entry::verify(&entries, key)
            {
                refusals.push(unreadable.into());
            }
        }
        Ok(refusals)
    }

    /// Opens the directory of entries. It does not exist until something is approved.
    fn entries(&self) -> Result<Option<PrivateDir>, Refusal> {
        match PrivateDir::open(&self.app_dirs.state)? {
            Some(state) => state.child(ENTRIES),
            None => Ok(None),
        }
    }

    /// Decides whether `bundle` is approved, and if it is, makes it the version last used.
    fn check_and_record(
        &self,
        bundle: &Bundle,
        survives_move_from: &dyn Fn(&Path) -> bool,
    ) -> Result<Verdict, Refusal> {
        let mut file = ProjectFile::peek(&self.app_dirs, &bundle.path)?;
        if matches!(file.project.location_change(), LocationChange::MovedFrom(_)) {
            file = ProjectFile::locate(&self.app_dirs, &bundle.path)?;
        }
        let Some(entries) = self.entries()? else {
            return Ok(match bundle.contents.config {
                None => Verdict::Unchanged,
                Some(_) => Verdict::Unapproved(Baseline::Nothing),
            });
        };
        let checker = Checker { app_dirs: &self.app_dirs, entries: &entries, survives_move_from };

        let shared_lock = entries.lock_shared()?;
        let verdict = checker.check(&file, bundle)?;
        drop(shared_lock);
        if !matches!(verdict, Verdict::Switched(_)) {
            return Ok(verdict);
        }

        let file = ProjectFile::locate(&self.app_dirs, &bundle.path)?;
        let _lock = entries.lock()?;
        // Check again, or an approval that was revoked a moment ago would be written back.
        let verdict = checker.check(&file, bundle)?;
        if let Verdict::Switched(version) = &verdict {
            record(&entries, &file, bundle, version.clone())?;
        }
        Ok(verdict)
    }
}

/// Makes `version` the one last used. The caller holds the ledger's exclusive lock.
fn record(
    entries: &PrivateDir,
    file: &ProjectFile<'_>,
    bundle: &Bundle,
    version: Version,
) -> Result<(), Refusal> {
    let earlier = match Entry::read(entries, file.key, file.project.first_root())? {
        Some(entry) if bundle.keeps_earlier_versions => entry.versions,
        _ => Vec::new(),
    };
    tracing::debug!(path = ?file.path, inherited = version.inherited, "recording an approved version");
    entry::write(entries, file.key, version, &bundle.contents, earlier)?;
    file.set_last_key()
}
