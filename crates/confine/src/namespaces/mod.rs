//! The `namespaces` backend.
//!
//! The caller compiles a [`Recipe`] and clones itself into new namespaces. The clone applies the
//! recipe (`apply`), and then serves as PID 1.

mod apply;
mod covers;
mod diagnose;
mod loopback;
mod mounts;
mod recipe;
mod root;
mod sockets;
mod walls;

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::net::SocketType;

pub(crate) use self::covers::Covers;
pub(crate) use self::recipe::Recipe;
pub(crate) use self::sockets::Guard;
use crate::child::Parts;
use crate::process::Process;
use crate::process::wire::Message;
use crate::{Command, Error};

impl Recipe {
    pub(crate) fn launch(&self, command: Command) -> Result<(Process, Parts), Error> {
        let guard = self.sockets.as_ref().map(sockets::Recipe::guard).transpose()?;
        let parts = Parts::Namespaces(Covers::new(&self.covers), guard);
        Ok((Process::launch(self, command)?, parts))
    }
}

/// A socket belongs for good to the network namespace in which it was made.
pub(crate) fn socket(init: &Process, address: SocketAddr, kind: SocketType) -> io::Result<OwnedFd> {
    let request = Message::Socket { ipv6: address.is_ipv6(), stream: kind == SocketType::STREAM };
    Ok(fetch(init, request)?)
}

pub(crate) fn mount_table(init: &Process, covers: &mut Covers) -> Result<OwnedFd, Error> {
    let table = start_restorer(init, covers).and_then(|()| fetch(init, Message::Open(0)));
    table.map_err(Error::step("watch the sandbox's mounts"))
}

pub(crate) fn restore_covers(
    init: &Process,
    covers: &mut Covers,
    regardless: bool,
) -> Result<(), Error> {
    if !(covers.have_moved() || regardless) {
        return Ok(());
    }
    match start_restorer(init, covers).and_then(|()| covers.restore()) {
        // Init has exited, so there is nothing left to cover anything from.
        Ok(()) | Err(Errno::PIPE | Errno::CONNRESET) => Ok(()),
        Err(errno) => {
            Err(Error::step("cover a hidden or protected path that the host has replaced")(errno))
        }
    }
}

fn start_restorer(init: &Process, covers: &mut Covers) -> Result<(), Errno> {
    if !covers.need_restorer() {
        return Ok(());
    }
    covers.start_restorer(&covers::Namespace {
        mount_table: fetch(init, Message::Open(0))?,
        user: fetch(init, Message::Open(1))?,
        mounts: fetch(init, Message::Open(2))?,
    })
}

fn fetch(init: &Process, request: Message) -> Result<OwnedFd, Errno> {
    // The kernel drops a descriptor for which we have no room.
    init.ask(request).map_err(|failure| failure.errno)?.ok_or(Errno::MFILE)
}
