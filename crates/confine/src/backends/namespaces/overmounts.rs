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
use super::paths::c_path;
use super::remounter::Remounter;
use crate::Error;
use crate::layout::Widening;
use crate::process::InitProcess;
use crate::process::message::{Message, ProcFile};

const RESTORE_STEP: &str = "cover a hidden or protected path that the host has replaced";

/// One sandbox's overmounts.
#[derive(Debug)]
pub(crate) struct Overmounts {
    /// Those that the sandbox finds by their paths.
    visible: Group,
    /// Those that a later grant has covered. A process may still have their directories open.
    covered: Vec<Group>,
}

/// The overmounts that one remounter keeps in place.
#[derive(Debug, Default)]
struct Group {
    overmounts: Vec<Overmount>,
    /// The directory at which their targets start, if that is not the root.
    base: Option<OwnedFd>,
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
        let overmounts = mounts.iter().map(Overmount::new).collect();
        Self { visible: Group { overmounts, ..Group::default() }, covered: Vec::new() }
    }

    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        let groups = self.covered.iter().chain([&self.visible]);
        let overmounts = groups.flat_map(|group| &group.overmounts);
        overmounts.map(|overmount| overmount.mount.path.clone()).collect()
    }

    pub(crate) fn times_restored(&self, path: &Path) -> u64 {
        let found = self.visible.overmounts.iter().find(|overmount| overmount.mount.path == path);
        found.map_or(0, |overmount| overmount.times_restored)
    }

    /// Starts the remounter, and returns the sandbox's table of mounts for the caller to poll.
    pub(crate) fn watch(&mut self, init: &InitProcess) -> Result<OwnedFd, Error> {
        self.visible
            .ensure_remounter(init)
            .and_then(|()| init.request_descriptor(Message::Open(ProcFile::MountTable)))
            .map_err(Error::step("watch the sandbox's mounts"))
    }

    /// Whether the host has put something new at any of the paths since the last call.
    pub(crate) fn check_for_replacements(&mut self) -> bool {
        let mut is_any_replaced = false;
        for overmount in self.groups().flat_map(|group| &mut group.overmounts) {
            let current = FileVersion::at(&overmount.mount.path);
            is_any_replaced |= current != overmount.last_seen;
            overmount.last_seen = current;
        }
        is_any_replaced
    }

    /// Returns once every overmount is in place.
    pub(crate) fn restore(&mut self, init: &InitProcess) -> Result<(), Error> {
        for group in self.groups() {
            match group.ensure_remounter(init).and_then(|()| group.wait_for_remounter()) {
                // If init has exited, there is nobody left to hide anything from.
                Ok(()) | Err(Errno::PIPE | Errno::CONNRESET) => {}
                Err(errno) => return Err(Error::step(RESTORE_STEP)(errno)),
            }
        }
        Ok(())
    }

    /// Takes on the overmounts of a grant that has just been mounted over the directory `covered`.
    /// Those in `also_beneath` are made in that directory too.
    pub(super) fn follow_widening(
        &mut self,
        init: &InitProcess,
        widening: &Widening,
        covered: Option<OwnedFd>,
        added: &[RestorableMount],
        also_beneath: &[RestorableMount],
    ) -> Result<(), Error> {
        // The remounter reports by index, so all its reports are read before the list changes.
        self.visible.wait_for_remounter().map_err(Error::step(RESTORE_STEP))?;

        let is_covered = |overmount: &mut Overmount| widening.replaces(&overmount.mount.path);
        let mut overmounts: Vec<_> = self.visible.overmounts.extract_if(.., is_covered).collect();
        // A mount that was copied is in both places now, and so are the overmounts within it.
        for Overmount { mount, .. } in &self.visible.overmounts {
            if widening.is_in_copied(&mount.path) {
                overmounts.push(Overmount::new(mount));
            }
        }
        for mount in also_beneath {
            if overmounts.iter().all(|known| known.mount.path != mount.path) {
                overmounts.push(Overmount::new(mount));
            }
        }
        if overmounts.is_empty() && added.is_empty() {
            return Ok(());
        }
        self.visible.remounter = None;
        self.visible.overmounts.extend(added.iter().map(Overmount::new));

        for Overmount { mount, .. } in &mut overmounts {
            let within = mount.path.strip_prefix(&widening.path).unwrap_or(&mount.path);
            mount.remount.target = c_path(within)?;
        }
        if !overmounts.is_empty() {
            let base = covered.ok_or(Errno::MFILE).map_err(Error::step(RESTORE_STEP))?;
            self.covered.push(Group { overmounts, base: Some(base), remounter: None });
        }
        self.restore(init)
    }

    fn groups(&mut self) -> impl Iterator<Item = &mut Group> {
        [&mut self.visible].into_iter().chain(&mut self.covered)
    }
}

impl Overmount {
    fn new(mount: &RestorableMount) -> Self {
        Self { mount: mount.clone(), last_seen: FileVersion::at(&mount.path), times_restored: 0 }
    }
}

impl Group {
    fn ensure_remounter(&mut self, init: &InitProcess) -> SysResult<()> {
        if self.remounter.is_none() && !self.overmounts.is_empty() {
            let mounts: Vec<_> =
                self.overmounts.iter().map(|overmount| &overmount.mount.remount).collect();
            self.remounter = Some(Remounter::spawn(init, &mounts, self.base.as_ref())?);
        }
        Ok(())
    }

    fn wait_for_remounter(&mut self) -> SysResult<()> {
        let Some(remounter) = &mut self.remounter else { return Ok(()) };
        remounter.request_check();
        while let Some(index) = remounter.next_remounted()? {
            let overmount = self.overmounts.get_mut(index).ok_or(Errno::INVAL)?;
            overmount.times_restored += 1;
            tracing::debug!(path = ?overmount.mount.path, "mounted over a replaced path again");
        }
        Ok(())
    }
}
