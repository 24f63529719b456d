//! A project or a draft on the disk. Its contents are hostile, so nothing here follows a link or
//! waits on a FIFO.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Stat};
use rustix::io::{Errno, Result};
use store::{FileStamp, Time};

use crate::entry::{Entry, Node, OWNER_ALL, Owner};
use crate::path::TreePath;
use crate::reopened::{MODE_BITS, Reopened, open_for_reading};

/// The name under which a file is written, before it is renamed into its place.
pub(crate) const TEMP_NAME: &[u8] = b".airlock-restoring";
const SETUID_AND_SETGID: u32 = 0o6000;

/// Where the files of a checkpoint are.
#[derive(Debug, Clone)]
pub(crate) struct Location {
    pub(crate) root: PathBuf,
    /// The repository that lies outside the project: its name in a checkpoint, and where it is.
    pub(crate) repository: Option<(TreePath, PathBuf)>,
}

impl Location {
    /// The project at `root` itself, with the `repository` that it has outside.
    pub(crate) fn of_project(root: &Path, repository: Option<&Path>) -> Self {
        let repository = repository.map(|path| (TreePath::new(path), path.to_owned()));
        Self { root: root.to_owned(), repository }
    }

    /// The directories from which a walk of everything starts.
    pub(crate) fn tops(&self) -> Vec<TreePath> {
        let mut tops = vec![TreePath::default()];
        tops.extend(self.repository.iter().map(|(name, _)| name.clone()));
        tops
    }

    pub(crate) fn real_path(&self, path: &TreePath) -> PathBuf {
        let (top, rest) = self.split(path);
        if rest.as_os_str().is_empty() { top.to_owned() } else { top.join(rest) }
    }

    /// The real path of the top that `path` lies in, and the rest of it.
    fn split<'a>(&'a self, path: &'a TreePath) -> (&'a Path, &'a Path) {
        if let Some((name, location)) = &self.repository
            && let Ok(rest) = path.as_path().strip_prefix(name.as_path())
        {
            return (location, rest);
        }
        (&self.root, path.as_path())
    }
}

/// Reads and changes the files at one location. Use it under the store's lock.
#[derive(Debug)]
pub(crate) struct Tree<'a> {
    pub(crate) location: &'a Location,
    reopened: &'a Reopened,
    uid: u32,
}

impl<'a> Tree<'a> {
    pub(crate) fn new(location: &'a Location, reopened: &'a Reopened) -> Self {
        Self { location, reopened, uid: rustix::process::geteuid().as_raw() }
    }

    pub(crate) fn open_directory(&self, path: &TreePath) -> Result<OwnedFd> {
        let (top, _) = self.location.split(path);
        self.reopened.open_directory(top, &self.location.real_path(path))
    }

    /// Like [`open_directory`](Self::open_directory), and makes it writable for now.
    pub(crate) fn open_for_writing(&self, path: &TreePath) -> Result<OwnedFd> {
        let directory = self.open_directory(path)?;
        let stat = fs::fstat(&directory)?;
        let mode = platform::mode_of(&stat) & MODE_BITS;
        if mode & OWNER_ALL != OWNER_ALL && stat.st_uid == self.uid {
            self.set_directory_mode(&directory, path, mode)?;
        }
        Ok(directory)
    }

    /// Opens the regular file at `path`, which is in `directory`, even if its mode shuts its owner
    /// out. It fails with `ENOENT` if something else has taken its place.
    pub(crate) fn open_file(&self, directory: impl AsFd, path: &TreePath) -> Result<(File, Stat)> {
        let file = match open_for_reading(&directory, path.name()) {
            Err(Errno::ACCESS) => {
                self.reopened.open_closed_file(directory, &self.location.real_path(path))?
            }
            // These are how opening a link and a socket fail.
            Err(Errno::LOOP | Errno::NXIO) => return Err(Errno::NOENT),
            opened => opened?,
        };
        let stat = fs::fstat(&file)?;
        if !FileType::from_raw_mode(stat.st_mode).is_file() {
            return Err(Errno::NOENT);
        }
        Ok((file.into(), stat))
    }

    /// The mode of the directory at `path`, as it was before it was opened.
    pub(crate) fn directory_mode(&self, path: &TreePath, stat: &Stat) -> u32 {
        let earlier = self.reopened.mode_of(&self.location.real_path(path));
        earlier.unwrap_or(platform::mode_of(stat) & MODE_BITS)
    }

    /// Sets the mode of the open `directory`, which stays writable until the work is done.
    pub(crate) fn set_directory_mode(
        &self,
        directory: impl AsFd,
        path: &TreePath,
        mode: u32,
    ) -> Result<()> {
        self.reopened.set_mode(directory, &self.location.real_path(path), mode)
    }

    /// Describes what is called `name` and has this status. A file's contents are not read.
    pub(crate) fn entry(
        &self,
        directory: impl AsFd,
        name: &[u8],
        stat: &Stat,
        now: Time,
    ) -> Result<Entry> {
        let mut mode = platform::mode_of(stat) & MODE_BITS;
        if stat.st_uid != self.uid {
            // Another user's setuid program must not come back as this user's.
            mode &= !SETUID_AND_SETGID;
        }
        let node = match FileType::from_raw_mode(stat.st_mode) {
            // Its stamp is left out, so that a change in it does not change the listing above it.
            FileType::Directory => return Ok(Entry::new(Node::Directory { mode: 0 })),
            FileType::RegularFile => Node::File { mode, contents: None },
            FileType::Symlink => {
                Node::Link { target: fs::readlinkat(directory, name, Vec::new())?.into_bytes() }
            }
            FileType::Fifo => Node::Fifo { mode },
            _ => Node::Special,
        };
        let is_stable = FileStamp::if_stable(stat, now).is_some();
        Ok(Entry {
            node,
            stamp: FileStamp::of(stat),
            modified: Time::modified(stat),
            is_stable,
            owner: Some(Owner::of(stat)),
        })
    }
}

/// The names in `directory`, in order.
pub(crate) fn list_names(directory: impl AsFd) -> Result<Vec<Vec<u8>>> {
    let mut names = Vec::new();
    platform::visit_entries(directory, |name, _| {
        if name != b"." && name != b".." {
            names.push(name.to_vec());
        }
    })?;
    names.sort_unstable();
    names.dedup();
    Ok(names)
}

/// The status of what is called `name`, if anything is.
pub(crate) fn stat(directory: impl AsFd, name: &[u8]) -> Result<Option<Stat>> {
    match fs::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW) {
        Ok(stat) => Ok(Some(stat)),
        Err(Errno::NOENT) => Ok(None),
        Err(errno) => Err(errno),
    }
}

/// Whether an error says that a path is gone, or is now of another type.
pub(crate) fn is_gone(errno: Errno) -> bool {
    matches!(errno, Errno::NOENT | Errno::NOTDIR | Errno::LOOP)
}
