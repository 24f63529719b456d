//! Gives up privileges for good. Nothing here allocates.

use rustix::io::{Errno, Result};
use rustix::process::DumpableBehavior;
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::sys;

/// Drops every capability of the calling thread.
pub(crate) fn drop_capabilities() -> Result<()> {
    // With an empty bounding set, not even root regains a capability by executing a program. Only a
    // holder of CAP_SETPCAP can empty it, and `no_new_privs` does as much for everyone else.
    if rustix::thread::capabilities(None)?.effective.contains(CapabilitySet::SETPCAP) {
        clear_bounding_set()?;
    }
    let none = CapabilitySet::empty();
    let empty_sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    rustix::thread::set_capabilities(None, empty_sets)
}

fn clear_bounding_set() -> Result<()> {
    // This counts up until the kernel refuses, so it also drops capabilities newer than this code.
    for capability in 0.. {
        match sys::drop_bounding_capability(capability) {
            Ok(()) => {}
            Err(Errno::INVAL) if capability > 0 => break,
            Err(errno) => return Err(errno),
        }
    }
    Ok(())
}

/// Keeps other processes of this user from tracing this one, or reading its memory and descriptors.
pub(crate) fn forbid_tracing() -> Result<()> {
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
}
