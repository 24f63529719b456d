//! Directories that only the user can enter.

use std::ffi::{OsStr, OsString};
use std::fs::{DirBuilder, File};
use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use records::{Code, Refusal};
use rustix::fs::{self, CWD, FlockOperation, Mode, OFlags};
use rustix::io::Errno;

use crate::directory::{self, OPEN_DIRECTORY, OWNER_READ_WRITE};
use crate::temp_file::{Durability, PRIVATE_PREFIX, replace_file};
use crate::{HostileDir, Links, ReadError, ReadOnce};

/// An open directory that is the user's own, has mode 0700, and is not a link.
///
/// Its methods go through the open descriptor, so renaming a parent redirects nothing.
#[derive(Debug)]
pub struct PrivateDir {
    pub(crate) fd: OwnedFd,
    path: PathBuf,
}

/// A lock on a directory, held until this is dropped or the process dies.
#[derive(Debug)]
pub struct Lock(OwnedFd);

impl Drop for Lock {
    fn drop(&mut self) {
        // A child that is between fork and exec shares the descriptor, so closing is not enough.
        if let Err(error) = fs::flock(&self.0, FlockOperation::Unlock) {
            tracing::debug!(%error, "could not unlock a directory");
        }
    }
}

impl PrivateDir {
    /// Opens the directory, creating it and its parents if need be.
    pub fn create(path: &Path) -> Result<Self, Refusal> {
        if let Some(directory) = Self::open(path)? {
            return Ok(directory);
        }
        let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
        created.map_err(Refusal::io(format!("create {path:?}")))?;
        Self::open(path)?.ok_or(Errno::NOENT).map_err(Refusal::io(format!("open {path:?}")))
    }

    /// Opens the directory, if it exists.
    pub fn open(path: &Path) -> Result<Option<Self>, Refusal> {
        Self::open_at(CWD, path, path.to_owned())
    }

    /// Opens a directory inside this one, creating it if need be.
    pub fn create_child(&self, name: impl AsRef<Path>) -> Result<Self, Refusal> {
        let name = name.as_ref();
        let path = self.path.join(name);
        if let Some(existing) = self.child(name)? {
            return Ok(existing);
        }
        match fs::mkdirat(&self.fd, name, Mode::RWXU) {
            Ok(()) | Err(Errno::EXIST) => {}
            Err(errno) => return Err(Refusal::io(format!("create {path:?}"))(errno)),
        }
        self.child(name)?.ok_or(Errno::NOENT).map_err(Refusal::io(format!("open {path:?}")))
    }

    /// Opens a directory inside this one, if it exists.
    pub fn child(&self, name: impl AsRef<Path>) -> Result<Option<Self>, Refusal> {
        Self::open_at(self.fd.as_fd(), name.as_ref(), self.path.join(&name))
    }

    /// Opens a directory inside this one that a sandbox writes, creating it if need be.
    pub fn hostile_child(&self, name: impl AsRef<Path>) -> Result<HostileDir, Refusal> {
        let path = self.path.join(&name);
        HostileDir::create(self.fd.as_fd(), name.as_ref(), path.clone())
            .map_err(Refusal::io(format!("open {path:?}")))
    }

    /// Opens the directory `name` in `parent`, and checks that it is private. `path` is its full
    /// path, for messages.
    fn open_at(
        parent: BorrowedFd<'_>,
        name: &Path,
        path: PathBuf,
    ) -> Result<Option<Self>, Refusal> {
        let failed = |errno| Refusal::io(format!("open {path:?}"))(errno);
        let fd = match fs::openat(parent, name, OPEN_DIRECTORY, Mode::empty()) {
            Ok(fd) => fd,
            Err(Errno::NOENT) => return Ok(None),
            Err(Errno::NOTDIR | Errno::LOOP) => {
                return Err(refuse_unsafe(&path, "is a link, or not a directory"));
            }
            Err(Errno::ACCESS) => return Err(refuse_unsafe(&path, "is closed to you")),
            Err(errno) => return Err(failed(errno)),
        };

        let stat = fs::fstat(&fd).map_err(failed)?;
        let mode = Mode::from_raw_mode(stat.st_mode);
        if stat.st_uid != rustix::process::geteuid().as_raw() {
            return Err(refuse_unsafe(&path, "belongs to another user"));
        }
        if mode.intersects(Mode::WGRP | Mode::WOTH) {
            return Err(refuse_unsafe(&path, "can be written by other users"));
        }
        // Others could look but not write, so nothing in it is forged, and closing it is enough.
        if mode.intersects(Mode::RWXG | Mode::RWXO) {
            fs::fchmod(&fd, mode & Mode::RWXU).map_err(failed)?;
        }
        Ok(Some(Self { fd, path }))
    }

    /// Where the directory was when it was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The names in the directory.
    pub fn names(&self) -> Result<Vec<OsString>, Refusal> {
        directory::list(self.fd.as_fd()).map_err(Refusal::io(format!("list {:?}", self.path)))
    }

