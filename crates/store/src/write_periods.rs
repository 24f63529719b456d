//! The record of when sandboxes could write each path, whichever project they belonged to.

use std::path::Path;

use records::Refusal;
use serde::{Deserialize, Serialize};

use crate::{AppDirs, Loaded, Lock, PrivateDir, Time, Versioned, file_name_for_path};

/// In the data directory. It has a directory for each path, which each writer holds a shared lock on.
const ALL_PATHS: &str = "write-periods";
const RECORD: &str = "periods.json";
/// With more than this, the oldest two become one.
const MAX_PERIODS: usize = 100;

/// A time in which some sandbox could write.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct WritePeriod {
    /// When it began.
    pub start: Time,
    /// When it ended, if it is known to have.
    pub end: Option<Time>,
}

/// The periods of one path, the oldest first.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Periods {
    periods: Vec<WritePeriod>,
}

impl Versioned for Periods {
    const VERSION: u32 = 1;
}

/// Keeps a period open for each of some paths, until it is dropped.
#[derive(Debug)]
pub struct WriteLease {
    all_paths: PrivateDir,
    held: Vec<(PrivateDir, Lock)>,
}

impl WritePeriod {
    /// Every period in which a sandbox could write the real path `file`.
    pub fn all_for(app_dirs: &AppDirs, file: &Path) -> Result<Vec<Self>, Refusal> {
        let mut periods = Vec::new();
        let Some(all_paths) = PrivateDir::open(&app_dirs.data.join(ALL_PATHS))? else {
            return Ok(periods);
        };
        for path in file.ancestors() {
            let Some(directory) = all_paths.child(file_name_for_path(path))? else { continue };
            match directory.load(RECORD) {
                Loaded::Found(Periods { periods: found }) => periods.extend(found),
                Loaded::Missing => {}
                // No time can be ruled out.
                Loaded::Unreadable => periods.push(Self { start: Time::default(), end: None }),
            }
        }
        Ok(periods)
    }
}

impl WriteLease {
    /// Call it before a sandbox can write the real `paths`, and drop it once that sandbox is dead.
    pub fn take<'a>(
        app_dirs: &AppDirs,
        paths: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Self, Refusal> {
        let all_paths = PrivateDir::create(&app_dirs.data)?.create_child(ALL_PATHS)?;
        let _lock = all_paths.lock()?;
        let mut held = Vec::new();
        for path in paths {
            let directory = all_paths.create_child(file_name_for_path(path))?;
            change_if_unused(&directory, Periods::begin)?;
            let lock = directory.lock_shared()?;
            held.push((directory, lock));
        }
        Ok(Self { all_paths, held })
    }

    /// Ends each period that a killed process has left open.
    pub fn release_abandoned(app_dirs: &AppDirs) -> Result<(), Refusal> {
        let Some(all_paths) = PrivateDir::open(&app_dirs.data.join(ALL_PATHS))? else {
            return Ok(());
        };
        let _lock = all_paths.lock()?;
        for name in all_paths.names()? {
            if let Some(directory) = all_paths.child(name)? {
                change_if_unused(&directory, Periods::end)?;
            }
        }
        Ok(())
    }

    fn release(&mut self) -> Result<(), Refusal> {
        let _lock = self.all_paths.lock()?;
        for (directory, lock) in self.held.drain(..) {
            drop(lock);
            change_if_unused(&directory, Periods::end)?;
        }
        Ok(())
    }
}

impl Drop for WriteLease {
    fn drop(&mut self) {
        // A period that stays open trusts less, and the next lease ends it.
        if let Err(refusal) = self.release() {
            tracing::debug!(cause = %refusal.cause(), "could not end a period of writing");
        }
    }
}

/// Forgets the periods of a path that has been deleted.
pub(crate) fn forget(data: &PrivateDir, path: &Path) -> Result<(), Refusal> {
    match data.child(ALL_PATHS)? {
        Some(all_paths) => all_paths.remove(file_name_for_path(path)),
        None => Ok(()),
    }
}

/// Changes a path's record, unless another lease keeps its period open.
fn change_if_unused(directory: &PrivateDir, change: fn(&mut Periods, Time)) -> Result<(), Refusal> {
    let Some(_lock) = directory.try_lock()? else { return Ok(()) };
    let mut record = match directory.load(RECORD) {
        Loaded::Found(record) => record,
        Loaded::Missing => Periods::default(),
        Loaded::Unreadable => return Ok(()),
    };
    change(&mut record, Time::now());
    directory.remove_temp_files()?;
    directory.save_without_sync(RECORD, &record)
}

impl Periods {
    fn begin(&mut self, now: Time) {
        // A session that was killed has left its period open.
        self.end(now);
        self.periods.push(WritePeriod { start: now, end: None });
        if self.periods.len() > MAX_PERIODS {
            let oldest = self.periods.remove(0);
            if let Some(next) = self.periods.first_mut() {
                next.start = oldest.start;
            }
        }
    }

    fn end(&mut self, now: Time) {
        if let Some(last) = self.periods.last_mut() {
            last.end = last.end.or(Some(now));
        }
    }
}

#[test]
fn old_periods_are_merged_and_never_dropped() {
    let mut record = Periods::default();
    for second in 1..=300 {
        record.begin(Time(second, 0));
    }
    assert_eq!(record.periods.len(), MAX_PERIODS);
    assert_eq!(record.periods[0], WritePeriod { start: Time(1, 0), end: Some(Time(202, 0)) });
}
