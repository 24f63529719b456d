//! Puts back the mounts over single paths inside grants. The kernel drops one when the host
//! replaces what is under it, as editors and `git config` do.
//!
//! Init has given up the right to mount, so a copy of the caller, the restorer, waits in the
//! sandbox's mount namespace instead. It stays outside the PID namespace, and nothing inside can
//! see it. It acts as soon as the table of mounts changes, to keep the gap short.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use nix::sys::signal::SigSet;
use rustix::event::{PollFd, PollFlags};
use rustix::io::{Errno, Result, retry_on_intr};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::mounts::NewRoot;
use super::root::Step;
use crate::process::sys;
use crate::process::wire::{Channel, Message, Stage};

/// One sandbox's covers.
#[derive(Debug)]
pub(crate) struct Covers {
    covers: Vec<Cover>,
    restorer: Option<Restorer>,
}

#[derive(Debug)]
struct Cover {
    /// The host's path.
    path: PathBuf,
    step: Step,
    /// What stood at the path when it was last looked at.
    seen: Option<Identity>,
    times_restored: u64,
}

type Identity = (u64, i64, i64);

/// The descriptors through which the restorer joins a sandbox.
pub(super) struct Namespace {
    pub(super) mount_table: OwnedFd,
    pub(super) user: OwnedFd,
    pub(super) mounts: OwnedFd,
}

impl Covers {
    pub(super) fn new(covers: &[(PathBuf, Step)]) -> Self {
        let covers = covers.iter().map(|(path, step)| Cover {
            path: path.clone(),
            step: step.clone(),
            seen: identity(path),
            times_restored: 0,
        });
        Self { covers: covers.collect(), restorer: None }
    }

    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        self.covers.iter().map(|cover| cover.path.clone()).collect()
    }

    pub(crate) fn times_restored(&self, path: &Path) -> u64 {
        let cover = self.covers.iter().find(|cover| cover.path == path);
        cover.map_or(0, |cover| cover.times_restored)
    }

    /// Whether the host has put something new under a cover since this was last asked.
    pub(super) fn have_moved(&mut self) -> bool {
        let mut have_moved = false;
        for cover in &mut self.covers {
            let now = identity(&cover.path);
            have_moved |= now != cover.seen;
            cover.seen = now;
        }
        have_moved
    }

    pub(super) fn need_restorer(&self) -> bool {
        self.restorer.is_none() && !self.covers.is_empty()
    }

    pub(super) fn start_restorer(&mut self, namespace: &Namespace) -> Result<()> {
        let (channel, theirs) = Channel::pair()?;
        let process = sys::fork(0, || {
            let Err(errno) = serve(&self.covers, namespace, &theirs);
            theirs.offer(Message::Failed(Stage::Mount.failed()(errno)));
            1
        })?;
        self.restorer = Some(Restorer { process, channel });
        Ok(())
    }

    /// Returns once every cover is in place.
    pub(super) fn restore(&mut self) -> Result<()> {
        let Some(restorer) = &self.restorer else { return Ok(()) };
        // If it has exited, what it last said is still there to be read.
        restorer.channel.offer(Message::Start);
        loop {
            match restorer.channel.receive() {
                Ok((Message::Done, _)) => return Ok(()),
                Ok((Message::Restored(index), _)) => {
                    self.covers.get_mut(index).ok_or(Errno::INVAL)?.times_restored += 1;
                }
                Ok((Message::Failed(failure), _)) => return Err(failure.errno),
                Ok(_) | Err(_) => return Err(Errno::SRCH),
            }
        }
    }
}

#[derive(Debug)]
struct Restorer {
    process: sys::Handle,
    channel: Channel,
}

impl Drop for Restorer {
    fn drop(&mut self) {
        // Both fail only if it is gone already.
        if self.process.kill().is_ok() {
            let _ = self.process.wait();
        }
    }
}

/// Runs in the restorer, until a mount fails or the caller is gone. It allocates nothing.
fn serve(
    covers: &[Cover],
    namespace: &Namespace,
    caller: &Channel,
) -> Result<std::convert::Infallible> {
    SigSet::all().thread_block().map_err(|_| sys::last_errno())?;
    move_into_link_name_space(namespace.user.as_fd(), Some(LinkNameSpaceType::User))?;
    move_into_link_name_space(namespace.mounts.as_fd(), Some(LinkNameSpaceType::Mount))?;
    let table = namespace.mount_table.as_fd();
    sys::close_all_except([Some(table), Some(caller.as_fd()), None, None, None])?;
    let root = NewRoot::current()?;
    loop {
        let mut ready = [PollFd::new(&table, PollFlags::PRI), PollFd::new(caller, PollFlags::IN)];
        retry_on_intr(|| rustix::event::poll(&mut ready, None))?;
        let [_, is_asked] = ready.map(|fd| !fd.revents().is_empty());
        if is_asked {
            caller.receive()?;
        }
        for (index, cover) in covers.iter().enumerate() {
            let mut applied = root.apply_if_bare(&cover.step);
            if applied == Err(Errno::NOENT) {
                // The host may have replaced the file again, just as it was being covered.
                applied = root.apply_if_bare(&cover.step);
            }
            match applied {
                Ok(true) => caller.send(Message::Restored(index), None)?,
                // A path that is gone has nothing to cover.
                Ok(false) | Err(Errno::NOENT) => {}
                Err(errno) => return Err(errno),
            }
        }
        if is_asked {
            caller.send(Message::Done, None)?;
        }
    }
}

/// An inode's number may be used again at once, so a file's change time counts too.
fn identity(path: &Path) -> Option<Identity> {
    let meta = path.symlink_metadata().ok()?;
    if meta.is_dir() {
        let born = meta.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let born = born.unwrap_or_default();
        Some((meta.ino(), born.as_secs().cast_signed(), born.subsec_nanos().into()))
    } else {
        Some((meta.ino(), meta.ctime(), meta.ctime_nsec()))
    }
}
