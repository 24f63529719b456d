//! Reads a tree that a sandbox has written. Nothing here follows a link, opens anything but a
//! directory, or changes anything.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::ops::{ControlFlow, RangeInclusive};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags};
use serde::{Deserialize, Serialize};

/// How many levels a walk goes down. Each holds a descriptor.
pub(crate) const MAX_DEPTH: usize = 48;
/// How many entries one walk reads, in all.
pub(crate) const MAX_ENTRIES: usize = 200_000;

/// The flags that open a directory, and nothing else.
const DIRECTORY: OFlags =
    OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// A file's time, in seconds and nanoseconds since 1970.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Timestamp(i64, i64);

impl Timestamp {
    /// Before any file was made.
    pub(crate) const EARLIEST: Self = Self(i64::MIN, 0);

    /// The fields of `stat` have other types on each platform.
    fn new(seconds: impl TryInto<i64>, nanoseconds: impl TryInto<i64>) -> Self {
        Self(seconds.try_into().unwrap_or(i64::MAX), nanoseconds.try_into().unwrap_or(0))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        let elapsed = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        Self::new(elapsed.as_secs(), elapsed.subsec_nanos())
    }
}

/// An open directory.
#[derive(Debug)]
pub(crate) struct Directory(File);

/// What is known of one entry of a directory, without opening it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Entry {
    pub(crate) kind: EntryKind,
    /// Whether its mode gives nobody but its owner any right.
    pub(crate) is_owner_only: bool,
    /// When its contents changed. A process can set this to anything.
    pub(crate) modified: Timestamp,
    /// When its contents, name or mode changed. No process can set this.
    pub(crate) changed: Timestamp,
}

/// Whether an entry can hold anything.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum EntryKind {
    Directory,
    /// A regular file that is not empty.
    File,
    /// An empty file, a link, a FIFO or a socket.
    NoContents,
}

/// Whether a walk saw all that there is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Coverage {
    Whole,
    /// A part was closed, too deep or too large.
    Partial,
}

impl Directory {
    /// Opens the directory whose real path is `path`.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(platform::open_without_links(CWD, path, DIRECTORY)?.into()))
    }

    pub(crate) fn child(&self, name: &OsStr) -> io::Result<Self> {
        Ok(Self(fs::openat(&self.0, name, DIRECTORY, Mode::empty())?.into()))
    }

    /// The first `limit` names that the file system lists, sorted.
    pub(crate) fn names(&self, limit: usize) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in fs::Dir::read_from(&self.0)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if names.len() == limit {
                break;
            }
            if name != "." && name != ".." {
                names.push(name.to_owned());
            }
        }
        names.sort();
        Ok(names)
    }

    /// The entry of this name, if there is one.
    pub(crate) fn entry(&self, name: &OsStr) -> io::Result<Option<Entry>> {
        let stat = match fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(rustix::io::Errno::NOENT) => return Ok(None),
            stat => stat?,
        };
        let kind = match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => EntryKind::Directory,
            FileType::RegularFile if stat.st_size > 0 => EntryKind::File,
            _ => EntryKind::NoContents,
        };
        Ok(Some(Entry {
            kind,
            is_owner_only: !Mode::from_raw_mode(stat.st_mode).intersects(Mode::RWXG | Mode::RWXO),
            modified: Timestamp::new(stat.st_mtime, stat.st_mtime_nsec),
            changed: Timestamp::new(stat.st_ctime, stat.st_ctime_nsec),
        }))
    }

    /// When the directory was made, on a file system that records it.
    pub(crate) fn created(&self) -> Option<Timestamp> {
        self.0.metadata().and_then(|metadata| metadata.created()).ok().map(Timestamp::from)
    }
}

/// Shows `visit` the real path of each file beneath `top` that is not empty, until it breaks.
pub(crate) fn visit_files(
    top: &Path,
    visit: &mut dyn FnMut(&Path, &Entry) -> ControlFlow<()>,
) -> ControlFlow<(), Coverage> {
    let mut walk = FileWalk { visit, entries_left: MAX_ENTRIES, coverage: Coverage::Whole };
    walk.descend(Directory::open(top), top.to_owned(), 0)?;
    ControlFlow::Continue(walk.coverage)
}

/// Whether some file beneath `top` was last modified within `period`.
pub(crate) fn has_file_modified(top: &Path, period: &RangeInclusive<Timestamp>) -> bool {
    let mut stop_at_one = |_: &Path, file: &Entry| {
        if period.contains(&file.modified) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    visit_files(top, &mut stop_at_one).is_break()
}

/// The state of one call of [`visit_files`].
struct FileWalk<'a> {
    visit: &'a mut dyn FnMut(&Path, &Entry) -> ControlFlow<()>,
    entries_left: usize,
    coverage: Coverage,
}

impl FileWalk<'_> {
    fn descend(
        &mut self,
        opened: io::Result<Directory>,
        path: PathBuf,
        depth: usize,
    ) -> ControlFlow<()> {
        let Ok(directory) = opened else { return self.skip_directory() };
        let Ok(names) = directory.names(self.entries_left) else { return self.skip_directory() };
        self.entries_left -= names.len();
        if self.entries_left == 0 {
            self.coverage = Coverage::Partial;
        }
        for name in names {
            let entry = match directory.entry(&name) {
                Ok(Some(entry)) => entry,
                Ok(None) => continue,
                Err(_) => {
                    self.coverage = Coverage::Partial;
                    continue;
                }
            };
            match entry.kind {
                EntryKind::File => (self.visit)(&path.join(&name), &entry)?,
                EntryKind::Directory if depth == MAX_DEPTH => self.coverage = Coverage::Partial,
                EntryKind::Directory => {
                    self.descend(directory.child(&name), path.join(&name), depth + 1)?;
                }
                EntryKind::NoContents => {}
            }
        }
        ControlFlow::Continue(())
    }

    /// Goes on without a directory that cannot be read.
    fn skip_directory(&mut self) -> ControlFlow<()> {
        self.coverage = Coverage::Partial;
        ControlFlow::Continue(())
    }
}
