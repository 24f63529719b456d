//! Watching directories, with kqueue. It says only that a directory's entries have changed, and
//! nothing of a write to a file there.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::sys::event::{EventFilter, FilterFlag, Kqueue};
use rustix::fs::{Mode, OFlags};
use rustix::io::Result;

use super::kqueue::{NO_WAIT, next_event, register};
use super::sys::to_errno;
use crate::types::{FileEvent, Interest, WatchId, WriteEvents};

/// The longest wait for a change, after which the caller looks for writes itself.
const MAX_WAIT: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 250_000_000 };

#[derive(Debug)]
pub struct DirectoryWatcher {
    queue: Kqueue,
    /// A directory is watched for as long as its descriptor is open.
    directories: BTreeMap<PathBuf, OwnedFd>,
}

impl DirectoryWatcher {
    pub fn new() -> Result<Self> {
        Ok(Self { queue: Kqueue::new().map_err(to_errno)?, directories: BTreeMap::new() })
    }

    pub fn add(&mut self, directory: &Path, _writes: WriteEvents) -> Result<()> {
        let fd = rustix::fs::open(directory, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        let changes = FilterFlag::NOTE_WRITE | FilterFlag::NOTE_DELETE | FilterFlag::NOTE_RENAME;
        register(&self.queue, fd.as_raw_fd(), EventFilter::EVFILT_VNODE, changes)
            .map_err(to_errno)?;
        self.directories.insert(directory.into(), fd);
        Ok(())
    }

    /// Always false, because a write to the file would not be reported.
    pub(crate) fn add_ancestors_of(&mut self, _path: &Path) -> bool {
        false
    }

    pub fn clear(&self) {
        while let Ok(Some(_)) = next_event(&self.queue, NO_WAIT) {}
    }

    /// It also returns every so often with no change, since writes are not reported.
    pub fn wait(&self) -> Result<()> {
        next_event(&self.queue, MAX_WAIT).map_err(to_errno)?;
        Ok(())
    }
}

impl AsFd for DirectoryWatcher {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }
}

/// Every change is reported as [`EventKind::Lost`](crate::EventKind::Lost).
#[derive(Debug)]
pub struct FileEvents {
    watcher: DirectoryWatcher,
}

impl FileEvents {
    pub const REPORTS_WRITES: bool = false;

    pub fn new() -> Result<Self> {
        Ok(Self { watcher: DirectoryWatcher::new()? })
    }

    pub fn watch(&mut self, path: &Path, _interest: Interest) -> Result<WatchId> {
        self.watcher.add(path, WriteEvents::OnClose)?;
        Ok(WatchId(0))
    }

    pub fn unwatch(&mut self, _watch: WatchId) {}

    pub fn take(&mut self) -> Result<Vec<FileEvent>> {
        self.watcher.clear();
        Ok(vec![FileEvent::lost()])
    }
}

impl AsFd for FileEvents {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.watcher.as_fd()
    }
}
