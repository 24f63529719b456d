//! Sends a seccomp listener to init, from a process whose filter suspends `sendmsg`.
//!
//! Only that call can carry a descriptor, and nobody would answer it, since nobody has the listener
//! yet. So a helper that is forked before the filter, and shares the descriptors, makes the call.

use std::os::fd::{AsFd, OwnedFd};

use rustix::io::{DupFlags, Errno, Result};
use rustix::process::Signal;

use super::channel::Channel;
use super::descriptors::duplicate;
use super::message::Message;
use super::sys::{self, ForkedProcess};

/// A helper that waits to send one descriptor. Nothing here allocates.
pub(super) struct Handover {
    helper: ForkedProcess,
    /// The helper sends whatever has this descriptor's number when it is told to.
    slot: OwnedFd,
    to_helper: Channel,
    _from_command: Channel,
}

impl Handover {
    pub(super) fn prepare(to_init: &Channel) -> Result<Self> {
        let (from_command, to_helper) = Channel::pair()?;
        let slot = duplicate(to_init)?;
        let send_when_told = || {
            rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
            from_command.receive()?;
            to_init.send(Message::Done, Some(slot.as_fd()))
        };
        let helper = sys::fork(libc::CLONE_FILES, || match send_when_told() {
            Ok(()) => 0,
            Err(errno) => errno.raw_os_error(),
        })?;
        Ok(Self { helper, slot, to_helper, _from_command: from_command })
    }

    /// Returns once the helper has gone.
    pub(super) fn send(mut self, listener: &OwnedFd) -> Result<()> {
        rustix::io::dup3(listener, &mut self.slot, DupFlags::CLOEXEC)?;
        self.to_helper.send(Message::Done, None)?;
        match self.helper.wait()? {
            Some(0) => Ok(()),
            Some(errno) => Err(Errno::from_raw_os_error(errno)),
            None => Err(Errno::INTR),
        }
    }
}
