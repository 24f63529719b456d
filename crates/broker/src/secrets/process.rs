//! Prepares this process to hold secrets and to serve many clients.

use std::os::fd::RawFd;

use records::Refusal;

/// The first descriptor after standard input, output and error.
const FIRST_EXTRA_DESCRIPTOR: RawFd = 3;

/// Keeps the user's other processes out of this one's memory. Call it before reading any secret.
pub(crate) fn shield_process() -> Result<(), Refusal> {
    platform::forbid_debuggers().map_err(Refusal::io("shield the session from other processes"))
}

/// Raises the limit on open files, and turns core dumps off. Call it after starting the agent's
/// shim, because the agent is to keep the user's own limits.
pub(crate) fn adjust_limits() {
    // Each connection costs two descriptors, and each call of a tool twenty.
    platform::raise_descriptor_limit();
    // `shield_process` has already stopped core dumps on most hosts. Some dump such a process anyway.
    if let Err(error) = platform::forbid_core_dumps() {
        tracing::debug!(%error, "could not turn core dumps off");
    }
}

/// Closes every descriptor but the standard three. Call it before this process opens anything.
///
/// A background process that kept its starter's pipes open would keep their readers waiting.
pub(crate) fn close_inherited_descriptors() {
    let descriptors = match open_descriptors() {
        Ok(descriptors) => descriptors,
        Err(error) => {
            tracing::debug!(%error, "could not list the inherited descriptors");
            return;
        }
    };
    for descriptor in descriptors {
        // The list includes the descriptor that was used to read it, which is closed already.
        if descriptor >= FIRST_EXTRA_DESCRIPTOR
            && let Err(error) = nix::unistd::close(descriptor)
        {
            tracing::trace!(descriptor, %error, "did not close a descriptor");
        }
    }
}

fn open_descriptors() -> std::io::Result<Vec<RawFd>> {
    let directory = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };
    let mut descriptors = Vec::new();
    for entry in std::fs::read_dir(directory)? {
        if let Ok(descriptor) = entry?.file_name().to_string_lossy().parse() {
            descriptors.push(descriptor);
        }
    }
    Ok(descriptors)
}
