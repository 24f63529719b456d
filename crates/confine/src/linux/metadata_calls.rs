//! The calls that change a file's metadata: what each changes, and how it names its file.

use std::ffi::c_long;
use std::os::fd::OwnedFd;

use rustix::io::{Errno, Result};

use super::notification::{LastLink, Notification};

/// `fchmodat2`, which has this number on every architecture.
pub(crate) const SYS_FCHMODAT2: c_long = 452;

/// The owner or group that `chown` takes to mean "leave it as it is".
const UNCHANGED_ID: u32 = u32::MAX;

/// What a call changes.
#[derive(Clone, Copy)]
pub(crate) enum Attribute {
    Mode,
    Owner,
    Times,
    Length,
    SetExtended,
    RemoveExtended,
}

/// How the first arguments of a call name its file. The new values come right after them.
#[derive(Clone, Copy)]
pub(crate) enum FileArguments {
    Descriptor,
    Path(LastLink),
    /// A directory and a path, as in `fchownat`. Some calls also have `AT_*` flags.
    DirectoryAndPath {
        flags_index: Option<usize>,
    },
}

impl FileArguments {
    pub(crate) fn count(self) -> usize {
        match self {
            Self::Descriptor | Self::Path(_) => 1,
            Self::DirectoryAndPath { .. } => 2,
        }
    }
}

pub(crate) fn classify(syscall: c_long) -> Option<(Attribute, FileArguments)> {
    let at = |flags_index| FileArguments::DirectoryAndPath { flags_index };
    Some(match syscall {
        libc::SYS_fchmod => (Attribute::Mode, FileArguments::Descriptor),
        libc::SYS_fchmodat => (Attribute::Mode, at(None)),
        SYS_FCHMODAT2 => (Attribute::Mode, at(Some(3))),
        libc::SYS_fchown => (Attribute::Owner, FileArguments::Descriptor),
        libc::SYS_fchownat => (Attribute::Owner, at(Some(4))),
        libc::SYS_utimensat => (Attribute::Times, at(Some(3))),
        libc::SYS_setxattr => (Attribute::SetExtended, FileArguments::Path(LastLink::Follow)),
        libc::SYS_lsetxattr => (Attribute::SetExtended, FileArguments::Path(LastLink::NoFollow)),
        libc::SYS_fsetxattr => (Attribute::SetExtended, FileArguments::Descriptor),
        libc::SYS_removexattr => (Attribute::RemoveExtended, FileArguments::Path(LastLink::Follow)),
        libc::SYS_lremovexattr => {
            (Attribute::RemoveExtended, FileArguments::Path(LastLink::NoFollow))
        }
        libc::SYS_fremovexattr => (Attribute::RemoveExtended, FileArguments::Descriptor),
        libc::SYS_truncate => (Attribute::Length, FileArguments::Path(LastLink::Follow)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chmod => (Attribute::Mode, FileArguments::Path(LastLink::Follow)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chown => (Attribute::Owner, FileArguments::Path(LastLink::Follow)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_lchown => (Attribute::Owner, FileArguments::Path(LastLink::NoFollow)),
        _ => return None,
    })
}

/// Finds a path from one of the target's descriptors, as [`Notification::open_path`] does.
type OpenPath = fn(&Notification, i32, &[u8], LastLink) -> Result<OwnedFd>;

/// Opens the file that `call` names, with `O_PATH`.
pub(crate) fn open_file(
    call: &Notification,
    arguments: FileArguments,
    open_path: OpenPath,
) -> Result<OwnedFd> {
    match arguments {
        FileArguments::Descriptor => open_descriptor(call, call.int_arg(0)),
        FileArguments::Path(last_link) => {
            let path = call.read_path(call.arg(0))?;
            if path.is_empty() {
                return Err(Errno::NOENT);
            }
            open_path(call, libc::AT_FDCWD, &path, last_link)
        }
        FileArguments::DirectoryAndPath { flags_index } => {
            let directory = call.int_arg(0);
            let path_address = call.arg(1);
            // `futimens` is a call to `utimensat` with a null path.
            if path_address == 0 && directory >= 0 {
                return open_descriptor(call, directory);
            }

            let flags = flags_index.map_or(0, |index| call.int_arg(index));
            let path = call.read_path(path_address)?;
            if path.is_empty() && flags & libc::AT_EMPTY_PATH == 0 {
                return Err(Errno::NOENT);
            }
            let follows = flags & libc::AT_SYMLINK_NOFOLLOW == 0;
            let last_link = if follows { LastLink::Follow } else { LastLink::NoFollow };
            open_path(call, directory, &path, last_link)
        }
    }
}

fn open_descriptor(call: &Notification, number: i32) -> Result<OwnedFd> {
    // A negative number could be `AT_FDCWD`, and be taken for the working directory.
    if number < 0 {
        return Err(Errno::BADF);
    }
    call.open_path(number, b"", LastLink::Follow)
}

/// The user or group id in an argument of `chown`, unless it is to stay as it is.
pub(crate) fn new_id(argument: u64) -> Option<u32> {
    match argument as u32 {
        UNCHANGED_ID => None,
        id => Some(id),
    }
}
