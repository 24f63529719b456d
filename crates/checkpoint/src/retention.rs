//! Keeps each project's store within its age and its size.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use records::{Digest, Refusal};
use store::{AppDirs, Loaded, PrivateDir};

use crate::change_set::ChangeSet;
use crate::draft::record::{DRAFT_FILE, DraftRecord};
use crate::draft::undone::undos_of;
use crate::history::{ALL_HISTORIES, History, WITH_CHECKPOINT, WITHOUT_CHECKPOINT, read_running};
use crate::limits::{DAY, MAX_AGE, MAX_SESSIONS, MAX_STORE_SIZE};
use crate::locked::{LATEST_FILE, Latest, LockedStore};
use crate::manifest::Manifest;
use crate::objects::{Objects, Sweep};
use crate::session::{Saved, Session};

/// An empty file with this suffix, in a running session's directory, is named after a manifest that
/// the session still needs.
pub(crate) const IN_USE_SUFFIX: &str = ".in-use";
/// The time of this empty file is when every project's store was last trimmed.
const LAST_TRIM_FILE: &str = "trimmed";

/// What is to go from one store.
#[derive(Debug, Default)]
struct Trim {
    /// The records that are too old, or too many.
    expired: Vec<PathBuf>,
    /// The objects that the other records need.
    needed: HashSet<Digest>,
    /// The records that stay however old they are. They tell a draft that its apply was undone.
    pinned: HashSet<String>,
}

/// Trims every project's store, unless that was done less than a day ago. It waits for no lock.
pub fn trim_all_if_due(app_dirs: &AppDirs) -> Result<(), Refusal> {
    let Some(all) = PrivateDir::open(&app_dirs.data.join(ALL_HISTORIES))? else { return Ok(()) };
    if age_of(&all, LAST_TRIM_FILE).is_some_and(|age| age < DAY) {
        return Ok(());
    }
    let _span = tracing::debug_span!("trim every store").entered();
    let marked = all.append(LAST_TRIM_FILE)?.set_modified(SystemTime::now());
    marked.map_err(Refusal::io(format!("write in {:?}", all.path())))?;

    // Damage in one project's store must not keep the others from being trimmed.
    let mut outcome = Ok(());
    for history in History::all(app_dirs)? {
        if let Some(lock) = history.directory.try_lock()? {
            let store = history.open_store(lock);
            outcome = outcome.and(store.and_then(|store| history.trim(store, Sweep::Quick)));
        }
    }
    outcome
}

/// Trims one store if it has grown past its size, or has too many packs.
pub(crate) fn trim_if_large(history: &History, store: LockedStore) {
    let sweep = if store.objects.total_size() > MAX_STORE_SIZE {
        Sweep::Thorough
    } else if store.objects.has_many_small_packs() {
        Sweep::Quick
    } else {
        return;
    };
    if let Err(refusal) = history.trim(store, sweep) {
        // The daily trim meets the same error, and reports it.
        tracing::debug!(cause = refusal.cause(), "could not trim the store");
    }
}

impl History {
    /// How many bytes [`free_unneeded`](Self::free_unneeded) would free.
    pub fn unneeded_size(&self) -> Result<u64, Refusal> {
        let store = self.lock()?;
        let trim = self.plan_trim(&store.objects)?;
        let records = trim.expired.iter().filter_map(|path| path.metadata().ok());
        Ok(store.objects.size_of_all_but(&trim.needed)
            + records.map(|file| file.len()).sum::<u64>())
    }

    /// Forgets the sessions that have expired, and frees all that the others do not need.
    pub fn free_unneeded(&self) -> Result<(), Refusal> {
        self.trim(self.lock()?, Sweep::Thorough)
    }

    fn trim(&self, mut store: LockedStore, sweep: Sweep) -> Result<(), Refusal> {
        let _span = tracing::debug_span!("trim the store").entered();
        let Trim { expired, needed, .. } = self.plan_trim(&store.objects)?;
        // The records go first, so that none is ever left without its objects.
        for path in expired {
            std::fs::remove_file(&path).map_err(Refusal::io(format!("remove {path:?}")))?;
        }
        store.objects.keep_only(&needed, sweep)
    }

    /// A record that cannot be read is an error, because it may need any object.
    fn plan_trim(&self, objects: &Objects) -> Result<Trim, Refusal> {
        let mut trim = Trim::default();
        trim.keep_latest_scan(&self.directory, objects);
        for directory in self.running_directories()? {
            trim.keep_running(&directory, objects)?;
        }
        let drafts = self.draft_directories()?;
        if !drafts.is_empty() {
            let sessions = self.finished_with_checkpoint()?;
            for directory in &drafts {
                trim.keep_draft(directory, &sessions, objects)?;
            }
        }
        if let Some(runs) = self.directory.child(WITHOUT_CHECKPOINT)? {
            trim.recent_records(&runs)?;
        }
        if let Some(sessions) = self.directory.child(WITH_CHECKPOINT)? {
            trim.keep_newest_sessions(&sessions, objects)?;
        }
        Ok(trim)
    }
}

