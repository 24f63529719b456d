//! Reads a tree that may be changing, and never follows a link.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use records::{Digest, Digester};
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};

use crate::work::Worker;

/// The bits of a mode that a manifest records: the permissions, setuid, setgid and sticky.
pub(crate) const MODE_BITS: u32 = 0o7777;

const DIRECTORY_FLAGS: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// An open directory.
#[derive(Debug)]
pub(crate) struct Directory(OwnedFd);

impl Directory {
    pub(crate) fn open(real_path: &Path) -> Result<Self> {
        platform::open_without_links(CWD, real_path, DIRECTORY_FLAGS).map(Self)
    }

    /// Opens the directory at the relative `path`. The empty path is this directory.
    pub(crate) fn open_directory(&self, path: &Path) -> Result<Self> {
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        platform::open_without_links(self, path, DIRECTORY_FLAGS).map(Self)
    }

    /// Opens a file to read. It never blocks, even if a FIFO has taken the file's place.
    pub(crate) fn open_file(&self, name: &OsStr) -> Result<File> {
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        fs::openat(self, name, flags | OFlags::RDONLY, Mode::empty()).map(File::from)
    }

    pub(crate) fn read_link(&self, name: &OsStr) -> Result<PathBuf> {
        let target = fs::readlinkat(self, name, Vec::new())?;
        Ok(OsString::from_vec(target.into_bytes()).into())
    }

    pub(crate) fn mode(&self) -> Result<u32> {
        Ok(platform::mode_of(&fs::fstat(self)?) & MODE_BITS)
    }

    /// The mode of what is at `path`. Unlike [`mode`](Self::mode), it needs no right to open that.
    pub(crate) fn mode_at(&self, path: &Path) -> Result<u32> {
        let stat = fs::statat(self, path, AtFlags::SYMLINK_NOFOLLOW)?;
        Ok(platform::mode_of(&stat) & MODE_BITS)
    }

    /// The name and type of each entry.
    pub(crate) fn list(&self) -> Result<Vec<(OsString, FileType)>> {
        let mut listed = Vec::new();
        platform::visit_entries(&self.0, |name, file_type| {
            if name != b"." && name != b".." {
                listed.push((OsStr::from_bytes(name).to_owned(), file_type));
            }
        })?;

        let mut entries = Vec::with_capacity(listed.len());
        for (name, mut file_type) in listed {
            // Some file systems leave the type out of a listing.
            if file_type == FileType::Unknown {
                file_type = match fs::statat(self, &name, AtFlags::SYMLINK_NOFOLLOW) {
                    Ok(stat) => FileType::from_raw_mode(stat.st_mode),
                    Err(Errno::NOENT) => continue,
                    Err(errno) => return Err(errno),
                };
            }
            entries.push((name, file_type));
        }
        Ok(entries)
    }
}

impl AsFd for Directory {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The length and digest of the bytes that were read from a file.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Hashed {
    pub(crate) size: u64,
    pub(crate) sha256: Digest,
}

/// Hashes at most `limit` bytes of `file`, and writes the same bytes to `output`.
pub(crate) fn hash_and_copy(
    file: &File,
    limit: u64,
    worker: &mut Worker<'_>,
    mut output: impl Write,
) -> io::Result<Hashed> {
    let mut rest = file.take(limit);
    let mut digester = Digester::default();
    while rest.limit() > 0 {
        let length = rest.read(&mut worker.buffer)?;
        if length == 0 {
            break;
        }
        let (chunk, _) = worker.buffer.split_at(length);
        digester.add(chunk);
        output.write_all(chunk)?;

        // A large file must not delay an interrupt until its end.
        if length == worker.buffer.len() && worker.should_stop() {
            return Err(io::ErrorKind::Interrupted.into());
        }
    }
    Ok(Hashed { size: limit - rest.limit(), sha256: digester.finish() })
}
