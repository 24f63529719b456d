//! Reports, in order, what happens to the files in some directories.
//!
//! Linux says what happened to which name. macOS says only that something did, which is reported
//! as [`EventKind::Lost`].

use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use rustix::io::Result;

/// Stands for one watched directory or file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct WatchId(i32);

/// Which events to report. Watching a path again adds to them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interest {
    /// Whatever changes a file, or the names in a directory.
    Changes,
    /// Those, and each opening and closing too.
    Everything,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EventKind {
    Created,
    Opened,
    Modified,
    /// Its mode, owner or times were changed.
    AttributesChanged,
    ClosedAfterReading,
    ClosedAfterWriting,
    /// The two halves of one rename have the same number.
    MovedFrom(u32),
    MovedTo(u32),
    Deleted,
    /// Anything may have happened, in any watched place.
    Lost,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileEvent {
    pub watch: WatchId,
    /// The name in the directory. It is empty for the watched path itself.
    pub name: OsString,
    pub kind: EventKind,
}

impl FileEvent {
    pub fn lost() -> Self {
        Self { watch: WatchId(-1), name: OsString::new(), kind: EventKind::Lost }
    }
}

/// Readable when there are events to [`take`](Self::take).
#[derive(Debug)]
pub struct FileEvents(crate::Changes);

impl FileEvents {
    pub fn new() -> Result<Self> {
        crate::Changes::new().map(Self)
    }
}

impl AsFd for FileEvents {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

#[cfg(target_os = "linux")]
impl FileEvents {
    /// Whether a write to a file in a watched directory is reported.
    pub const REPORTS_WRITES: bool = true;

    /// A link at `path` is not followed.
    pub fn watch(&mut self, path: &Path, interest: Interest) -> Result<WatchId> {
        use rustix::fs::inotify::{self, WatchFlags as Flags};

        let names = Flags::CREATE | Flags::DELETE | Flags::MOVE;
        let writes = Flags::MODIFY | Flags::ATTRIB | Flags::CLOSE_WRITE;
        let own = Flags::DELETE_SELF | Flags::MOVE_SELF;
        let mut flags = names | writes | own | Flags::DONT_FOLLOW | Flags::MASK_ADD;
        if interest == Interest::Everything {
            flags |= Flags::OPEN | Flags::CLOSE_NOWRITE;
        }
        inotify::add_watch(&self.0, path, flags).map(WatchId)
    }

    /// Closing the descriptor takes milliseconds, unless each watch was removed a little earlier.
    pub fn unwatch(&mut self, watch: WatchId) {
        // It fails if the kernel has removed the watch already, along with its directory.
        let _ = rustix::fs::inotify::remove_watch(&self.0, watch.0);
    }

    /// The events so far. It never waits.
    pub fn take(&mut self) -> Result<Vec<FileEvent>> {
        use std::os::unix::ffi::OsStringExt;

        use rustix::fs::inotify::{ReadFlags as Flags, Reader};

        // A flood must not keep the caller here.
        const MAX_EVENTS: usize = 32 << 10;

        let mut buffer = [std::mem::MaybeUninit::uninit(); 4096];
        let mut reader = Reader::new(&self.0, &mut buffer);
        let mut events = Vec::new();
        while events.len() < MAX_EVENTS {
            let event = match reader.next() {
                Err(rustix::io::Errno::AGAIN) => return Ok(events),
                event => event?,
            };
            let kinds = [
                (Flags::CREATE, EventKind::Created),
                (Flags::OPEN, EventKind::Opened),
                (Flags::MODIFY, EventKind::Modified),
                (Flags::ATTRIB, EventKind::AttributesChanged),
                (Flags::CLOSE_NOWRITE, EventKind::ClosedAfterReading),
                (Flags::CLOSE_WRITE, EventKind::ClosedAfterWriting),
                (Flags::MOVED_FROM | Flags::MOVE_SELF, EventKind::MovedFrom(event.cookie())),
                (Flags::MOVED_TO, EventKind::MovedTo(event.cookie())),
                (Flags::DELETE | Flags::DELETE_SELF, EventKind::Deleted),
                (Flags::QUEUE_OVERFLOW, EventKind::Lost),
            ];
            if let Some((_, kind)) =
                kinds.iter().find(|(flags, _)| event.events().intersects(*flags))
            {
                let name = event.file_name().map(|name| name.to_bytes().to_vec());
                let name = OsString::from_vec(name.unwrap_or_default());
                events.push(FileEvent { watch: WatchId(event.wd()), name, kind: *kind });
            }
        }
        events.push(FileEvent::lost());
        Ok(events)
    }
}

#[cfg(target_os = "macos")]
impl FileEvents {
    pub const REPORTS_WRITES: bool = false;

    pub fn watch(&mut self, path: &Path, _: Interest) -> Result<WatchId> {
        self.0.add(path, false).map(|()| WatchId(0))
    }

    pub fn unwatch(&mut self, _: WatchId) {}

    pub fn take(&mut self) -> Result<Vec<FileEvent>> {
        self.0.clear();
        Ok(vec![FileEvent::lost()])
    }
}
