//! Watching files and directories, with inotify.

use std::ffi::OsString;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::{Errno, Result};

use crate::types::{EventKind, FileEvent, Interest, WatchId, WriteEvents};

/// How many bytes of events are read at a time.
const BUFFER_SIZE: usize = 4096;
/// The most events that one call takes, so that a flood cannot keep the caller here.
const MAX_EVENTS: usize = 32 << 10;

/// A descriptor that is readable when something may have changed in one of some directories.
#[derive(Debug)]
pub struct DirectoryWatcher {
    inotify: OwnedFd,
}

impl DirectoryWatcher {
    /// A watcher with no directories yet.
    pub fn new() -> Result<Self> {
        Ok(Self { inotify: open_inotify()? })
    }

    /// Watches `directory` for entries that come and go, and for writes to its files.
    pub fn add(&mut self, directory: &Path, writes: WriteEvents) -> Result<()> {
        let entries = WatchFlags::CREATE | WatchFlags::MOVE | WatchFlags::DELETE;
        let itself = WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF | WatchFlags::ONLYDIR;
        let writes = match writes {
            WriteEvents::EachWrite => WatchFlags::MODIFY,
            WriteEvents::OnClose => WatchFlags::CLOSE_WRITE,
        };
        inotify::add_watch(&self.inotify, directory, entries | itself | writes)?;
        Ok(())
    }

    /// Watches for whatever could put another file at `path`. Returns whether all of that will be
    /// reported.
    pub(crate) fn add_ancestors_of(&mut self, path: &Path) -> bool {
        let Some(nearest) = nearest_directory_above(path) else { return false };
        let moves = WatchFlags::MOVE_SELF | WatchFlags::MASK_ADD;
        for ancestor in nearest.ancestors().skip(1) {
            match inotify::add_watch(&self.inotify, ancestor, moves) {
                // A directory that this user cannot read is hardly theirs to move.
                Ok(_) | Err(Errno::ACCESS) => {}
                Err(_) => return false,
            }
        }
        if self.add(nearest, WriteEvents::OnClose).is_err() {
            return false;
        }
        // A nearer directory may have been made before the watch began.
        nearest_directory_above(path) == Some(nearest)
    }

    /// Forgets the changes so far.
    pub fn clear(&self) {
        while rustix::io::read(&self.inotify, &mut [0; BUFFER_SIZE]).is_ok() {}
    }

    /// Waits for a change, and then forgets it.
    pub fn wait(&self) -> Result<()> {
        let mut polled = [PollFd::new(self, PollFlags::IN)];
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, None))?;
        self.clear();
        Ok(())
    }
}

impl AsFd for DirectoryWatcher {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }
}

/// Reports, in order, what happens to which file in some directories. It is readable when there
/// are events to [`take`](Self::take).
#[derive(Debug)]
pub struct FileEvents {
    inotify: OwnedFd,
}

impl FileEvents {
    /// Whether a write to a file in a watched directory is reported.
    pub const REPORTS_WRITES: bool = true;

    /// A source of events with no watches yet.
    pub fn new() -> Result<Self> {
        Ok(Self { inotify: open_inotify()? })
    }

    /// Watches a directory or a file. A link at `path` is not followed.
    pub fn watch(&mut self, path: &Path, interest: Interest) -> Result<WatchId> {
        let entries = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let writes = WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::CLOSE_WRITE;
        let itself = WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF;
        let mut flags = entries | writes | itself | WatchFlags::DONT_FOLLOW | WatchFlags::MASK_ADD;
        if interest == Interest::Everything {
            flags |= WatchFlags::OPEN | WatchFlags::CLOSE_NOWRITE;
        }
        inotify::add_watch(&self.inotify, path, flags).map(WatchId)
    }

    /// Ends a watch. Closing the descriptor takes milliseconds, unless each watch was ended a
    /// little earlier.
    pub fn unwatch(&mut self, watch: WatchId) {
        // This fails if the kernel has removed the watch already, along with its directory.
        if let Err(error) = inotify::remove_watch(&self.inotify, watch.0) {
            tracing::trace!(%error, "could not remove a watch");
        }
    }

    /// The events so far. It never waits.
    pub fn take(&mut self) -> Result<Vec<FileEvent>> {
        let mut buffer = [MaybeUninit::uninit(); BUFFER_SIZE];
        let mut reader = inotify::Reader::new(&self.inotify, &mut buffer);
        let mut events = Vec::new();
        while events.len() < MAX_EVENTS {
            let event = match reader.next() {
                Err(Errno::AGAIN) => return Ok(events),
                event => event?,
            };
            let Some(kind) = kind_of(&event) else { continue };
            let name = match event.file_name() {
                Some(name) => OsString::from_vec(name.to_bytes().to_vec()),
                None => OsString::new(),
            };
            events.push(FileEvent { watch: WatchId(event.wd()), name, kind });
        }
        events.push(FileEvent::lost());
        Ok(events)
    }
}

impl AsFd for FileEvents {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }
}

fn open_inotify() -> Result<OwnedFd> {
    inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)
}

fn nearest_directory_above(path: &Path) -> Option<&Path> {
    path.ancestors().skip(1).find(|ancestor| ancestor.is_dir())
}

fn kind_of(event: &inotify::Event<'_>) -> Option<EventKind> {
    let kinds = [
        (ReadFlags::CREATE, EventKind::Created),
        (ReadFlags::OPEN, EventKind::Opened),
        (ReadFlags::MODIFY, EventKind::Modified),
        (ReadFlags::ATTRIB, EventKind::AttributesChanged),
        (ReadFlags::CLOSE_NOWRITE, EventKind::ClosedAfterReading),
        (ReadFlags::CLOSE_WRITE, EventKind::ClosedAfterWriting),
        (ReadFlags::MOVED_FROM | ReadFlags::MOVE_SELF, EventKind::MovedFrom(event.cookie())),
        (ReadFlags::MOVED_TO, EventKind::MovedTo(event.cookie())),
        (ReadFlags::DELETE | ReadFlags::DELETE_SELF, EventKind::Deleted),
        (ReadFlags::QUEUE_OVERFLOW, EventKind::Lost),
    ];
    let (_, kind) = kinds.into_iter().find(|(flags, _)| event.events().intersects(*flags))?;
    Some(kind)
}
