//! This process's resource limits, which its children inherit.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Raises the limit on open descriptors to the hard one, if the system lets it.
pub fn raise_descriptor_limit() {
    let hard_limit = getrlimit(Resource::Nofile).maximum;
    let raised = Rlimit { current: hard_limit, maximum: hard_limit };
    if let Err(error) = setrlimit(Resource::Nofile, raised) {
        tracing::debug!(%error, "could not raise the limit on open descriptors");
    }
}

/// Turns core dumps off for good.
pub fn forbid_core_dumps() -> rustix::io::Result<()> {
    // One byte is too small for a core file. Where the kernel pipes cores to a program, it takes a
    // limit of 1 to mean "no dump", and ignores a limit of 0.
    const ONE_BYTE: u64 = 1;

    let limit = match getrlimit(Resource::Core).maximum {
        Some(hard_limit) => hard_limit.min(ONE_BYTE),
        None => ONE_BYTE,
    };
    setrlimit(Resource::Core, Rlimit { current: Some(limit), maximum: Some(limit) })
}
