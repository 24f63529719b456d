//! Reads the fields of `stat(2)`, whose widths differ from one platform to another.

#![allow(
    clippy::unnecessary_cast,
    clippy::useless_conversion,
    reason = "each conversion is needed on some platform"
)]

use rustix::fs::{FileType, Mode, Stat, Timespec, Timestamps};

/// The permission bits of a mode, with setuid, setgid and the sticky bit.
const PERMISSION_BITS: u32 = 0o7777;

/// A file's type and permissions, as wide as they are on Linux.
pub fn mode_of(stat: &Stat) -> u32 {
    stat.st_mode.into()
}

/// The permissions in `mode`, without the file's type.
pub fn permissions(mode: u32) -> Mode {
    Mode::from_raw_mode((mode & PERMISSION_BITS) as _)
}

/// A file's device and inode.
pub fn identity(stat: &Stat) -> (u64, u64) {
    (stat.st_dev as u64, stat.st_ino)
}

/// When a file's inode last changed, in seconds and nanoseconds. No process can set it.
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
pub fn link_count(stat: &Stat) -> u64 {
    stat.st_nlink.into()
}

/// The mode that gives `rights` to this user, if a file or directory of theirs lacks them.
pub(crate) fn mode_with_rights(stat: &Stat, rights: Mode) -> Option<Mode> {
    let file_type = FileType::from_raw_mode(stat.st_mode);
    let is_plain = matches!(file_type, FileType::Directory | FileType::RegularFile);
    let is_ours = stat.st_uid == rustix::process::geteuid().as_raw();
    let mode = Mode::from_raw_mode(stat.st_mode);
    if is_plain && is_ours && !mode.contains(rights) { Some(mode | rights) } else { None }
}
