//! Turns the results of raw system calls into `Result`s, without allocating.

use std::ffi::c_long;

use rustix::io::{Errno, Result};

/// The result of a C function that returns a negative number and sets `errno` when it fails.
pub(crate) fn check(result: impl Into<c_long>) -> Result<c_long> {
    let result = result.into();
    if result < 0 { Err(last_errno()) } else { Ok(result) }
}

/// This thread's `errno`. It is never zero, which [`Errno`] cannot hold.
pub(crate) fn last_errno() -> Errno {
    Errno::from_raw_os_error(nix::errno::Errno::last_raw().max(1))
}

/// The same error as rustix names it.
pub(crate) fn from_nix(errno: nix::errno::Errno) -> Errno {
    Errno::from_raw_os_error((errno as i32).max(1))
}
