//! Directories that a sandbox writes. Trusted code never follows a link in one.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self, AtFlags, Mode, OFlags};
use rustix::io::Errno;

use crate::private::{DIRECTORY, names, replace};
use crate::{ReadError, ReadOnce};

/// An open directory whose contents may be anything, and may change at any moment.
#[derive(Debug)]
pub struct HostileDir {
    fd: OwnedFd,
    path: PathBuf,
}

impl HostileDir {
    pub(crate) fn create(parent: BorrowedFd<'_>, name: &Path, path: PathBuf) -> io::Result<Self> {
        Ok(Self { fd: enter(parent, name.as_os_str())?, path })
    }

    /// Opens a directory, such as a project's, by its real path.
    pub fn open(path: &Path) -> io::Result<Self> {
        let fd = platform::open_without_links(fs::CWD, path, DIRECTORY)?;
        Ok(Self { fd, path: path.to_owned() })
    }

    /// Where the directory is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Reads a regular file beneath the directory. A missing file is `None`.
    pub fn read(&self, path: &Path, limit: usize) -> Result<Option<ReadOnce>, ReadError> {
        if !path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(io::Error::from(Errno::XDEV).into());
        }
        ReadOnce::open_at(self.fd.as_fd(), path, crate::Links::Refuse, limit)
    }

    /// Creates an empty file directly in the directory, if nothing has that name and it can.
    pub fn create_empty(&self, name: &OsStr) {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let _ = fs::openat(&self.fd, name, flags, Mode::RUSR | Mode::WUSR);
    }

    /// Replaces a file beneath the directory, creating its parents. A link in the file's place is
    /// replaced, and one in a parent's place is an error.
    pub fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut names = path.components().map(|part| match part {
            Component::Normal(name) => Ok(name),
            _ => Err(io::Error::from(io::ErrorKind::InvalidInput)),
        });
        let name = names.next_back().ok_or(io::ErrorKind::InvalidInput)??;
        let parent =
            names.try_fold(self.fd.try_clone()?, |parent, name| enter(parent.as_fd(), name?))?;
        replace(parent.as_fd(), name, bytes)
    }

    /// Removes a file or a tree beneath the directory. A link in a parent's place is an error, and
    /// a missing file is not.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        if !path.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let mut names = path.iter();
        let name = names.next_back().ok_or(io::ErrorKind::InvalidInput)?;
        let mut parent = self.fd.try_clone()?;
        for above in names {
            parent = reopen(parent.as_fd(), above)?;
        }
        remove_tree(parent.as_fd(), name)
    }
}

fn enter(parent: BorrowedFd<'_>, name: &OsStr) -> io::Result<OwnedFd> {
    match fs::mkdirat(parent, name, Mode::RWXU) {
        Ok(()) | Err(Errno::EXIST) => reopen(parent, name),
        Err(errno) => Err(errno.into()),
    }
}

/// Opens a directory, and undoes a `chmod` that shut its owner out.
fn reopen(parent: BorrowedFd<'_>, name: &OsStr) -> io::Result<OwnedFd> {
    platform::regain(parent, name.as_ref(), Mode::RWXU)?;
    Ok(fs::openat(parent, name, DIRECTORY, Mode::empty())?)
}

/// Removes a tree of any depth, with neither recursion nor a descriptor for each level: the
/// subdirectories of each directory are moved up to the top before it is removed.
pub(crate) fn remove_tree(parent: BorrowedFd<'_>, name: &OsStr) -> io::Result<()> {
    if !remove_unless_full(parent, name)? {
        return Ok(());
    }
    let top = reopen(parent, name)?;
    let (mut pending, mut moved) = (names(top.as_fd())?, 0u64);
    while let Some(next) = pending.pop() {
        if !remove_unless_full(top.as_fd(), &next)? {
            continue;
        }
        let directory = reopen(top.as_fd(), &next)?;
        for child in names(directory.as_fd())? {
            if remove_unless_full(directory.as_fd(), &child)? {
                // Moving a directory rewrites its `..`, which needs the right to write it.
                reopen(directory.as_fd(), &child)?;
                pending.push(loop {
                    moved += 1;
                    match fs::renameat_with(
                        &directory,
                        &child,
                        &top,
                        moved.to_string(),
                        fs::RenameFlags::NOREPLACE,
                    ) {
                        Err(Errno::EXIST) => {}
                        result => break result.map(|()| moved.to_string().into())?,
                    }
                });
            }
        }
        fs::unlinkat(&top, &next, AtFlags::REMOVEDIR)?;
    }
    Ok(fs::unlinkat(parent, name, AtFlags::REMOVEDIR)?)
}

/// Returns true if `name` is still there, because it is a directory with something in it.
fn remove_unless_full(parent: BorrowedFd<'_>, name: &OsStr) -> io::Result<bool> {
    let removed = match fs::unlinkat(parent, name, AtFlags::empty()) {
        // The second is how macOS says it.
        Err(Errno::ISDIR | Errno::PERM) => fs::unlinkat(parent, name, AtFlags::REMOVEDIR),
        removed => removed,
    };
    match removed {
        Ok(()) | Err(Errno::NOENT) => Ok(false),
        Err(Errno::NOTEMPTY) => Ok(true),
        Err(errno) => Err(errno.into()),
    }
}
