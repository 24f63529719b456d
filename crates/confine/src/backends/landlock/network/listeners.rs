//! The listeners that a sandbox may connect to, for as long as each listens.
//!
//! If we held a listener open, its port would stay taken after its owner had closed it. If we only
//! remembered its address, a program of the host could take that over, and be let through.
//! [`OpenSockets`] has neither fault. A bound Unix datagram socket counts as a listener here.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;

use rustix::io::Result;
use rustix::net::SocketType;

use super::open_sockets::OpenSockets;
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
    sockets: OpenSockets,
    /// Each listener, by the key that its socket has in `sockets`.
    by_key: BTreeMap<u64, Listener>,
    last_key: u64,
}

impl Listeners {
    pub(super) fn new() -> Result<Self> {
        Ok(Self { sockets: OpenSockets::new()?, by_key: BTreeMap::new(), last_key: 0 })
    }

    pub(super) fn add(&mut self, socket: BorrowedFd<'_>, listener: Listener) -> Result<()> {
        self.last_key += 1;
        self.sockets.add(socket, self.last_key)?;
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
        match self.sockets.newly_shut_down(self.by_key.len()) {
            Ok(keys) => self.by_key.retain(|key, _| !keys.contains(key)),
            Err(error) => {
                tracing::debug!(%error, "could not check for listeners that were shut down")
            }
        }
    }

    fn forget_closed(&mut self) {
        let open_keys = self.sockets.still_open().unwrap_or_else(|error| {
            // No listener is known to be alive, so none may be connected to.
            tracing::debug!(%error, "could not list the open listeners");
            BTreeSet::new()
        });
        self.by_key.retain(|key, _| open_keys.contains(key));
    }
}
