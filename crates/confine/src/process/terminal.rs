//! The pseudo-terminal that a sandbox gets in place of the user's own.

use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags};
use rustix::io::Result as SysResult;

use super::descriptors::{above_stdio, duplicate};
use crate::{Command, Error, Stdio};

const OPEN_FLAGS: OFlags = OFlags::RDWR.union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

/// Both sides of a pseudo-terminal.
#[derive(Debug)]
pub struct Terminal {
    /// The master side, which goes to the caller.
    pub controller: OwnedFd,
    /// The side that the command reads and writes.
    pub device: OwnedFd,
}

impl Terminal {
    /// Opens a terminal before the fork, if `command` needs one. This is for a backend whose rules
    /// must name the device.
    pub(crate) fn open_on_host(command: &Command) -> Result<Option<Self>, Error> {
        Self::open_if_needed(&command.stdio).map_err(Error::step("open a terminal"))
    }

    /// Opens a terminal if any stream asks for one. On Linux it does not allocate.
    pub(super) fn open_if_needed(stdio: &[Stdio; 3]) -> SysResult<Option<Self>> {
        if !stdio.iter().any(|stream| matches!(stream, Stdio::Terminal)) {
            return Ok(None);
        }
        Self::with_controller(Self::open_controller()?).map(Some)
    }

    /// The controlling side of a new terminal. It does not allocate.
    pub(super) fn open_controller() -> SysResult<OwnedFd> {
        let controller = above_stdio(rustix::fs::open(c"/dev/ptmx", OPEN_FLAGS, Mode::empty())?)?;
        rustix::pty::grantpt(&controller)?;
        rustix::pty::unlockpt(&controller)?;
        Ok(controller)
    }

    pub(super) fn with_controller(controller: OwnedFd) -> SysResult<Self> {
        let device = above_stdio(open_device(&controller)?)?;
        Ok(Self { controller, device })
    }

    pub(super) fn duplicate(&self) -> SysResult<Self> {
        Ok(Self { controller: duplicate(&self.controller)?, device: duplicate(&self.device)? })
    }
}

#[cfg(target_os = "linux")]
fn open_device(controller: &OwnedFd) -> SysResult<OwnedFd> {
    let flags = rustix::pty::OpenptFlags::from_bits_retain(OPEN_FLAGS.bits());
    rustix::pty::ioctl_tiocgptpeer(controller, flags)
}

/// This allocates, which is safe because on macOS only the caller opens a terminal.
#[cfg(target_os = "macos")]
fn open_device(controller: &OwnedFd) -> SysResult<OwnedFd> {
    let path = rustix::pty::ptsname(controller, Vec::new())?;
    rustix::fs::open(path, OPEN_FLAGS, Mode::empty())
}
