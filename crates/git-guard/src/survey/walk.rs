//! Opens and lists the directories that a walk comes to.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};

/// Opens a directory with no link on the way, and undoes a `chmod` with which an agent may have
/// shut its owner out. One that is gone, or that no sandbox could have written, is `None`.
pub(crate) fn open_directory(start: impl AsFd, path: &Path) -> Result<Option<OwnedFd>> {
    // The path is opened through `.`, which also needs the right to search the directory.
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
    let open = || platform::open_without_links(&start, &path.join("."), flags);
    match open() {
        Ok(directory) => Ok(Some(directory)),
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
        Err(Errno::ACCESS) => {
            let stat = platform::restore_access(&start, path, Mode::RUSR | Mode::XUSR)?;
            if stat.st_uid == rustix::process::geteuid().as_raw() {
                open().map(Some)
            } else {
                Ok(None)
            }
        }
        Err(errno) => Err(errno),
    }
}

/// The entries of one directory. The names share one buffer, because there may be very many.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    names: Vec<u8>,
    entries: Vec<(std::ops::Range<usize>, FileType)>,
}

impl Listing {
    pub(crate) fn of(directory: &OwnedFd) -> Result<Self> {
        let mut listing = Self { names: Vec::with_capacity(512), entries: Vec::with_capacity(32) };
        platform::visit_entries(directory, |name, mut kind| {
            if name == b"." || name == b".." {
                return;
            }
            // Some file systems do not report an entry's type.
            if kind == FileType::Unknown
                && let Ok(stat) = rustix::fs::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW)
            {
                kind = FileType::from_raw_mode(stat.st_mode);
            }
            let start = listing.names.len();
            listing.names.extend_from_slice(name);
            listing.entries.push((start..listing.names.len(), kind));
        })?;
        Ok(listing)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&[u8], FileType)> {
        let entries = self.entries.iter();
        entries.filter_map(|(range, kind)| Some((self.names.get(range.clone())?, *kind)))
    }

    pub(crate) fn has_any(&self, wanted: &[&[u8]]) -> bool {
        self.iter().any(|(name, _)| wanted.contains(&name))
    }
}
