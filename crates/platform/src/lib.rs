//! The few things that Linux and macOS do differently, behind one set of names, and process limits.
//! It is no API for other programs. The macOS side is built, and has not run.

#![doc(hidden)]
#![allow(missing_docs)]

mod file_events;
mod limits;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
mod path_watcher;

pub use file_events::{EventKind, FileEvent, FileEvents, Interest, WatchId};
pub use limits::{forbid_core_dumps, raise_descriptor_limit};
#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(target_os = "macos")]
pub use macos::*;
use nix::sys::signal::Signal;
pub use path_watcher::PathWatcher;
use rustix::fs::{FileType, Mode, Stat, Timespec, Timestamps};

/// A signal that has been taken.
#[derive(Debug, Clone, Copy)]
pub struct Received {
    pub signal: Signal,
    /// Whether the terminal sent it, rather than a process.
    pub by_terminal: bool,
}

/// A file's type and permissions, as wide as they are on Linux.
#[allow(clippy::useless_conversion)]
pub fn mode_of(stat: &Stat) -> u32 {
    stat.st_mode.into()
}

#[allow(clippy::unnecessary_cast)]
pub fn permissions(mode: u32) -> Mode {
    Mode::from_raw_mode((mode & 0o7777) as _)
}

/// A file's device and inode.
#[allow(clippy::unnecessary_cast)]
pub fn identity(stat: &Stat) -> (u64, u64) {
    (stat.st_dev as u64, stat.st_ino)
}

/// When a file's inode last changed, in seconds and nanoseconds. No process can set it.
#[allow(clippy::unnecessary_cast)]
pub fn changed_at(stat: &Stat) -> (i64, i64) {
    (stat.st_ctime as i64, stat.st_ctime_nsec as i64)
}

/// A file's times of access and modification.
pub fn times_of(stat: &Stat) -> Timestamps {
    Timestamps {
        last_access: Timespec { tv_sec: stat.st_atime, tv_nsec: stat.st_atime_nsec as _ },
        last_modification: Timespec { tv_sec: stat.st_mtime, tv_nsec: stat.st_mtime_nsec as _ },
    }
}

/// How many names a file has.
#[allow(clippy::useless_conversion)]
pub fn link_count(stat: &Stat) -> u64 {
    stat.st_nlink.into()
}

/// The mode that gives `rights` to this user, if a file of theirs lacks them.
fn with_rights(stat: &Stat, rights: Mode) -> Option<Mode> {
    let is_plain = matches!(
        FileType::from_raw_mode(stat.st_mode),
        FileType::Directory | FileType::RegularFile
    );
    let (mode, is_ours) =
        (Mode::from_raw_mode(stat.st_mode), stat.st_uid == rustix::process::geteuid().as_raw());
    (is_plain && is_ours && !mode.contains(rights)).then_some(mode | rights)
}
