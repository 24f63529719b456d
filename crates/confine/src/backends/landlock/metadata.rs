//! Changes a file's mode, owner, times, length or extended attributes for the sandbox, if the file is
//! in a write grant. Landlock restricts none of these, except the length from ABI 3.
//!
//! The file is opened once. It is that open file which is both checked and changed.

use std::os::fd::OwnedFd;

use rustix::fs::{
    self, AtFlags, CWD, FileType, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags,
};
use rustix::io::{Errno, Result};

use crate::linux::metadata_calls::{Attribute, classify, new_id, open_file};
use crate::linux::notification::{Notification, Response};
use crate::linux::procfs::{self, magic_link};

/// The kernel's `XATTR_SIZE_MAX`.
const MAX_EXTENDED_VALUE: u64 = 65536;

/// Makes the change that `call` asks for, if its file `is_writable`.
pub(super) fn change(
    call: &Notification,
    is_writable: impl Fn(&OwnedFd) -> bool,
) -> Result<Response> {
    let (attribute, file_arguments) = classify(call.syscall).ok_or(Errno::NOSYS)?;
    let file = open_file(call, file_arguments, Notification::open_path)?;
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
