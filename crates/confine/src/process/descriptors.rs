//! Keeps this crate's descriptors out of the three numbers that the command's streams will take.
//!
//! A caller may have closed its own standard streams, and a new descriptor would then get one of
//! their numbers. Nothing here allocates.

use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};

use rustix::io::Result;

/// The lowest number that is not a standard stream's.
pub(super) const FIRST_AFTER_STDIO: RawFd = 3;

/// A copy of `fd` that is above the standard streams, and closes on exec.
pub(crate) fn duplicate(fd: impl AsFd) -> Result<OwnedFd> {
    rustix::io::fcntl_dupfd_cloexec(fd, FIRST_AFTER_STDIO)
}

/// Moves `fd` above the standard streams. On macOS it is always moved, since that is also what makes
/// it close on exec.
pub(crate) fn above_stdio(fd: OwnedFd) -> Result<OwnedFd> {
    if cfg!(target_os = "linux") && fd.as_raw_fd() >= FIRST_AFTER_STDIO {
        return Ok(fd);
    }
    duplicate(fd)
}
