//! Changes a file's mode, owner, times, length or extended attributes for the sandbox, if the file is
//! in a write grant. Landlock restricts none of these, except the length from ABI 3.
//!
//! The file is opened once. It is that open file which is both checked and changed.

use std::ffi::c_long;
use std::os::fd::OwnedFd;

use rustix::fs::{
    self, AtFlags, CWD, FileType, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags,
};
use rustix::io::{Errno, Result};

use crate::linux::notification::{LastLink, Notification, Response};
use crate::linux::procfs::{self, magic_link};

/// `fchmodat2`, which has this number on every architecture.
pub(super) const SYS_FCHMODAT2: c_long = 452;

/// The owner or group that `chown` takes to mean "leave it as it is".
const UNCHANGED_ID: u32 = u32::MAX;

/// The kernel's `XATTR_SIZE_MAX`.
const MAX_EXTENDED_VALUE: u64 = 65536;

/// What a call changes.
#[derive(Clone, Copy)]
enum Attribute {
    Mode,
    Owner,
    Times,
    Length,
    SetExtended,
    RemoveExtended,
}

/// How the first arguments of a call name its file. The new values come right after them.
#[derive(Clone, Copy)]
enum FileArguments {
    Descriptor,
    Path(LastLink),
    /// A directory and a path, as in `fchownat`. Some calls also have `AT_*` flags.
    DirectoryAndPath {
        flags_index: Option<usize>,
    },
}

impl FileArguments {
    fn count(self) -> usize {
        match self {
            Self::Descriptor | Self::Path(_) => 1,
            Self::DirectoryAndPath { .. } => 2,
        }
    }
}

/// Makes the change that `call` asks for, if its file `is_writable`.
pub(super) fn change(
    call: &Notification,
    is_writable: impl Fn(&OwnedFd) -> bool,
) -> Result<Response> {
    let (attribute, file_arguments) = classify(call.syscall).ok_or(Errno::NOSYS)?;
    let file = open_file(call, file_arguments)?;
    if !is_writable(&file) {
        tracing::debug!(
            syscall = call.syscall,
            path = ?procfs::current_path(&file),
            "refused to change a file's metadata outside the write grants"
        );
        return Err(Errno::ACCESS);
    }

    let file_type = FileType::from_raw_mode(fs::fstat(&file)?.st_mode);
    let value = call.arg(file_arguments.count());
    match attribute {
        Attribute::Mode if file_type == FileType::Symlink => return Err(Errno::OPNOTSUPP),
        Attribute::Mode => fs::chmod(magic_link(&file), Mode::from_raw_mode(value as u32))?,
        Attribute::Owner => {
            let owner = new_id(value).map(Uid::from_raw);
            let group = new_id(call.arg(file_arguments.count() + 1)).map(Gid::from_raw);
            fs::chownat(&file, "", owner, group, AtFlags::EMPTY_PATH)?;
        }
        Attribute::Times => {
            let times = read_times(call, value)?;
            fs::utimensat(CWD, magic_link(&file), &times, AtFlags::empty())?;
        }
        Attribute::Length if file_type != FileType::RegularFile => return Err(Errno::INVAL),
        Attribute::Length => {
            let flags = OFlags::WRONLY | OFlags::CLOEXEC;
            fs::ftruncate(fs::open(magic_link(&file), flags, Mode::empty())?, value)?;
        }
        // These take a name, and to set it a value, its length and flags.
        Attribute::SetExtended if call.arg(3) > MAX_EXTENDED_VALUE => return Err(Errno::TOOBIG),
        Attribute::SetExtended => {
            let contents = call.read_bytes(call.arg(2), call.arg(3) as usize)?;
            let flags = XattrFlags::from_bits_retain(call.int_arg(4).cast_unsigned());
            fs::setxattr(magic_link(&file), call.read_path(value)?, &contents, flags)?;
        }
        Attribute::RemoveExtended => fs::removexattr(magic_link(&file), call.read_path(value)?)?,
    }
    Ok(Response::Success)
}

fn classify(syscall: c_long) -> Option<(Attribute, FileArguments)> {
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

/// Opens the file that `call` names, with `O_PATH`.
fn open_file(call: &Notification, arguments: FileArguments) -> Result<OwnedFd> {
    match arguments {
        FileArguments::Descriptor => open_descriptor(call, call.int_arg(0)),
        FileArguments::Path(last_link) => {
            let path = call.read_path(call.arg(0))?;
            if path.is_empty() {
                return Err(Errno::NOENT);
            }
            call.open_path(libc::AT_FDCWD, &path, last_link)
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
            call.open_path(directory, &path, last_link)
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
fn new_id(argument: u64) -> Option<u32> {
    match argument as u32 {
        UNCHANGED_ID => None,
        id => Some(id),
    }
}

/// Reads the two `struct timespec` at `address`. A null address means the present time.
fn read_times(call: &Notification, address: u64) -> Result<Timestamps> {
    if address == 0 {
        let now = Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW };
        return Ok(Timestamps { last_access: now, last_modification: now });
    }

    let bytes = call.read_bytes(address, size_of::<[i64; 4]>())?;
    let &[access_sec, access_nsec, modification_sec, modification_nsec] = bytes.as_chunks().0
    else {
        return Err(Errno::FAULT);
    };
    let timespec = |seconds, nanoseconds| Timespec {
        tv_sec: i64::from_ne_bytes(seconds),
        tv_nsec: i64::from_ne_bytes(nanoseconds),
    };
    Ok(Timestamps {
        last_access: timespec(access_sec, access_nsec),
        last_modification: timespec(modification_sec, modification_nsec),
    })
}
