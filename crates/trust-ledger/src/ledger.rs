//! The ledger: decides whether a config file and its programs are approved, and records approvals.

mod bundle;
mod entry;
mod main_checkouts;
mod slot;

use std::path::Path;

use records::{Digest, Refusal};
use store::{AppDirs, Arrival, PrivateDir};

use self::bundle::Baseline;
pub use self::bundle::{Approved, Bundle, Pending};
use self::entry::{Entry, Unreadable, Version};
use self::slot::Slot;

/// The most bytes that the programs of one config file may have between them.
pub const MAX_PROGRAMS_SIZE: usize = 64 << 20;

const LEDGER: &str = "trust";

/// The approvals of one user.
#[derive(Debug)]
pub struct Ledger {
    places: AppDirs,
}

/// What the ledger has for a config file.
enum OnRecord {
    Nothing,
    /// The project's own entry.
    Own(Entry),
    /// The entry of the project that was at this path before. It counts only where a sandbox could
    /// have swapped the two directories, to be rid of that project's rules.
    Predecessor(Entry),
    /// The project's own entry cannot be read.
    Unreadable(Unreadable),
}

enum Verdict {
    /// Approved, and on record as the version last used.
    Unchanged,
    /// Approved, and still to be recorded as the version last used.
    Switched(Version),
    Unapproved(Baseline),
}

impl Ledger {
    /// Opens the ledger under Airlock's state directory. It creates nothing.
    pub fn open(places: &AppDirs) -> Result<Self, Refusal> {
        let ledger = Self { places: places.clone() };
        // This refuses a directory that others could have written.
        ledger.entries()?;
        Ok(ledger)
    }

