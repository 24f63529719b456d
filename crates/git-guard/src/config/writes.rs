//! Tells from the events in a git directory whether the host alone wrote its config. It does no
//! I/O.
//!
//! The agent cannot open the config, or rename a file onto it, while its mount is on. But it can
//! touch the lock file that the host's git is about to rename. And that rename takes the mount off
//! for a moment. So a write is the host's only if nothing else opened the new file, and the mount
//! was on when it was renamed.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::time::{Duration, Instant};

use platform::EventKind;

/// The most new files that are followed. A git directory never has this many at once.
const MAX_TEMP_FILES: usize = 256;
/// How long after a lock file's removal a new one is suspect. The agent may have replaced the lock
/// under a git that is about to rename it.
const TAMPERING_WINDOW: Duration = Duration::from_secs(1);

/// A state machine over the file events of one config's directory.
#[derive(Debug)]
pub(super) struct Writes {
    name: OsString,
    lock_name: OsString,
    /// The new files in the directory that only one program has touched.
    temp_files: HashMap<OsString, TempFileWrite>,
    /// The first half of a rename of one of them, with the cookie that pairs it with the second.
    moving: Option<(u32, TempFileWrite)>,
    lock_removed_at: Option<Instant>,
    /// Whether the mount has ever been off. The agent may have the file open since then.
    was_exposed: bool,
    batch: Batch,
}

/// What has happened so far to a new file that may be renamed onto the config.
#[derive(Debug, Clone, Copy, Default)]
struct TempFileWrite {
    is_lock: bool,
    is_opened: bool,
    is_closed: bool,
    /// Git reads the config once it has the lock.
    has_read_config: bool,
}

/// The writes since the config was last read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Batch {
    /// How many times a file was renamed onto the config. Each took the mount off, if it was on.
    pub(super) renames: u64,
    /// Whether one was an editor's, which may change any number of keys. Git changes one.
    pub(super) has_edit: bool,
    pub(super) taint: Taint,
}

/// Which writes the agent may have had a part in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Taint {
    #[default]
    None,
    /// Those of this batch.
    TheseWrites,
    /// Earlier ones too, because it may have had the file open for some time.
    AllWrites,
}

impl Batch {
    pub(super) fn is_empty(self) -> bool {
        self == Self::default()
    }
}

impl Writes {
    pub(super) fn new(name: &OsStr) -> Self {
        let mut lock_name = name.to_owned();
        lock_name.push(".lock");
        Self {
            name: name.to_owned(),
            lock_name,
            temp_files: HashMap::new(),
            moving: None,
            lock_removed_at: None,
            was_exposed: false,
            batch: Batch::default(),
        }
    }

    pub(super) fn batch(&self) -> Batch {
        self.batch
    }

    pub(super) fn start_next_batch(&mut self) {
        self.batch = Batch::default();
    }

    /// Takes note of one event about the entry called `name`.
    pub(super) fn observe(&mut self, name: &OsStr, kind: EventKind, now: Instant) {
        if kind == EventKind::Lost {
            self.temp_files.clear();
            self.was_exposed = true;
            self.taint(Taint::TheseWrites);
        } else if name == self.name {
            self.observe_config(kind);
        } else {
            self.observe_other(name, kind, now);
        }
    }

    fn observe_config(&mut self, kind: EventKind) {
        match kind {
            EventKind::Opened => {
                for temp_file in self.temp_files.values_mut() {
                    temp_file.has_read_config = true;
                }
            }
            EventKind::Modified | EventKind::ClosedAfterWriting if self.was_exposed => {
                self.taint(Taint::AllWrites);
            }
            EventKind::Modified | EventKind::ClosedAfterWriting => self.batch.has_edit = true,
            EventKind::MovedTo(cookie) => {
                match self.moving.take() {
                    Some((first_half, temp_file))
                        if first_half == cookie && temp_file.is_whole() =>
                    {
                        self.batch.has_edit |= !temp_file.is_lock;
                        self.lock_removed_at = None;
                    }
                    _ => self.taint(Taint::TheseWrites),
                }
                self.batch.renames += 1;
                self.was_exposed = true;
            }
            EventKind::Created | EventKind::Deleted | EventKind::MovedFrom(_) => {
                self.was_exposed = true;
                self.taint(Taint::TheseWrites);
            }
            EventKind::AttributesChanged | EventKind::ClosedAfterReading | EventKind::Lost => {}
        }
    }

