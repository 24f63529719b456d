//! The versions of Landlock, and what each can enforce.

#![cfg_attr(target_os = "macos", allow(dead_code))]

#[cfg(target_os = "linux")]
use landlock::{Access as _, AccessFs, BitFlags};

#[cfg(target_os = "linux")]
use crate::policy::Access;

/// Version 1 forbids every rename across directories, which ordinary work needs.
const OLDEST_USABLE: u32 = 2;
/// Version 10 adds rules for UDP, which each backend rules out by other means.
const NEWEST_USED: u32 = 9;

/// A version of Landlock that a sandbox can use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct LandlockAbi(u32);

impl LandlockAbi {
    /// The version to use on a kernel that offers `version`, unless that is too old.
    pub(crate) fn new(version: u32) -> Option<Self> {
        if version < OLDEST_USABLE {
            return None;
        }
        Some(Self(version.min(NEWEST_USED)))
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn of_this_kernel() -> Option<Self> {
        Self::new(crate::linux::sys::landlock_version())
    }

    #[cfg(target_os = "macos")]
    pub(crate) fn of_this_kernel() -> Option<Self> {
        None
    }

    pub(crate) fn version(self) -> u32 {
        self.0
    }

    /// Whether truncating a file needs a right.
    pub(crate) fn restricts_truncation(self) -> bool {
        self.0 >= 3
    }

    /// Whether signals can be kept from leaving the sandbox.
    pub(crate) fn scopes_signals(self) -> bool {
        self.0 >= 6
    }

    /// Whether connecting to a Unix socket that was bound outside the sandbox needs a right.
    pub(crate) fn restricts_unix_sockets(self) -> bool {
        self.0 >= 9
    }
}

#[cfg(target_os = "linux")]
impl LandlockAbi {
    /// The same version, as the `landlock` crate names it.
    pub(crate) fn for_library(self) -> landlock::ABI {
        landlock::ABI::from(self.0.cast_signed())
    }

    /// Every right over files that this version knows. A ruleset denies each one by default.
    pub(crate) fn all_rights(self) -> BitFlags<AccessFs> {
        AccessFs::from_all(self.for_library())
    }

    /// The rights of a read grant.
    pub(crate) fn read_rights(self) -> BitFlags<AccessFs> {
        AccessFs::from_read(self.for_library())
    }

    /// The rights of a write grant. It cannot make devices, or connect to the host's sockets.
    /// Sockets that the sandbox itself binds need no right.
    pub(crate) fn write_rights(self) -> BitFlags<AccessFs> {
        self.all_rights() & !(AccessFs::ResolveUnix | AccessFs::MakeChar | AccessFs::MakeBlock)
    }

    pub(crate) fn rights_of(self, access: Access) -> BitFlags<AccessFs> {
        match access {
            Access::Read => self.read_rights(),
            Access::Write => self.write_rights(),
        }
    }

    /// The rights that a rule may give on something that is not a directory.
    pub(crate) fn file_rights(self) -> BitFlags<AccessFs> {
        AccessFs::from_file(self.for_library())
    }
}

/// One word for a rule's rights, for the log.
#[cfg(target_os = "linux")]
pub(crate) fn summarize_rights(rights: BitFlags<AccessFs>) -> &'static str {
    if rights.contains(AccessFs::WriteFile) {
        "write"
    } else if rights.contains(AccessFs::ResolveUnix) {
        "connect"
    } else if rights.contains(AccessFs::ReadFile) {
        "read"
    } else {
        "list"
    }
}
