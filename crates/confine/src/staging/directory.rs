//! Creates and removes staging directories.
//!
//! Each is locked for as long as its sandbox runs. One that nobody has locked belonged to a caller
//! that was killed, and the next launch removes it.

use std::fs::Permissions;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use rustix::fs::{self, FlockOperation, Mode};
use rustix::io::{Errno, retry_on_intr};

use super::create::OPEN_DIRECTORY;

/// The real path of the directory where this user's sandboxes that have no mounts keep their own
/// files. No sandbox should be granted it.
pub fn stages() -> PathBuf {
    // The path is short because that of a Unix socket beneath it must fit in about 100 bytes.
    let tmp = std::fs::canonicalize("/tmp").unwrap_or_else(|_| "/tmp".into());
    tmp.join(format!("confine-{}", rustix::process::geteuid().as_raw()))
}

/// A locked staging directory. Dropping this removes it.
#[derive(Debug)]
pub(super) struct StagingDir {
    path: PathBuf,
    _lock: OwnedFd,
}

impl StagingDir {
    /// Creates an empty staging directory in `parent`, and removes the abandoned ones there.
    pub(super) fn create(parent: &Path) -> io::Result<Self> {
        let parent_fd = open_private_directory(parent)?;
        // Held until the new directory has its own lock, so that nobody takes it for abandoned.
        let _parent_lock = ExclusiveLock::acquire(&parent_fd)?;
        remove_abandoned(parent)?;

        // The name is never that of an earlier one, which a process that outlived its sandbox may
        // still be allowed to use.
        let nanoseconds = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let path = parent.join(format!("{:x}", nanoseconds as u64));
        fs::mkdir(&path, Mode::RWXU)?;
        Ok(Self::try_lock(path)?)
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Takes ownership of the directory at `path`, unless another caller holds its lock.
    fn try_lock(path: PathBuf) -> Result<Self, Errno> {
        let lock = fs::open(&path, OPEN_DIRECTORY, Mode::empty())?;
        fs::flock(&lock, FlockOperation::NonBlockingLockExclusive)?;
        Ok(Self { path, _lock: lock })
    }
}

impl Drop for StagingDir {
    fn drop(&mut self) {
        if std::fs::remove_dir_all(&self.path).is_ok() {
            return;
        }
        // The sandbox is dead, and has left directories that are closed or read-only, as Go does.
        make_directories_writable(&self.path);
        if let Err(error) = std::fs::remove_dir_all(&self.path) {
            tracing::debug!(path = ?self.path, %error, "could not remove a staging directory");
        }
    }
}

/// Opens `path`, which is created if need be. It is in `/tmp`, so anyone could have made it first.
fn open_private_directory(path: &Path) -> io::Result<OwnedFd> {
    match fs::mkdir(path, Mode::RWXU) {
        Ok(()) | Err(Errno::EXIST) => {}
        Err(errno) => return Err(errno.into()),
    }
    let directory = fs::open(path, OPEN_DIRECTORY, Mode::empty())?;

    let stat = fs::fstat(&directory)?;
    let is_ours = stat.st_uid == rustix::process::geteuid().as_raw();
    let is_open_to_others = Mode::from_raw_mode(stat.st_mode).intersects(Mode::RWXG | Mode::RWXO);
    if !is_ours || is_open_to_others {
        return Err(io::Error::other("it is another user's, or open to others"));
    }
    Ok(directory)
}

fn remove_abandoned(parent: &Path) -> io::Result<()> {
    for entry in parent.read_dir()? {
        let locked = entry.and_then(|entry| Ok(StagingDir::try_lock(entry.path())?));
        match locked {
            Ok(abandoned) => {
                tracing::debug!(path = ?abandoned.path, "removing an abandoned staging directory");
                drop(abandoned);
            }
            // Its sandbox is still running.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => tracing::debug!(%error, "could not check an old staging directory"),
        }
    }
    Ok(())
}

/// Does what it can. A directory that it misses makes the removal fail, which is logged.
fn make_directories_writable(top: &Path) {
    let mut pending = vec![top.to_owned()];
    while let Some(directory) = pending.pop() {
        if let Err(error) = std::fs::set_permissions(&directory, Permissions::from_mode(0o700)) {
            tracing::trace!(?directory, %error, "could not make a directory writable");
        }
        let Ok(entries) = directory.read_dir() else { continue };
        for entry in entries.flatten() {
            if entry.file_type().is_ok_and(|file_type| file_type.is_dir()) {
                pending.push(entry.path());
            }
        }
    }
}

/// An `flock` that is released when this is dropped. Closing the descriptor would not be enough,
/// because a process that another thread has just forked may hold a copy of it for a moment.
struct ExclusiveLock<'a>(&'a OwnedFd);

impl<'a> ExclusiveLock<'a> {
    fn acquire(file: &'a OwnedFd) -> Result<Self, Errno> {
        retry_on_intr(|| fs::flock(file, FlockOperation::LockExclusive))?;
        Ok(Self(file))
    }
}

impl Drop for ExclusiveLock<'_> {
    fn drop(&mut self) {
        if let Err(error) = fs::flock(self.0, FlockOperation::Unlock) {
            tracing::debug!(%error, "could not unlock the parent of the staging directories");
        }
    }
}