    /// Whether the config file at `path` has been approved, and is either there or would be missed.
    pub fn knows(&self, path: &Path) -> Result<bool, Refusal> {
        let Some(entries) = self.entries()? else { return Ok(false) };
        Ok(match on_record(&entries, &Slot::peek(&self.places, path)?)? {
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
        let slot = Slot::peek(&self.places, path)?;
        let _lock = entries.lock_shared()?;
        let entry = match on_record(&entries, &slot)? {
            OnRecord::Nothing => return Ok(None),
            OnRecord::Own(entry) | OnRecord::Predecessor(entry) => entry,
            OnRecord::Unreadable(file) => return Err(file.into()),
        };
        let Some(version) = entry.versions.first() else { return Ok(None) };
        Ok(entry.contents(version)?.config)
    }

    /// Whether exactly these bytes are approved. A file that is absent and was never approved is.
    ///
    /// If they were approved while the project had another root, `survives_move_from` is asked
    /// whether the config still means what it meant there.
    pub fn admit(
        &self,
        bundle: Bundle,
        survives_move_from: impl Fn(&Path) -> bool,
    ) -> Result<Result<Approved, Pending>, Refusal> {
        let mut slot = Slot::peek(&self.places, &bundle.path)?;
        if matches!(slot.project.arrival(), Arrival::MovedFrom(_)) {
            slot = Slot::locate(&self.places, &bundle.path)?;
        }
        let Some(entries) = self.entries()? else {
            return Ok(match bundle.contents.config {
                None => Ok(Approved(bundle)),
                Some(_) => Err(Pending { bundle, baseline: Baseline::Nothing }),
            });
        };
        let shared_lock = entries.lock_shared()?;
        let mut verdict = self.judge(&entries, &slot, &bundle, &survives_move_from)?;
        drop(shared_lock);

        if matches!(verdict, Verdict::Switched(_)) {
            let slot = Slot::locate(&self.places, &bundle.path)?;
            let _lock = entries.lock()?;
            // Judge again, or an approval that was revoked a moment ago would be written back.
            verdict = self.judge(&entries, &slot, &bundle, &survives_move_from)?;
            if let Verdict::Switched(version) = &verdict {
                record(&entries, &slot, &bundle, version.clone())?;
            }
        }
        Ok(match verdict {
            Verdict::Unchanged | Verdict::Switched(_) => Ok(Approved(bundle)),
            Verdict::Unapproved(baseline) => Err(Pending { bundle, baseline }),
        })
    }

    /// Approves the bytes that `pending` holds, whatever its files hold by now. An entry that
    /// cannot be read is renamed first.
    pub fn approve(&self, pending: &Pending) -> Result<(), Refusal> {
        let bundle = &pending.bundle;
        let slot = Slot::locate(&self.places, &bundle.path)?;
        let entries = PrivateDir::create(&self.places.state)?.create_child(LEDGER)?;
        let _lock = entries.lock()?;
        if check_entry(&entries, slot.key).is_err() {
            entry::reset(&entries, slot.key)?;
        }
        record(&entries, &slot, bundle, Version::of(&bundle.contents, slot.root()))
    }

    /// Forgets every version of the config file at `path`. Returns whether any was approved.
    ///
    /// A worktree stops sharing the approvals of its main checkout, which keeps them.
    pub fn revoke(&self, path: &Path) -> Result<bool, Refusal> {
        let Some(entries) = self.entries()? else { return Ok(false) };
        let slot = Slot::peek(&self.places, path)?;
        if matches!(on_record(&entries, &slot)?, OnRecord::Nothing)
            && self.shared_entry(&entries, &slot, &|_| true)?.is_none()
        {
            return Ok(false);
        }
        let slot = Slot::locate(&self.places, path)?;
        let _lock = entries.lock()?;
        slot.mark_as_revoked()?;
        match check_entry(&entries, slot.key) {
            Ok(()) => entry::remove(&entries, slot.key)?,
            Err(_) => entry::reset(&entries, slot.key)?,
        }
        slot.claim_path()?;
        Ok(true)
    }

    /// A refusal for each record in the ledger that cannot be read.
    pub fn unreadable_records(&self) -> Result<Vec<Refusal>, Refusal> {
        let mut refusals = slot::unreadable_records(&self.places)?;
        refusals.extend(main_checkouts::unreadable_records(&self.places)?);
        let Some(entries) = self.entries()? else { return Ok(refusals) };
        let _lock = entries.lock_shared()?;
        for name in entries.names()? {
            if let Ok(key) = Digest::try_from(name.to_string_lossy().into_owned())
                && let Err(file) = check_entry(&entries, key)
            {
                refusals.push(file.into());
            }
        }
        Ok(refusals)
    }

    /// Nothing, until something is approved.
    fn entries(&self) -> Result<Option<PrivateDir>, Refusal> {
        match PrivateDir::open(&self.places.state)? {
            Some(state) => state.child(LEDGER),
            None => Ok(None),
        }
    }

    fn judge(
        &self,
        entries: &PrivateDir,
        slot: &Slot<'_>,
        bundle: &Bundle,
        survives_move_from: &dyn Fn(&Path) -> bool,
    ) -> Result<Verdict, Refusal> {
        let mut wanted = Version::of(&bundle.contents, slot.root());
        let (entry, is_own) = match on_record(entries, slot)? {
            OnRecord::Nothing if wanted.config.is_none() => return Ok(Verdict::Unchanged),
            OnRecord::Nothing => (None, true),
            OnRecord::Own(entry) => (Some(entry), true),
            OnRecord::Predecessor(entry) => (Some(entry), false),
            OnRecord::Unreadable(file) => {
                return Ok(Verdict::Unapproved(Baseline::Unreadable(file.0)));
            }
        };

        let mut approval = entry.as_ref().and_then(|entry| entry.approval_of(&wanted));
        if let Some(version) = approval
            && !holds_at(version, slot, survives_move_from)?
        {
            approval = None;
        }
        let mut shared = None;
        if approval.is_none() {
            shared = self.shared_entry(entries, slot, survives_move_from)?;
            wanted.inherited = shared.as_ref().is_some_and(|main| main.approves(&wanted));
        }
        if shared.is_some() && !bundle.shares_approval {
            // The whole file is shown, unless the user has already approved a version in this worktree.
            let last_used = entry.as_ref().and_then(|entry| entry.versions.first());
            if last_used.is_none_or(|version| version.inherited) {
                return Ok(Verdict::Unapproved(Baseline::ApprovedInMainCheckout));
            }
            wanted.inherited = false;
        }
        let is_approved = approval.is_some() || wanted.inherited;
        let last_used = entry.as_ref().and_then(|entry| entry.versions.first());
        let (Some(entry), Some(last_used)) = (&entry, last_used) else {
            if is_approved {
                return Ok(Verdict::Switched(wanted));
            }
            // Nothing has been used here yet, so what holds is what the main checkout used last.
            let in_effect = shared.and_then(|main| main.contents(main.versions.first()?).ok());
            return Ok(Verdict::Unapproved(in_effect.map_or(Baseline::Nothing, Baseline::Shared)));
        };

        let earlier = match entry.contents(approval.unwrap_or(last_used)) {
            Ok(contents) => contents,
            Err(file) if is_own => return Ok(Verdict::Unapproved(Baseline::Unreadable(file.0))),
            Err(file) => return Err(file.into()),
        };
        if is_approved {
            let is_on_record = *last_used == wanted && slot.last_key()? == slot.key;
            return Ok(if is_on_record { Verdict::Unchanged } else { Verdict::Switched(wanted) });
        }
        let baseline = if wanted.config.is_some() && !holds_at(last_used, slot, survives_move_from)?
        {
            // A diff would leave out the unchanged lines, whose paths may now lead elsewhere.
            Baseline::ApprovedAt(last_used.root.0.clone())
        } else if earlier == bundle.contents {
            // These bytes were inherited, and the main checkout's approval is gone.
            Baseline::Nothing
        } else if shared.is_some_and(|main| main.approves(last_used)) {
            Baseline::Shared(earlier)
        } else {
            Baseline::LastUsed(earlier)
        };
        Ok(Verdict::Unapproved(baseline))
    }

    /// For a worktree, its main checkout's entry, with only the versions that the two share.
    fn shared_entry(
        &self,
        entries: &PrivateDir,
        slot: &Slot<'_>,
        survives_move_from: &dyn Fn(&Path) -> bool,
    ) -> Result<Option<Entry>, Refusal> {
        let Some(path) = git_repo::in_main_checkout(slot.path) else { return Ok(None) };
        if slot.was_revoked()? {
            return Ok(None);
        }
        let main = Slot::peek(&self.places, &path)?;
        // An entry that cannot be read approves nothing. The main checkout and `doctor` name it.
        let OnRecord::Own(mut entry) = on_record(entries, &main)? else { return Ok(None) };
        for version in std::mem::take(&mut entry.versions) {
            if !version.inherited && holds_at(&version, &main, survives_move_from)? {
                entry.versions.push(version);
            }
        }
        if entry.versions.is_empty() { Ok(None) } else { Ok(Some(entry)) }
    }
}

fn on_record(entries: &PrivateDir, slot: &Slot<'_>) -> Result<OnRecord, Refusal> {
    let own = match Entry::read(entries, slot.key, slot.project.first_root()) {
        Ok(own) => own,
        Err(file) => return Ok(OnRecord::Unreadable(file)),
    };
    let last_key = slot.last_key()?;
    if last_key != slot.key
        && entries.path().join(last_key.to_string()).exists()
        && slot.could_be_swapped()?
        && let Some(predecessor) = Entry::read(entries, last_key, slot.root())?
    {
        return Ok(OnRecord::Predecessor(predecessor));
    }
    Ok(own.map_or(OnRecord::Nothing, OnRecord::Own))
}

/// Whether the approval of `version` holds where the project is now.
fn holds_at(
    version: &Version,
    slot: &Slot<'_>,
    survives_move_from: &dyn Fn(&Path) -> bool,
) -> Result<bool, Refusal> {
    if version.root.0 == slot.root() {
        return Ok(true);
    }
    Ok(survives_move_from(&version.root.0) && !slot.could_be_swapped()?)
}

/// Makes `version` the one last used. The caller holds the ledger's lock.
fn record(
    entries: &PrivateDir,
    slot: &Slot<'_>,
    bundle: &Bundle,
    version: Version,
) -> Result<(), Refusal> {
    let mut earlier = Vec::new();
    if let Some(entry) = Entry::read(entries, slot.key, slot.project.first_root())?
        && bundle.keeps_earlier_versions
    {
        earlier = entry.versions;
    }
    entry::write(entries, slot.key, version, &bundle.contents, earlier)?;
    slot.claim_path()
}

/// Reads the entry called `key` and all its copies, if there is one.
fn check_entry(entries: &PrivateDir, key: Digest) -> Result<(), Unreadable> {
    // The root at which a version was approved is not needed here.
    let Some(entry) = Entry::read(entries, key, Path::new("/"))? else { return Ok(()) };
    for version in &entry.versions {
        entry.contents(version)?;
    }
    Ok(())
}
