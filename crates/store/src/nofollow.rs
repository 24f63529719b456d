//! One file or link in a tree that a sandbox writes, read and replaced without following any link.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use crate::directory::{self, OPEN_DIRECTORY};
use crate::temp_file::PROJECT_PREFIX;
use crate::{Contents, Links, PrivateDir, ReadError, ReadOnce, TempFile};

/// `path` with every link resolved. A path that cannot be resolved is returned as it is.
pub fn real_path(path: &Path) -> PathBuf {
    match confine::resolve(path) {
        Ok(resolved) => resolved.real,
        Err(_) => path.to_owned(),
    }
}

/// The location of each link on the way to `path`, and its [`real_path`].
pub fn links_and_real_path(path: &Path) -> (Vec<PathBuf>, PathBuf) {
    match confine::resolve(path) {
        Ok(resolved) => {
            let links = resolved.links.into_iter().map(|link| link.at).collect();
            (links, resolved.real)
        }
        Err(_) => (Vec::new(), path.to_owned()),
    }
}

/// A name in a directory that was reached with no link on the way.
#[derive(Debug)]
pub struct NoFollowPath {
    parent: OwnedFd,
    name: OsString,
}

impl NoFollowPath {
    /// Opens the directory that holds the real path `path`.
    pub fn open(path: &Path) -> io::Result<Self> {
        let parent = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        let name = path.file_name().ok_or(io::ErrorKind::InvalidInput)?;
        let parent = platform::open_without_links(CWD, parent, OPEN_DIRECTORY)?;
        Ok(Self { parent, name: name.into() })
    }

    /// Like [`open`](Self::open), for a relative path beneath a directory that is open already.
    pub fn open_in(directory: impl AsFd, path: &Path) -> io::Result<Self> {
        let parent = Path::new(".").join(path.parent().ok_or(io::ErrorKind::InvalidInput)?);
        let name = path.file_name().ok_or(io::ErrorKind::InvalidInput)?;
        let parent = platform::open_without_links(directory, &parent, OPEN_DIRECTORY)?;
        Ok(Self { parent, name: name.into() })
    }

    /// Like [`open`](Self::open), but returns `None` if the directory is missing or is behind a
    /// link.
    pub fn find(path: &Path) -> io::Result<Option<Self>> {
        match Self::open(path) {
            Ok(found) => Ok(Some(found)),
            Err(error) => match Errno::from_io_error(&error) {
                Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
                _ => Err(error),
            },
        }
    }

    /// Like [`open`](Self::open), and makes the directories on the way that are missing.
    pub fn create_parents(path: &Path) -> io::Result<Self> {
        match (Self::open(path), path.parent()) {
            (Err(error), Some(parent)) if error.kind() == io::ErrorKind::NotFound => {
                Self::create_parents(parent)?.create_directory()?;
                Self::open(path)
            }
            (opened, _) => opened,
        }
    }

    /// Reads the file or link at `path`, as [`read`](Self::read) does.
    pub fn read_at(path: &Path, limit: usize) -> Result<Option<Contents>, ReadError> {
        match Self::find(path)? {
            Some(found) => found.read(limit),
            None => Ok(None),
        }
    }

    /// The status of whatever has this name. A link is not followed.
    pub fn stat(&self) -> io::Result<Option<Stat>> {
        match fs::statat(&self.parent, &self.name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) => Ok(Some(stat)),
            Err(Errno::NOENT) => Ok(None),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Reads the file or link. A directory counts as missing, and a FIFO or a socket is an error.
    pub fn read(&self, limit: usize) -> Result<Option<Contents>, ReadError> {
        let Some(stat) = self.stat()? else { return Ok(None) };
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => Ok(None),
            FileType::Symlink => {
                let target = fs::readlinkat(&self.parent, &self.name, Vec::new());
                let target = target.map_err(io::Error::from)?;
                Ok(Some(Contents::link(target.into_bytes())))
            }
            FileType::RegularFile => {
                self.restore_read_permission(&stat)?;
                let name = Path::new(&self.name);
                let file = ReadOnce::open_at(self.parent.as_fd(), name, Links::Refuse, limit)?;
                let mode = platform::mode_of(&stat);
                Ok(file.map(|file| Contents { mode, bytes: file.into_bytes() }))
            }
            _ => Err(ReadError::NotRegular),
        }
    }

    /// Opens the file that is here for reading. It never waits on a FIFO.
    pub fn open_file(&self) -> io::Result<File> {
        if let Some(stat) = self.stat()? {
            self.restore_read_permission(&stat)?;
        }
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(fs::openat(&self.parent, &self.name, flags, Mode::empty())?.into())
    }

    /// Creates an empty temporary file, which [`replace_with`](Self::replace_with) can put here.
    pub fn create_temp_file(&self, staging: &PrivateDir) -> io::Result<(TempFile, File)> {
        TempFile::create(self.temp_directory(staging)?, PROJECT_PREFIX)
    }

    /// Creates a temporary file or link that holds `contents`. For a file, the open file is
    /// returned too, so that it can be synced.
    pub fn create_temp_file_with(
        &self,
        contents: &Contents,
        staging: &PrivateDir,
    ) -> io::Result<(TempFile, Option<File>)> {
        if contents.is_link() {
            let target = OsStr::from_bytes(&contents.bytes);
            let temp_link = self.create_temp_link(staging, |directory, name| {
                fs::symlinkat(target, directory, name)
            })?;
            return Ok((temp_link, None));
        }

        let (temp_file, mut file) = self.create_temp_file(staging)?;
        file.write_all(&contents.bytes)?;
        fs::fchmod(&file, platform::permissions(contents.mode & 0o777))?;
        Ok((temp_file, Some(file)))
    }

