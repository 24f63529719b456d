//! Prepares paths before the fork, and opens them after it.

use std::ffi::{CStr, CString};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result as SysResult};

use crate::Error;

const OPEN_FLAGS: OFlags = OFlags::PATH.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);
/// How many times to try a step that the host can spoil by renaming something at the same moment.
pub(super) const ATTEMPTS: usize = 16;

/// Converts a path beforehand, so that init need not allocate to use it.
pub(super) fn c_path(path: impl AsRef<Path>) -> Result<CString, Error> {
    let path = path.as_ref();
    CString::new(path.as_os_str().as_bytes())
        .map_err(|_| Error::conflict(path, "it holds a NUL byte"))
}

/// Opens `path` with `O_PATH`, from this process's root, and follows no link.
///
/// A planned path has no link in it, so one that is there now was put there since. A link as the
/// last name is opened itself, and one anywhere else is an error.
pub(super) fn open_no_links(path: &CStr) -> SysResult<OwnedFd> {
    rustix::fs::openat2(CWD, path, OPEN_FLAGS, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// Like [`open_no_links`], but takes the directory `root` as the root.
pub(super) fn open_no_links_in(root: BorrowedFd<'_>, path: &CStr) -> SysResult<OwnedFd> {
    open_in_root(root, path, OPEN_FLAGS, ResolveFlags::NO_SYMLINKS)
}

/// Opens `path` with the directory `root` as the root.
///
/// The kernel gives such a lookup up if it cannot be sure that it stayed inside. That is `EAGAIN`
/// if the path has `..` and anything on the host is renamed meanwhile. It is `EXDEV` if the path
/// leads into a mount that is removed meanwhile, because the host has replaced the file under it.
/// Both are tried again, and give `EAGAIN` if every attempt fails.
pub(super) fn open_in_root<P: rustix::path::Arg + Copy>(
    root: BorrowedFd<'_>,
    path: P,
    flags: OFlags,
    resolve: ResolveFlags,
) -> SysResult<OwnedFd> {
    let resolve = resolve | ResolveFlags::IN_ROOT;
    for _ in 0..ATTEMPTS {
        match rustix::fs::openat2(root, path, flags, Mode::empty(), resolve) {
            Err(Errno::AGAIN | Errno::XDEV) => {}
            result => return result,
        }
    }
    Err(Errno::AGAIN)
}
