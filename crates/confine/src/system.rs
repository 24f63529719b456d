//! What counts as "the system", and which parts of it are secret.

use std::ffi::OsStr;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use rustix::fs::{Access, AtFlags, CWD, Dir, FileType, Mode, OFlags};

use crate::Error;
use crate::resolve::{Resolved, resolve};

/// Read-only in every sandbox that asks for the system. `/opt`, `/var` and `/run` are not here:
/// they hold applications' data and sockets.
#[cfg(target_os = "linux")]
const READABLE: &[&str] = &[
    // Programs, libraries and settings.
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    // Package stores, without their daemons' sockets.
    "/nix/store",
    "/nix/var/nix/profiles",
    "/gnu/store",
    "/run/current-system",
    // Where some distributions keep what /etc links to, and the font cache.
    "/var/lib/ca-certificates",
    "/var/cache/fontconfig",
    // Runtimes size their heaps and thread pools from these.
    "/sys/devices/system/cpu",
    "/sys/devices/system/node",
    "/sys/fs/cgroup",
    "/sys/kernel/mm/transparent_hugepage",
];

/// The same for macOS. Only parts of `/Library` and `/System` are here: the latter has the user's
/// data under `Volumes`.
#[cfg(target_os = "macos")]
const READABLE: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/etc",
    "/nix/store",
    "/System/Library",
    "/System/Cryptexes",
    "/System/Volumes/Preboot/Cryptexes",
    "/Library/Apple",
    "/Library/Developer",
    "/Library/Frameworks",
    "/Library/Java",
    "/Applications/Xcode.app",
    "/var/db/timezone",
    "/var/db/xcode_select_link",
    "/var/select",
];

/// Where the system keeps its settings, and its keys among them.
const SETTINGS_DIRECTORIES: &[&str] = &["/etc", "/usr/etc", "/usr/local/etc"];

/// Deeper than any real `/etc`; a directory at this depth is hidden whole.
const MAX_DEPTH: usize = 32;

/// How long a [`Survey`] can stand in for a new one.
const FRESH_FOR: Duration = Duration::from_millis(100);

/// What the system's own directories looked like. It depends on no policy, so a caller that is still
/// waiting for one can take it first.
#[derive(Debug, Clone)]
pub struct Survey {
    pub(crate) readable: Vec<Resolved>,
    pub(crate) secrets: Vec<Resolved>,
    taken_at: Instant,
}

impl Survey {
    /// Scans the system now, which includes a walk of `/etc`.
    pub fn take() -> Result<Self, Error> {
        let _span = tracing::debug_span!("scan the system").entered();
        let taken_at = Instant::now();

        let mut readable = Vec::new();
        for path in READABLE {
            match resolve(Path::new(path)) {
                Ok(resolved) => readable.push(resolved),
                Err(error) => tracing::debug!(path, %error, "could not resolve a system path"),
            }
        }

        let mut secrets = Vec::new();
        for path in find_secrets().map_err(Error::step("list /etc"))? {
            secrets.push(resolve(&path).map_err(Error::unusable_path(&path))?);
        }
        Ok(Self { readable, secrets, taken_at })
    }

    pub(crate) fn is_fresh(&self) -> bool {
        self.taken_at.elapsed() < FRESH_FOR
    }
}

/// The paths in the settings directories that must be hidden from a sandbox of this user: those that
/// other users cannot read, but this user can.
///
/// Root owns the host's keys and needs no capability to read them. Another user may read some
/// through a group.
fn find_secrets() -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for directory in SETTINGS_DIRECTORIES.iter().map(Path::new) {
        if has_access(directory, Access::READ_OK) {
            collect_private(open_directory(CWD, directory)?, directory, 0, &mut found)?;
        }
    }
    if !rustix::process::geteuid().is_root() {
        found.retain(|path| is_open_to_this_user(path));
    }
    Ok(found)
}

