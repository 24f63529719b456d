//! Operations on an open directory. None of them follows a link.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

/// The flags that open a directory, and fail on a link to one.
pub(crate) const OPEN_DIRECTORY: OFlags =
    OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Mode 0600.
pub(crate) const OWNER_READ_WRITE: Mode = Mode::RUSR.union(Mode::WUSR);

/// Creates a file with mode 0600. It fails with `EEXIST` if anything has that name, even a link.
pub(crate) fn create_file(directory: BorrowedFd<'_>, name: &Path) -> Result<File, Errno> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    fs::openat(directory, name, flags, OWNER_READ_WRITE).map(File::from)
}

/// The names in `directory`, without `.` and `..`.
pub(crate) fn list(directory: BorrowedFd<'_>) -> io::Result<Vec<OsString>> {
    let mut names = Vec::new();
    for entry in fs::Dir::read_from(directory)? {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name != "." && name != ".." {
            names.push(name.to_owned());
        }
    }
    Ok(names)
}

/// Opens a subdirectory, first undoing any `chmod` with which a sandbox has locked its owner out.
pub(crate) fn force_open(parent: BorrowedFd<'_>, name: &OsStr) -> io::Result<OwnedFd> {
    platform::restore_access(parent, name.as_ref(), Mode::RWXU)?;
    Ok(fs::openat(parent, name, OPEN_DIRECTORY, Mode::empty())?)
}

/// Removes a file, or a directory and all in it. A missing one is no error.
///
/// A sandbox can build a tree of any depth, so this uses neither recursion nor a descriptor for
/// each level. Instead it moves the subdirectories of each directory up to the top of the tree,
/// and then removes the emptied directory.
pub(crate) fn remove_tree(parent: BorrowedFd<'_>, name: &OsStr) -> io::Result<()> {
    if try_remove(parent, name)? == Removal::Done {
        return Ok(());
    }

    let top = force_open(parent, name)?;
    let mut pending = list(top.as_fd())?;
    let mut last_number = 0;
    while let Some(next) = pending.pop() {
        if try_remove(top.as_fd(), &next)? == Removal::Done {
            continue;
        }
        let directory = force_open(top.as_fd(), &next)?;
        for child in list(directory.as_fd())? {
            if try_remove(directory.as_fd(), &child)? == Removal::NotEmpty {
                let new_name = move_up(directory.as_fd(), &child, top.as_fd(), &mut last_number)?;
                pending.push(new_name);
            }
        }
        fs::unlinkat(&top, &next, AtFlags::REMOVEDIR)?;
    }
    Ok(fs::unlinkat(parent, name, AtFlags::REMOVEDIR)?)
}

/// Moves the subdirectory `name` of `parent` into `top`, and returns its name there, which is the
/// first free number after `last_number`.
fn move_up(
    parent: BorrowedFd<'_>,
    name: &OsStr,
    top: BorrowedFd<'_>,
    last_number: &mut u64,
) -> io::Result<OsString> {
    // Moving a directory rewrites its `..`, which needs the right to write it.
    force_open(parent, name)?;
    loop {
        *last_number += 1;
        let new_name = last_number.to_string();
        match fs::renameat_with(parent, name, top, &new_name, RenameFlags::NOREPLACE) {
            Ok(()) => return Ok(new_name.into()),
            Err(Errno::EXIST) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
}

/// The outcome of [`try_remove`].
#[derive(PartialEq, Eq)]
enum Removal {
    Done,
    NotEmpty,
}

/// Removes a file or an empty directory.
fn try_remove(parent: BorrowedFd<'_>, name: &OsStr) -> io::Result<Removal> {
    let result = match fs::unlinkat(parent, name, AtFlags::empty()) {
        // For a directory, Linux reports `EISDIR` and macOS reports `EPERM`.
        Err(Errno::ISDIR | Errno::PERM) => fs::unlinkat(parent, name, AtFlags::REMOVEDIR),
        result => result,
    };
    match result {
        Ok(()) | Err(Errno::NOENT) => Ok(Removal::Done),
        Err(Errno::NOTEMPTY) => Ok(Removal::NotEmpty),
        Err(errno) => Err(errno.into()),
    }
}
