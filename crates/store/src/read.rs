//! Reads a file into memory once, with a bound on its size, and without blocking on a FIFO.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use records::{Code, Digest, Refusal};
use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::Errno;

const ROOT_UID: u32 = 0;
const WORLD_WRITABLE: u32 = 0o002;

/// A file's bytes as they were at one moment.
///
/// Callers check and use this one copy, so the file cannot change between the check and the use.
#[derive(Debug, Clone)]
pub struct ReadOnce {
    path: PathBuf,
    bytes: Vec<u8>,
    others_can_write: bool,
}

/// Whether links on the way to a file are followed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Links {
    /// Follow them. This is for paths that only the user can write.
    Follow,
    /// Fail on any. This is for a real path that a sandbox can write, where a link must have been
    /// planted since the path was resolved.
    Refuse,
}

/// Why a file was not read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// It is a directory, a FIFO, a socket or a device.
    #[error("it is not a regular file")]
    NotRegular,
    /// It is larger than this many bytes.
    #[error("it is larger than {} KiB", .0 / 1024)]
    TooLarge(usize),
    /// A system call failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl ReadError {
    /// A refusal with `code`, or with `limit-exceeded` for a file that is too large.
    pub fn refusal(&self, path: &Path, code: Code) -> Refusal {
        let cause = format!("{path:?} cannot be read: {self}");
        match self {
            Self::TooLarge(_) => Refusal::new(Code::LimitExceeded, cause, "Make the file smaller."),
            _ => Refusal::new(code, cause, "Put an ordinary, readable file in its place."),
        }
    }
}

impl ReadOnce {
    /// Reads at most `limit` bytes, and never waits on a FIFO or device. A missing file is `None`.
    pub fn open(path: &Path, links: Links, limit: usize) -> Result<Option<Self>, ReadError> {
        Self::open_at(CWD, path, links, limit)
    }

    /// Like [`open`](Self::open), for a path that is relative to `directory`.
    pub(crate) fn open_at(
        directory: BorrowedFd<'_>,
        path: &Path,
        links: Links,
        limit: usize,
    ) -> Result<Option<Self>, ReadError> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let opened = match links {
            Links::Refuse => platform::open_without_links(directory, path, flags),
            Links::Follow => rustix::fs::openat(directory, path, flags, Mode::empty()),
        };
        let file = match opened {
            Ok(file) => File::from(file),
            Err(Errno::NOENT | Errno::NOTDIR) => return Ok(None),
            Err(Errno::NXIO) => return Err(ReadError::NotRegular),
            Err(errno) => return Err(io::Error::from(errno).into()),
        };

        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(ReadError::NotRegular);
        }
        let size = match usize::try_from(metadata.len()) {
            Ok(size) if size <= limit => size,
            _ => return Err(ReadError::TooLarge(limit)),
        };

        // The file may have grown since `fstat`, so ask for one byte more than the limit.
        let mut bytes = Vec::with_capacity(size + 1);
        if file.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
            return Err(ReadError::TooLarge(limit));
        }

        let trusted_owners = [ROOT_UID, rustix::process::geteuid().as_raw()];
        let others_can_write =
            !trusted_owners.contains(&metadata.uid()) || metadata.mode() & WORLD_WRITABLE != 0;
        Ok(Some(Self { path: path.to_owned(), bytes, others_can_write }))
    }

    /// The path that was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The contents.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The contents, without copying them.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// The digest of the contents.
    pub fn digest(&self) -> Digest {
        Digest::of(&self.bytes)
    }

    /// Whether it is world-writable, or belongs to someone other than the user or root.
    pub fn others_can_write(&self) -> bool {
        self.others_can_write
    }
}
