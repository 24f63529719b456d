//! The plain types that appear in the signatures of both platforms.

use std::ffi::OsString;

use nix::sys::signal::Signal;

/// Stands for one watched directory or file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct WatchId(pub(crate) i32);

/// Which file events to report. Watching a path again adds to them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interest {
    /// Whatever changes a file, or the names in a directory.
    Changes,
    /// Those, and each opening and closing too.
    Everything,
}

/// What happened to a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EventKind {
    /// It was created in the watched directory.
    Created,
    /// It was opened.
    Opened,
    /// Its contents were written.
    Modified,
    /// Its mode, owner or times were changed.
    AttributesChanged,
    /// A descriptor that could only read it was closed.
    ClosedAfterReading,
    /// A descriptor that could write it was closed.
    ClosedAfterWriting,
    /// It was renamed away. The two halves of one rename have the same number.
    MovedFrom(u32),
    /// Something was renamed to this name.
    MovedTo(u32),
    /// It was deleted.
    Deleted,
    /// Events were lost, so anything may have happened, in any watched place.
    Lost,
}

/// One thing that happened to one file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileEvent {
    /// The watch that reported it.
    pub watch: WatchId,
    /// The name in the directory. It is empty for the watched path itself.
    pub name: OsString,
    /// What happened.
    pub kind: EventKind,
}

impl FileEvent {
    /// An [`EventKind::Lost`], which belongs to no watch.
    pub fn lost() -> Self {
        Self { watch: WatchId(-1), name: OsString::new(), kind: EventKind::Lost }
    }
}

/// When a write to a file counts as a change in its directory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WriteEvents {
    /// At each write, as for a log that is kept open.
    EachWrite,
    /// Only when the writer closes the file.
    OnClose,
}

/// Whether a call may wait for a pipe to have data or room.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Blocking {
    /// It waits.
    Yes,
    /// It fails with `EAGAIN` instead.
    No,
}

/// A signal that was waiting, and has been taken.
#[derive(Debug, Clone, Copy)]
pub struct ReceivedSignal {
    /// Which signal it is.
    pub signal: Signal,
    /// Whether the terminal sent it, rather than a process.
    pub by_terminal: bool,
}

/// The TCP ports on which something listens.
#[derive(Debug, Default)]
pub struct ListeningPorts {
    /// Those of the processes that descend from the given one.
    pub of_descendants: std::collections::BTreeSet<u16>,
    /// The others in this process's own network.
    pub of_others: std::collections::BTreeSet<u16>,
}
