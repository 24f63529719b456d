//! A path that a rule names, and the checks that need to know nothing about other rules.

use std::io;
use std::path::Path;

use super::is_reserved;
use crate::Error;
use crate::resolve::{Found, Resolved};

/// A path that a rule names, and where it leads on the host.
#[derive(Clone, Copy)]
pub(super) struct RulePath<'a> {
    /// The path as the policy has it. Errors quote this.
    pub(super) spelling: &'a Path,
    pub(super) resolved: &'a Resolved,
}

impl<'a> RulePath<'a> {
    pub(super) fn real(self) -> &'a Path {
        &self.resolved.real
    }

    pub(super) fn conflict(self, reason: &'static str) -> Error {
        Error::conflict(self.spelling, reason)
    }

    pub(super) fn check_exists(self) -> Result<(), Error> {
        let errno = match self.resolved.found {
            Found::Directory | Found::File => return Ok(()),
            Found::Missing => libc::ENOENT,
            Found::Closed => libc::EACCES,
        };
        Err(Error::unusable_path(self.spelling)(io::Error::from_raw_os_error(errno)))
    }

    /// Checks that a rule may put something at this path, whether or not it exists.
    pub(super) fn check_can_hold_entry(self) -> Result<(), Error> {
        if self.resolved.found == Found::Closed {
            // Its real path is unknown, and this reports why.
            self.check_exists()
        } else if self.real().parent().is_none() {
            Err(self.conflict("a rule cannot cover the whole file system"))
        } else if is_reserved(self.real()) {
            Err(self.conflict("the sandbox has its own in that place"))
        } else {
            Ok(())
        }
    }
}