    /// Creates a temporary hard link to the file at `other`.
    pub fn create_temp_hard_link(
        &self,
        other: &Self,
        staging: &PrivateDir,
    ) -> io::Result<TempFile> {
        self.create_temp_link(staging, |directory, name| {
            fs::linkat(&other.parent, &other.name, directory, name, AtFlags::empty())
        })
    }

    /// Renames `temp_file` over whatever is here.
    pub fn replace_with(&self, mut temp_file: TempFile) -> io::Result<()> {
        self.with_writable_parent(|| Ok(temp_file.rename_over(self.parent.as_fd(), &self.name)?))
    }

    /// Replaces whatever is here with `contents`, in one step. A file's bytes are synced first.
    pub fn write(&self, contents: &Contents, staging: &PrivateDir) -> io::Result<()> {
        let (temp_file, file) = self.create_temp_file_with(contents, staging)?;
        if let Some(file) = file {
            file.sync_all()?;
        }
        self.replace_with(temp_file)
    }

    /// Makes a directory here, unless something has this name.
    pub fn create_directory(&self) -> io::Result<()> {
        self.with_writable_parent(|| {
            match fs::mkdirat(&self.parent, &self.name, Mode::from_raw_mode(0o777)) {
                Ok(()) | Err(Errno::EXIST) => Ok(()),
                Err(errno) => Err(errno.into()),
            }
        })
    }

    /// Removes the file that is here. A missing one is no error.
    pub fn remove(&self) -> io::Result<()> {
        self.with_writable_parent(|| {
            match fs::unlinkat(&self.parent, &self.name, AtFlags::empty()) {
                Ok(()) | Err(Errno::NOENT) => Ok(()),
                Err(errno) => Err(errno.into()),
            }
        })
    }

    /// Removes whatever is here, and all in it.
    pub fn remove_all(&self) -> io::Result<()> {
        self.with_writable_parent(|| directory::remove_tree(self.parent.as_fd(), &self.name))
    }

    /// Removes the directory that is here if it is empty, and says whether it did.
    pub fn remove_if_empty(&self) -> bool {
        fs::unlinkat(&self.parent, &self.name, AtFlags::REMOVEDIR).is_ok()
    }

    /// Renames what is here to `other`, on the same file system.
    pub fn rename_to(&self, other: &Self) -> io::Result<()> {
        self.with_writable_parent(|| {
            Ok(fs::renameat(&self.parent, &self.name, &other.parent, &other.name)?)
        })
    }

    /// Moves the file that is here to the free path `to`, which may be on another file system.
    pub fn move_to(&self, to: &Path) -> io::Result<()> {
        match self.rename_to(&Self::open(to)?) {
            Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {}
            renamed => return renamed,
        }

        let mut copy = File::create_new(to)?;
        let copied = io::copy(&mut self.open_file()?, &mut copy).and_then(|_| copy.sync_all());
        if let Err(error) = copied {
            std::fs::remove_file(to)?;
            return Err(error);
        }
        self.remove()
    }

    fn create_temp_link(
        &self,
        staging: &PrivateDir,
        link: impl Fn(BorrowedFd<'_>, &str) -> Result<(), Errno>,
    ) -> io::Result<TempFile> {
        let directory = self.temp_directory(staging)?;
        let (temp_link, ()) = TempFile::create_with(directory, PROJECT_PREFIX, link)?;
        Ok(temp_link)
    }

    /// The directory in which to create a temporary file. That is `staging`, so that a kill leaves
    /// nothing in the project, unless a file cannot be renamed from there to here.
    fn temp_directory(&self, staging: &PrivateDir) -> io::Result<OwnedFd> {
        // Try to rename a file that does not exist. Linux compares the two mounts before it looks
        // for the file, so the error is `EXDEV` if they differ and `ENOENT` if they do not.
        let probe = fs::renameat(&staging.fd, "absent", &self.parent, &self.name);
        let same_device = fs::fstat(&staging.fd)?.st_dev == fs::fstat(&self.parent)?.st_dev;
        if same_device && probe == Err(Errno::NOENT) {
            staging.fd.try_clone()
        } else {
            self.parent.try_clone()
        }
    }

    /// Makes the file readable by its owner. A sandbox may have removed that permission, to keep
    /// the file from being inspected.
    fn restore_read_permission(&self, stat: &Stat) -> io::Result<()> {
        if !Mode::from_raw_mode(stat.st_mode).contains(Mode::RUSR) {
            platform::restore_access(&self.parent, self.name.as_ref(), Mode::RUSR)?;
        }
        Ok(())
    }

    /// Runs `change` with the parent directory writable, and then restores its mode. A sandbox may
    /// have made it read-only, to protect what it planted there.
    fn with_writable_parent(&self, change: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let stat = fs::fstat(&self.parent)?;
        let mode = Mode::from_raw_mode(stat.st_mode);
        if mode.contains(Mode::RWXU) || stat.st_uid != rustix::process::geteuid().as_raw() {
            return change();
        }
        fs::fchmod(&self.parent, mode | Mode::RWXU)?;
        let result = change();
        fs::fchmod(&self.parent, mode)?;
        result
    }
}