/// Whether this user can read `path`, or can search it where other users cannot.
fn is_open_to_this_user(path: &Path) -> bool {
    if has_access(path, Access::READ_OK) {
        return true;
    }
    has_access(path, Access::EXEC_OK)
        && rustix::fs::stat(path)
            .is_ok_and(|stat| !Mode::from_raw_mode(stat.st_mode).contains(Mode::XOTH))
}

fn has_access(path: &Path, access: Access) -> bool {
    rustix::fs::access(path, access).is_ok()
}

fn open_directory(parent: BorrowedFd<'_>, name: impl rustix::path::Arg) -> io::Result<Dir> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let directory = rustix::fs::openat(parent, name, flags, Mode::empty())?;
    Ok(Dir::new(directory)?)
}

/// Adds to `found` what other users cannot read beneath `path`, whose entries `listing` gives.
fn collect_private(
    mut listing: Dir,
    path: &Path,
    depth: usize,
    found: &mut Vec<PathBuf>,
) -> io::Result<()> {
    while let Some(entry) = listing.read() {
        let entry = entry?;
        let directory = listing.fd()?;
        let name = entry.file_name();
        if entry.file_type() == FileType::Symlink || name == c"." || name == c".." {
            continue;
        }
        // The entry has vanished, or the sandbox will not be able to reach it either.
        let Ok(stat) = rustix::fs::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW) else {
            continue;
        };

        let mode = Mode::from_raw_mode(stat.st_mode);
        // Most entries are public files, whose paths are never built.
        let entry_path = || path.join(OsStr::from_bytes(name.to_bytes()));
        let is_private = if FileType::from_raw_mode(stat.st_mode) != FileType::Directory {
            !mode.contains(Mode::ROTH) && stat.st_size > 0
        } else if !mode.contains(Mode::XOTH) || depth == MAX_DEPTH {
            true
        } else {
            // A directory that cannot be walked to its end is hidden whole.
            let walked = open_directory(directory, name)
                .and_then(|inner| collect_private(inner, &entry_path(), depth + 1, found));
            walked.is_err()
        };
        if is_private {
            found.push(entry_path());
        }
    }
    Ok(())
}

/// The Unix sockets that are bound to an absolute path in the caller's network namespace.
pub(crate) fn bound_sockets() -> io::Result<Vec<PathBuf>> {
    let table = fs::read("/proc/self/net/unix")?;
    let mut paths: Vec<PathBuf> =
        table.split(|&byte| byte == b'\n').filter_map(absolute_socket_path).collect();
    paths.sort();
    paths.dedup();
    Ok(paths)
}

/// The path on one line of `/proc/net/unix`, if it has an absolute one.
fn absolute_socket_path(line: &[u8]) -> Option<PathBuf> {
    // Seven columns without a slash come first, then the path, which may hold spaces. An abstract
    // name starts with `@`.
    let start = line.iter().position(|&byte| matches!(byte, b'/' | b'@'))?;
    let (columns, path) = line.split_at_checked(start)?;
    if columns.ends_with(b" ") && path.starts_with(b"/") {
        Some(OsStr::from_bytes(path).into())
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn finds_what_others_may_not_read_at_any_depth() {
        let etc = tempfile::tempdir().unwrap();
        let set_mode = |name: &str, mode| {
            fs::set_permissions(etc.path().join(name), fs::Permissions::from_mode(mode)).unwrap();
        };
        for (name, mode) in [("open", 0o755), ("open/deep", 0o755), ("closed", 0o750)] {
            fs::create_dir(etc.path().join(name)).unwrap();
            set_mode(name, mode);
        }
        for (name, mode) in [("open/deep/key", 0o640), ("open/key.pub", 0o644)] {
            fs::write(etc.path().join(name), "x").unwrap();
            set_mode(name, mode);
        }

        let mut found = Vec::new();
        let listing = open_directory(CWD, etc.path()).unwrap();
        collect_private(listing, etc.path(), 0, &mut found).unwrap();
        found.sort();
        assert_eq!(found, [etc.path().join("closed"), etc.path().join("open/deep/key")]);
    }
}
