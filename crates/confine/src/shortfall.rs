//! What a backend enforces only in part.

use std::fmt;

/// Something that a backend enforces only in part, on this host.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shortfall {
    /// Nothing can refuse a connection to a Unix socket that the sandbox can see: the kernel is
    /// older than 7.1, and no seccomp supervisor can check its calls either. Sockets that are bound
    /// when the facts are gathered are hidden, unless they were bound by a relative path or in
    /// another network namespace.
    SocketsInGrants,
    /// Nothing inside a write grant can be hidden or kept read-only. A policy that asks is refused.
    NoCovers,
    /// The sandbox's own directories are not where the policy puts them. See
    /// [`Child::locate`](crate::Child::locate).
    NoMounts,
    /// The sandbox can learn whether any path exists, and its size and times.
    MetadataVisible,
    /// The sandbox can list the host's processes, with their command lines.
    ProcessesVisible,
    /// The ports that the sandbox listens on are the host's own, on loopback.
    SharedLoopback,
    /// The kinds of shared memory and IPC that cannot be kept apart from the host's are refused.
    NoSharedMemory,
    /// The sandbox cannot listen on a TCP port, since its ports could not be told from the host's.
    NoListening,
    /// A process that starts a session of its own outlives the sandbox. It stays confined.
    Survivors,
}

impl Shortfall {
    #[cfg(target_os = "linux")]
    pub(crate) const OF_LANDLOCK: [Self; 6] = [
        Self::NoCovers,
        Self::NoMounts,
        Self::MetadataVisible,
        Self::ProcessesVisible,
        Self::SharedLoopback,
        Self::NoSharedMemory,
    ];

    pub(crate) const OF_SEATBELT: [Self; 4] =
        [Self::NoMounts, Self::MetadataVisible, Self::NoListening, Self::Survivors];
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SocketsInGrants => {
                "a host socket inside a grant is hidden only if it is listed at launch \
                 (to refuse them all takes Linux 7.1, or 5.19 with no other seccomp supervisor, \
                 `pidfd_getfd` allowed and `kernel.yama.ptrace_scope` below 3)"
            }
            Self::NoCovers => "nothing inside a write grant can be hidden or kept read-only",
            Self::NoMounts => "the private home and /tmp are at other paths, which HOME and TMPDIR name",
            Self::MetadataVisible => "any path's existence, size, times and changes can be seen",
            Self::ProcessesVisible => "the host's processes can be listed, with their command lines",
            Self::SharedLoopback => "a port that the sandbox listens on is one of the host's loopback",
            Self::NoSharedMemory => "System V IPC and message queues are refused, and /dev/shm serves only shared memory and semaphores",
            Self::NoListening => "the sandbox cannot listen on a TCP port",
            Self::Survivors => "a process that starts a session of its own outlives the sandbox, still confined",
        })
    }
}