    fn observe_other(&mut self, name: &OsStr, kind: EventKind, now: Instant) {
        let is_lock = name == self.lock_name;
        let temp_file = self.temp_files.remove(name);
        let temp_file = match (kind, temp_file) {
            (EventKind::Created, _) => {
                let since_removal = self.lock_removed_at.map(|time| now.duration_since(time));
                let may_be_swapped =
                    is_lock && since_removal.is_some_and(|elapsed| elapsed < TAMPERING_WINDOW);
                if may_be_swapped {
                    None
                } else {
                    Some(TempFileWrite { is_lock, ..TempFileWrite::default() })
                }
            }
            (EventKind::Opened, Some(temp_file)) if !temp_file.is_opened => {
                Some(TempFileWrite { is_opened: true, ..temp_file })
            }
            (EventKind::Modified, Some(temp_file)) if !temp_file.is_closed => Some(temp_file),
            (EventKind::ClosedAfterWriting, Some(temp_file)) if !temp_file.is_closed => {
                Some(TempFileWrite { is_closed: true, ..temp_file })
            }
            (EventKind::AttributesChanged, temp_file) => temp_file,
            (EventKind::MovedFrom(cookie), temp_file) => {
                self.moving = temp_file.map(|temp_file| (cookie, temp_file));
                None
            }
            _ => None,
        };
        if is_lock && matches!(kind, EventKind::Deleted | EventKind::MovedFrom(_)) {
            self.lock_removed_at = Some(now);
        }
        if let Some(temp_file) = temp_file
            && (is_lock || self.temp_files.len() < MAX_TEMP_FILES)
        {
            self.temp_files.insert(name.to_owned(), temp_file);
        }
    }

    fn taint(&mut self, taint: Taint) {
        self.batch.taint = self.batch.taint.max(taint);
    }
}

impl TempFileWrite {
    /// Whether it was written just as git, or an editor, writes a file.
    fn is_whole(self) -> bool {
        self.is_opened && self.is_closed && (self.has_read_config || !self.is_lock)
    }
}

#[cfg(test)]
mod tests {
    use EventKind::*;

    use super::*;

    const GIT_CONFIG: [(&str, EventKind); 9] = [
        ("config.lock", Created),
        ("config.lock", Opened),
        ("config", Opened),
        ("config.lock", AttributesChanged),
        ("config", ClosedAfterReading),
        ("config.lock", Modified),
        ("config.lock", ClosedAfterWriting),
        ("config.lock", MovedFrom(1)),
        ("config", MovedTo(1)),
    ];

    fn doubt_after(events: &[(&str, EventKind)]) -> Taint {
        let mut writes = Writes::new("config".as_ref());
        for (name, kind) in events {
            writes.observe(name.as_ref(), *kind, Instant::now());
        }
        writes.batch().taint
    }

    #[test]
    fn whatever_else_touches_the_lock_at_any_point_makes_the_write_unknown() {
        assert_eq!(doubt_after(&GIT_CONFIG.repeat(2)), Taint::None);
        let lock = "config.lock";
        let rewrite = [(lock, Opened), (lock, Modified), (lock, ClosedAfterWriting)];
        let meddlings = [
            rewrite.to_vec(),
            vec![(lock, Opened)],
            vec![("other", MovedFrom(2)), (lock, MovedTo(2))],
            [&[(lock, Deleted), (lock, Created), ("config", Opened)], &rewrite[..]].concat(),
        ];
        for meddling in meddlings {
            for position in 2..8 {
                let (before, after) = GIT_CONFIG.split_at(position);
                let events = [before, &meddling, after].concat();
                assert_eq!(doubt_after(&events), Taint::TheseWrites, "{events:?}");
            }
        }
    }

    #[test]
    fn a_write_in_place_is_the_hosts_only_until_the_mount_has_been_off() {
        let in_place = [("config", Opened), ("config", Modified), ("config", ClosedAfterWriting)];
        assert_eq!(doubt_after(&in_place), Taint::None);
        assert_eq!(doubt_after(&[&GIT_CONFIG[..], &in_place].concat()), Taint::AllWrites);
    }
}
