//! The listeners that a sandbox may connect to, for as long as each listens.
//!
//! If we held a listener open, its port would stay taken after its owner had closed it. If we only
//! remembered its address, a program of the host could take that over, and be let through. An epoll
//! set has neither fault: it forgets a socket when its last descriptor closes, and it reports one that
//! has stopped listening.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::{Errno, Result};
use rustix::net::SocketType;

use crate::linux::unix_sockets::FileId;

/// Where a listener can be reached. All but the first are the sandbox's own.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Listener {
    /// A TCP listener of the caller, which the sandbox finds at another address than its real one.
    Caller { apparent: SocketAddr, real: SocketAddr },
    /// An IPv6 listener that `is_dual_stack` takes IPv4 connections too.
    Tcp { address: SocketAddr, is_dual_stack: bool },
    /// A Unix socket that is bound to this file.
    File(FileId),
    /// A Unix socket with an abstract name. Each type of socket has its own set of names.
    Abstract { socket_type: SocketType, name: Vec<u8> },
}

impl Listener {
    /// Whether this is a TCP listener of the sandbox that would get a connection to `destination`.
    fn accepts(&self, destination: SocketAddr) -> bool {
        let &Self::Tcp { address, is_dual_stack } = self else { return false };
        let takes_family = is_dual_stack || address.is_ipv4() == destination.is_ipv4();
        let takes_any_address = address.ip().is_unspecified() && takes_family;
        address == destination || (address.port() == destination.port() && takes_any_address)
    }
}

#[derive(Debug)]
pub(super) struct Listeners {
    epoll: OwnedFd,
    /// Each listener, by the key that its socket has in the epoll set.
    by_key: BTreeMap<u64, Listener>,
    last_key: u64,
}

impl Listeners {
    pub(super) fn new() -> Result<Self> {
        let epoll = epoll::create(CreateFlags::CLOEXEC)?;
        Ok(Self { epoll, by_key: BTreeMap::new(), last_key: 0 })
    }

    pub(super) fn add(&mut self, socket: BorrowedFd<'_>, listener: Listener) -> Result<()> {
        self.last_key += 1;
        let key = EventData::new_u64(self.last_key);
        // With no event asked for, only a hang-up is reported.
        let flags = EventFlags::ONESHOT;
        match epoll::add(&self.epoll, socket, key, flags) {
            // The socket has listened before, and was shut down since.
            Err(Errno::EXIST) => epoll::modify(&self.epoll, socket, key, flags)?,
            result => result?,
        }
        self.by_key.insert(self.last_key, listener);
        Ok(())
    }

    pub(super) fn contains(&mut self, wanted: &Listener) -> bool {
        self.find_live(|listener| listener == wanted).is_some()
    }

    pub(super) fn sandbox_listens_at(&mut self, destination: SocketAddr) -> bool {
        self.find_live(|listener| listener.accepts(destination)).is_some()
    }

    /// The real address of the caller's listener that the sandbox finds at `destination`.
    pub(super) fn callers_real_address(&mut self, destination: SocketAddr) -> Option<SocketAddr> {
        let found = self.find_live(|listener| match listener {
            Listener::Caller { apparent, .. } => *apparent == destination,
            _ => false,
        });
        match found {
            Some(Listener::Caller { real, .. }) => Some(*real),
            _ => None,
        }
    }

    /// The first listener that `is_wanted`, and is still listening.
    fn find_live(&mut self, is_wanted: impl Fn(&Listener) -> bool) -> Option<&Listener> {
        // Checking which are alive costs system calls, so it is done only if there is a candidate.
        if !self.by_key.values().any(&is_wanted) {
            return None;
        }
        self.forget_shut_down();
        self.forget_closed();
        self.by_key.values().find(|listener| is_wanted(listener))
    }

    /// Forgets the listeners that are still open, but no longer listen.
    fn forget_shut_down(&mut self) {
        let mut hang_ups = Vec::with_capacity(self.by_key.len().max(1));
        let buffer = rustix::buffer::spare_capacity(&mut hang_ups);
        if let Err(error) = epoll::wait(&self.epoll, buffer, Some(&Timespec::default())) {
            tracing::debug!(%error, "could not check for listeners that were shut down");
        }
        for event in hang_ups {
            self.by_key.remove(&event.data.u64());
        }
    }

    /// Forgets the listeners that the kernel has dropped from the epoll set.
    fn forget_closed(&mut self) {
        let fdinfo = format!("/proc/self/fdinfo/{}", self.epoll.as_raw_fd());
        let open_keys: BTreeSet<u64> = match std::fs::read_to_string(fdinfo) {
            Ok(text) => text.lines().filter_map(key_on_line).collect(),
            Err(error) => {
                // No listener is known to be alive, so none may be connected to.
                tracing::debug!(%error, "could not list the open listeners");
                BTreeSet::new()
            }
        };
        self.by_key.retain(|key, _| open_keys.contains(key));
    }
}

/// The key on a line of an epoll set's `fdinfo`, such as `tfd: 5 events: 40000018 data: 1f pos:0`.
fn key_on_line(line: &str) -> Option<u64> {
    let (_, after_label) = line.split_once("data:")?;
    let hexadecimal = after_label.split_whitespace().next()?;
    u64::from_str_radix(hexadecimal, 16).ok()
}
