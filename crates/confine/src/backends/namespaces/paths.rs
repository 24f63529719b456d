//! Prepares paths before the fork, and opens them after it.

use std::ffi::{CStr, CString};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Result as SysResult;

use crate::Error;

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
    open(CWD, path, ResolveFlags::NO_SYMLINKS)
}

/// Like [`open_no_links`], but takes the directory `root` as the root.
pub(super) fn open_no_links_in(root: BorrowedFd<'_>, path: &CStr) -> SysResult<OwnedFd> {
    open(root, path, ResolveFlags::NO_SYMLINKS | ResolveFlags::IN_ROOT)
}

fn open(start: BorrowedFd<'_>, path: &CStr, resolve: ResolveFlags) -> SysResult<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat2(start, path, flags, Mode::empty(), resolve)
}
