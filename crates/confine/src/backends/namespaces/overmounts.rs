//! Keeps the mounts over hidden and protected paths in place while a sandbox runs.
//!
//! Such an *overmount* lies on a file or directory of the host, inside a grant. The kernel removes it
//! when the host replaces what is under it, as editors and `git config` do. This file is the caller's
//! side of putting it back, and `remounter` is the process that does so.

use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::io::{Errno, Result as SysResult};

use super::mount_plan::RestorableMount;
use super::remounter::Remounter;
use crate::Error;
use crate::process::InitProcess;
use crate::process::message::{Message, ProcFile};

/// One sandbox's overmounts.
#[derive(Debug)]
pub(crate) struct Overmounts {
    overmounts: Vec<Overmount>,
    /// It is started when it is first needed.
    remounter: Option<Remounter>,
}

#[derive(Debug)]
struct Overmount {
    mount: RestorableMount,
    /// What the host had at the path when it was last looked at.
    last_seen: Option<FileVersion>,
    times_restored: u64,
}

/// Tells a file from one that has replaced it. An inode's number may be used again at once, so a
/// time counts too.
#[derive(Debug, PartialEq, Eq)]
enum FileVersion {
    /// A directory's change time moves with its contents, so its birth time is used, if it has one.
    Directory {
        inode: u64,
        born: Option<SystemTime>,
    },
    Other {
        inode: u64,
        changed_seconds: i64,
        changed_nanoseconds: i64,
    },
}

impl FileVersion {
    fn at(path: &Path) -> Option<Self> {
        let metadata = path.symlink_metadata().ok()?;
        let inode = metadata.ino();
        if metadata.is_dir() {
            return Some(Self::Directory { inode, born: metadata.created().ok() });
        }
        Some(Self::Other {
            inode,
            changed_seconds: metadata.ctime(),
            changed_nanoseconds: metadata.ctime_nsec(),
        })
    }
}

impl Overmounts {
    pub(super) fn new(mounts: &[RestorableMount]) -> Self {
        let overmounts = mounts.iter().map(|mount| Overmount {
            mount: mount.clone(),
            last_seen: FileVersion::at(&mount.path),
            times_restored: 0,
        });
        Self { overmounts: overmounts.collect(), remounter: None }
    }

    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        self.overmounts.iter().map(|overmount| overmount.mount.path.clone()).collect()
    }

    pub(crate) fn times_restored(&self, path: &Path) -> u64 {
        let found = self.overmounts.iter().find(|overmount| overmount.mount.path == path);
        found.map_or(0, |overmount| overmount.times_restored)
    }

    /// Starts the remounter, and returns the sandbox's table of mounts for the caller to poll.
    pub(crate) fn watch(&mut self, init: &InitProcess) -> Result<OwnedFd, Error> {
        self.ensure_remounter(init)
            .and_then(|()| init.request_descriptor(Message::Open(ProcFile::MountTable)))
            .map_err(Error::step("watch the sandbox's mounts"))
    }

    /// Whether the host has put something new at any of the paths since the last call.
    pub(crate) fn check_for_replacements(&mut self) -> bool {
        let mut is_any_replaced = false;
        for overmount in &mut self.overmounts {
            let current = FileVersion::at(&overmount.mount.path);
            is_any_replaced |= current != overmount.last_seen;
            overmount.last_seen = current;
        }
        is_any_replaced
    }

    /// Returns once every overmount is in place.
    pub(crate) fn restore(&mut self, init: &InitProcess) -> Result<(), Error> {
        match self.ensure_remounter(init).and_then(|()| self.wait_for_remounter()) {
            // If init has exited, there is nobody left to hide anything from.
            Ok(()) | Err(Errno::PIPE | Errno::CONNRESET) => Ok(()),
            Err(errno) => {
                let step = "cover a hidden or protected path that the host has replaced";
                Err(Error::step(step)(errno))
            }
        }
    }

    fn ensure_remounter(&mut self, init: &InitProcess) -> SysResult<()> {
        if self.remounter.is_none() && !self.overmounts.is_empty() {
            let mounts: Vec<_> =
                self.overmounts.iter().map(|overmount| &overmount.mount.remount).collect();
            self.remounter = Some(Remounter::spawn(init, &mounts)?);
        }
        Ok(())
    }

    fn wait_for_remounter(&mut self) -> SysResult<()> {
        let Some(remounter) = &self.remounter else { return Ok(()) };
        remounter.request_check();
        while let Some(index) = remounter.next_remounted()? {
            let overmount = self.overmounts.get_mut(index).ok_or(Errno::INVAL)?;
            overmount.times_restored += 1;
            tracing::debug!(path = ?overmount.mount.path, "mounted over a replaced path again");
        }
        Ok(())
    }
}
