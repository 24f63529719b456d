//! The socket files that a sandbox may connect to.
//!
//! Binding always makes a new file, so one that was a sandbox's never becomes the host's. Each is
//! held open, so that no other file is given its inode number.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags};
use rustix::io::Result;
use rustix::net::AddressFamily;

use crate::linux::sys;
use crate::linux::unix_sockets::{FileId, is_stale};

/// After this many more files, those that no socket is bound to any more are dropped.
const PRUNE_INTERVAL: usize = 32;

#[derive(Debug)]
pub(super) struct AllowedSockets {
    files: BTreeMap<FileId, OwnedFd>,
    /// The number of files at which to prune next.
    prune_at: usize,
}

impl AllowedSockets {
    /// Starts with the host's sockets at `paths`.
    pub(super) fn open(paths: &[PathBuf]) -> Result<Self> {
        let mut files = BTreeMap::new();
        for path in paths {
            let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let file = rustix::fs::open(path, flags, Mode::empty())?;
            files.insert(FileId::of(&file)?, file);
        }
        Ok(Self { files, prune_at: PRUNE_INTERVAL })
    }

    /// Adds the file that `socket` is bound to. The kernel names it, so no path can mislead us.
    pub(super) fn add(&mut self, socket: &OwnedFd) -> Result<()> {
        if rustix::net::sockopt::socket_domain(socket)? != AddressFamily::UNIX {
            return Ok(());
        }
        if self.files.len() >= self.prune_at {
            self.files.retain(|_, file| !is_stale(file));
            self.prune_at = self.files.len() + PRUNE_INTERVAL;
        }
        let file = sys::bound_file(socket.as_fd())?;
        self.files.insert(FileId::of(&file)?, file);
        Ok(())
    }

    pub(super) fn contains(&self, file: &OwnedFd) -> Result<bool> {
        Ok(self.files.contains_key(&FileId::of(file)?))
    }
}
