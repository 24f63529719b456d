//! Knows which of the sandbox's sockets are still open, without keeping any of them open.
//!
//! An epoll set does that: it forgets a socket when its last descriptor closes, and it reports one
//! that has been shut down.

use std::collections::BTreeSet;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::{Errno, Result};

#[derive(Debug)]
pub(super) struct OpenSockets {
    epoll: OwnedFd,
}

impl OpenSockets {
    pub(super) fn new() -> Result<Self> {
        Ok(Self { epoll: epoll::create(CreateFlags::CLOEXEC)? })
    }

    /// Follows `socket`, which the other methods then call `key`.
    pub(super) fn add(&self, socket: BorrowedFd<'_>, key: u64) -> Result<()> {
        let key = EventData::new_u64(key);
        // With no event asked for, only a hang-up or an error is reported.
        let flags = EventFlags::ONESHOT;
        match epoll::add(&self.epoll, socket, key, flags) {
            Err(Errno::EXIST) => epoll::modify(&self.epoll, socket, key, flags),
            result => result,
        }
    }

    /// Up to `limit` sockets that were shut down since the last call.
    pub(super) fn newly_shut_down(&self, limit: usize) -> Result<Vec<u64>> {
        let mut events = Vec::with_capacity(limit.max(1));
        let buffer = rustix::buffer::spare_capacity(&mut events);
        epoll::wait(&self.epoll, buffer, Some(&Timespec::default()))?;
        Ok(events.iter().map(|event| event.data.u64()).collect())
    }

    pub(super) fn still_open(&self) -> std::io::Result<BTreeSet<u64>> {
        let text =
            std::fs::read_to_string(format!("/proc/self/fdinfo/{}", self.epoll.as_raw_fd()))?;
        Ok(text.lines().filter_map(key_on_line).collect())
    }
}

/// The key on a line of an epoll set's `fdinfo`, such as `tfd: 5 events: 40000018 data: 1f pos:0`.
fn key_on_line(line: &str) -> Option<u64> {
    let (_, after_label) = line.split_once("data:")?;
    let hexadecimal = after_label.split_whitespace().next()?;
    u64::from_str_radix(hexadecimal, 16).ok()
}
