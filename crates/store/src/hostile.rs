//! Directories that a sandbox writes. Trusted code never follows a link in one.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{self, Mode};
use rustix::io::Errno;

use crate::directory::{self, OPEN_DIRECTORY};
use crate::temp_file::{Durability, PRIVATE_PREFIX, replace_file};
use crate::{Links, ReadError, ReadOnce, TempFile};

/// An open directory whose contents may be anything, and may change at any moment.
#[derive(Debug)]
pub struct HostileDir {
    fd: OwnedFd,
    path: PathBuf,
}

impl HostileDir {
    /// Opens the directory `name` in `parent`, creating it if need be. `path` is its full path.
    pub(crate) fn create(parent: BorrowedFd<'_>, name: &Path, path: PathBuf) -> io::Result<Self> {
        let fd = create_and_open(parent, name.as_os_str())?;
        Ok(Self { fd, path })
    }

    /// Opens a directory, such as a project's, by its real path.
    pub fn open(path: &Path) -> io::Result<Self> {
        let fd = platform::open_without_links(fs::CWD, path, OPEN_DIRECTORY)?;
        Ok(Self { fd, path: path.to_owned() })
    }

    /// Where the directory was when it was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Reads a regular file beneath the directory. A missing file is `None`.
    pub fn read(&self, path: &Path, limit: usize) -> Result<Option<ReadOnce>, ReadError> {
        let stays_beneath =
            path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        if !stays_beneath {
            // This is the error that `openat2` gives for a path that escapes its directory.
            return Err(io::Error::from(Errno::XDEV).into());
        }
        ReadOnce::open_at(self.fd.as_fd(), path, Links::Refuse, limit)
    }

    /// Tries to create an empty file directly in the directory, unless something has that name.
    pub fn create_empty(&self, name: &OsStr) {
        match directory::create_file(self.fd.as_fd(), name.as_ref()) {
            Ok(_) | Err(Errno::EXIST) => {}
            Err(error) => {
                tracing::debug!(%error, path = ?self.path.join(name), "could not create a file");
            }
        }
    }

    /// Replaces a file beneath the directory, creating its parents. A link in the file's place is
    /// replaced, and one in a parent's place is an error.
    pub fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let (parent, name) = self.create_parents(path)?;
        replace_file(parent.as_fd(), name, bytes, Durability::Synced)
    }

    /// Like [`write`](Self::write), for a copy of `source`. It does not wait for the disk.
    pub fn copy_in(
        &self,
        path: &Path,
        source: &mut impl Read,
        modified: SystemTime,
    ) -> io::Result<()> {
        let (parent, name) = self.create_parents(path)?;
        let (mut temp_file, mut file) = TempFile::create(parent.as_fd(), PRIVATE_PREFIX)?;
        io::copy(source, &mut file)?;
        file.set_modified(modified)?;
        Ok(temp_file.rename_over(parent.as_fd(), name)?)
    }

    /// Makes a directory beneath the directory, with its parents, unless it is there.
    pub fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.create_parents(&path.join("entry"))?;
        Ok(())
    }

    /// Makes a symbolic link beneath the directory, creating its parents. It fails if something has
    /// that name.
    pub fn link(&self, path: &Path, target: &Path) -> io::Result<()> {
        let (parent, name) = self.create_parents(path)?;
        Ok(fs::symlinkat(target, parent, name)?)
    }

    /// Opens the directory that is to hold `path`, and returns the name in it.
    fn create_parents<'a>(&self, path: &'a Path) -> io::Result<(OwnedFd, &'a OsStr)> {
        let mut components = path.components();
        let last = components.next_back().ok_or(io::ErrorKind::InvalidInput)?;
        let name = plain_name(last)?;

        let mut parent = self.fd.try_clone()?;
        for component in components {
            parent = create_and_open(parent.as_fd(), plain_name(component)?)?;
        }
        Ok((parent, name))
    }

    /// Removes a file or a tree beneath the directory. A link in a parent's place is an error, and
    /// a missing file is not.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        let mut names = path.components().map(plain_name).collect::<io::Result<Vec<_>>>()?;
        let name = names.pop().ok_or(io::ErrorKind::InvalidInput)?;

        let mut parent = self.fd.try_clone()?;
        for parent_name in names {
            parent = directory::force_open(parent.as_fd(), parent_name)?;
        }
        directory::remove_tree(parent.as_fd(), name)
    }
}

impl AsFd for HostileDir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// The name in `component`. It is an error if that is `/`, `.` or `..`.
fn plain_name(component: Component<'_>) -> io::Result<&OsStr> {
    match component {
        Component::Normal(name) => Ok(name),
        _ => Err(io::ErrorKind::InvalidInput.into()),
    }
}

fn create_and_open(parent: BorrowedFd<'_>, name: &OsStr) -> io::Result<OwnedFd> {
    match fs::mkdirat(parent, name, Mode::RWXU) {
        Ok(()) | Err(Errno::EXIST) => directory::force_open(parent, name),
        Err(errno) => Err(errno.into()),
    }
}