    /// Reads a file of at most `limit` bytes. A missing file is `None`.
    pub fn read(&self, name: &str, limit: usize) -> Result<Option<ReadOnce>, ReadError> {
        ReadOnce::open_at(self.fd.as_fd(), Path::new(name), Links::Refuse, limit)
    }

    /// Replaces a file. After a crash or a power cut it has all of the old bytes or all of the new.
    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<(), Refusal> {
        self.replace(name, bytes, Durability::Synced)
    }

    /// Replaces a file in one step.
    pub(crate) fn replace(
        &self,
        name: &str,
        bytes: &[u8],
        durability: Durability,
    ) -> Result<(), Refusal> {
        replace_file(self.fd.as_fd(), name.as_ref(), bytes, durability)
            .map_err(Refusal::io(format!("write {:?}", self.path.join(name))))
    }

    /// Creates a file that need not survive a crash, and that nobody reads until this returns.
    pub fn write_new(&self, name: impl AsRef<Path>, bytes: &[u8]) -> Result<(), Refusal> {
        let name = name.as_ref();
        let written = match directory::create_file(self.fd.as_fd(), name) {
            Ok(mut file) => file.write_all(bytes),
            Err(errno) => Err(errno.into()),
        };
        written.map_err(Refusal::io(format!("write {:?}", self.path.join(name))))
    }

    /// Opens a file for appending, creating it if need be.
    pub fn append(&self, name: &str) -> Result<File, Refusal> {
        let flags =
            OFlags::WRONLY | OFlags::CREATE | OFlags::APPEND | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        fs::openat(&self.fd, name, flags, OWNER_READ_WRITE)
            .map(File::from)
            .map_err(Refusal::io(format!("open {:?}", self.path.join(name))))
    }

    /// Renames a file, replacing any other of that name.
    pub fn rename(&self, from: &str, to: &str) -> Result<(), Refusal> {
        fs::renameat(&self.fd, from, &self.fd, to)
            .map_err(Refusal::io(format!("rename {:?}", self.path.join(from))))
    }

    /// Removes a file, or a directory and all in it, following no link. A missing one is no error.
    pub fn remove(&self, name: impl AsRef<OsStr>) -> Result<(), Refusal> {
        directory::remove_tree(self.fd.as_fd(), name.as_ref())
            .map_err(Refusal::io(format!("remove {:?}", self.path.join(name.as_ref()))))
    }

    /// Removes the temporary files that killed writers have left. Call it only under a lock that
    /// all writers take, or it may remove a file that is still being written.
    pub fn remove_temp_files(&self) -> Result<(), Refusal> {
        for name in self.names()? {
            if name.as_bytes().starts_with(PRIVATE_PREFIX.as_bytes()) {
                self.remove(name)?;
            }
        }
        Ok(())
    }

    /// Makes removals survive a power cut, as writes already do.
    pub fn sync(&self) -> Result<(), Refusal> {
        fs::fsync(&self.fd).map_err(Refusal::io(format!("sync {:?}", self.path)))
    }

    /// Waits for an exclusive lock on the directory.
    pub fn lock(&self) -> Result<Lock, Refusal> {
        self.flock(FlockOperation::LockExclusive)
            .map_err(Refusal::io(format!("lock {:?}", self.path)))
    }

    /// Waits for a shared lock on the directory.
    pub fn lock_shared(&self) -> Result<Lock, Refusal> {
        self.flock(FlockOperation::LockShared).map_err(Refusal::io(format!("lock {:?}", self.path)))
    }

    /// Takes an exclusive lock on the directory, unless someone holds a lock on it.
    pub fn try_lock(&self) -> Result<Option<Lock>, Refusal> {
        match self.flock(FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::WOULDBLOCK) => Ok(None),
            result => result.map(Some).map_err(Refusal::io(format!("lock {:?}", self.path))),
        }
    }

    /// Whether someone holds an exclusive lock on the directory. The test takes only a shared lock,
    /// so two callers do not mistake each other for the holder.
    pub fn is_locked(&self) -> bool {
        matches!(self.flock(FlockOperation::NonBlockingLockShared), Err(Errno::WOULDBLOCK))
    }

    fn flock(&self, operation: FlockOperation) -> Result<Lock, Errno> {
        // A lock belongs to an open file, so each gets its own. Threads then exclude each other as
        // processes do.
        let fd = fs::openat(&self.fd, ".", OPEN_DIRECTORY, Mode::empty())?;
        rustix::io::retry_on_intr(|| fs::flock(&fd, operation))?;
        Ok(Lock(fd))
    }
}

fn refuse_unsafe(path: &Path, problem: &str) -> Refusal {
    tracing::debug!(?path, problem, "refused a directory that should be private");
    let remedy =
        "Check what is in it. Then remove it, or make it a directory of yours with mode 700.";
    Refusal::new(Code::AnchorUnsafe, format!("{path:?} {problem}"), remedy)
}