impl Trim {
    fn keep_latest_scan(&mut self, records: &PrivateDir, objects: &Objects) {
        let Loaded::Found(latest) = records.load::<Latest>(LATEST_FILE) else { return };
        let is_recent = age_of(records, LATEST_FILE).is_none_or(|age| age <= MAX_AGE);
        // It is only a cache, so one that is damaged goes as one that is old does.
        if !is_recent || Manifest::mark(latest.manifest, objects, &mut self.needed).is_err() {
            self.expired.push(records.path().join(LATEST_FILE));
        }
    }

    fn keep_running(&mut self, directory: &PrivateDir, objects: &Objects) -> Result<(), Refusal> {
        if let Some(Session { checkpoint: Some(checkpoint), .. }) = read_running(directory)?
            && let Saved::Manifest(digest) = checkpoint.saved
        {
            Manifest::mark(digest, objects, &mut self.needed)?;
        }
        for name in directory.names()? {
            let name = name.to_string_lossy();
            if let Some(Ok(digest)) =
                name.strip_suffix(IN_USE_SUFFIX).map(|hex| hex.to_owned().try_into())
            {
                Manifest::mark(digest, objects, &mut self.needed)?;
            }
        }
        Ok(())
    }

    fn keep_draft(
        &mut self,
        directory: &PrivateDir,
        sessions: &[Session],
        objects: &Objects,
    ) -> Result<(), Refusal> {
        let Some(draft) = directory.read_record::<DraftRecord>(DRAFT_FILE)? else { return Ok(()) };
        Manifest::mark(draft.base, objects, &mut self.needed)?;
        if let Some(borrowed) = draft.borrowed {
            Manifest::mark(borrowed, objects, &mut self.needed)?;
        }
        for applied in &draft.applied {
            let its_own = ChangeSet::objects_of(applied.changes, &self.needed, objects)?;
            self.needed.extend(its_own);
            let Some(id) = &applied.session else { continue };
            for undo in undos_of(id, sessions) {
                self.pinned.extend([id.file_name(), undo.id.file_name()]);
            }
        }
        self.keep_latest_scan(directory, objects);
        Ok(())
    }

    /// Keeps sessions, from the newest, for as long as they fit. The newest is always kept.
    fn keep_newest_sessions(
        &mut self,
        sessions: &PrivateDir,
        objects: &Objects,
    ) -> Result<(), Refusal> {
        let size_of = |digests: &HashSet<Digest>| -> u64 {
            digests.iter().filter_map(|digest| objects.size_of(*digest)).sum()
        };
        let mut total_size = size_of(&self.needed);
        for (position, name) in self.recent_records(sessions)?.into_iter().enumerate() {
            let session = sessions.read_record::<Session>(&name)?;
            let Some(digest) = session.and_then(|session| session.change_set()) else { continue };
            let its_own = ChangeSet::objects_of(digest, &self.needed, objects)?;
            total_size += size_of(&its_own);
            if position > 0 && total_size > MAX_STORE_SIZE && !self.pinned.contains(&name) {
                self.expired.push(sessions.path().join(name));
            } else {
                self.needed.extend(its_own);
            }
        }
        Ok(())
    }

    /// The names of the records in `directory` that have not expired, the newest first.
    fn recent_records(&mut self, directory: &PrivateDir) -> Result<Vec<String>, Refusal> {
        let mut by_age: Vec<(Duration, String)> = Vec::new();
        let now = SystemTime::now();
        for name in directory.record_names()? {
            by_age.push((age_at(now, directory, &name).unwrap_or_default(), name));
        }
        by_age.sort();
        let mut recent = Vec::new();
        for (age, name) in by_age {
            if (age <= MAX_AGE && recent.len() < MAX_SESSIONS) || self.pinned.contains(&name) {
                recent.push(name);
            } else {
                self.expired.push(directory.path().join(name));
            }
        }
        Ok(recent)
    }
}

fn age_of(directory: &PrivateDir, name: &str) -> Option<Duration> {
    age_at(SystemTime::now(), directory, name)
}

fn age_at(now: SystemTime, directory: &PrivateDir, name: &str) -> Option<Duration> {
    now.duration_since(directory.path().join(name).metadata().ok()?.modified().ok()?).ok()
}
