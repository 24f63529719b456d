//! Files, directories and file systems.

use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::{Errno, Result};

use crate::stat::mode_with_rights;

pub fn open_without_links(directory: impl AsFd, path: &Path, flags: OFlags) -> Result<OwnedFd> {
    let no_links = OFlags::from_bits_retain(libc::O_NOFOLLOW_ANY.cast_unsigned());
    fs::openat(directory, path, (flags - OFlags::NOFOLLOW) | no_links, Mode::empty())
}

/// Here a process can set the time of birth of a directory that it can write.
pub fn keeps_file_identities(_path: &Path) -> bool {
    false
}

pub fn has_local_clock(path: &Path) -> bool {
    fs::statfs(path).is_ok_and(|system| system.f_flags & libc::MNT_LOCAL.cast_unsigned() != 0)
}

pub fn restore_access(directory: impl AsFd, path: &Path, rights: Mode) -> Result<Stat> {
    let parent = match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    };
    let parent = open_without_links(directory, parent, OFlags::DIRECTORY | OFlags::CLOEXEC)?;
    let name = path.file_name().ok_or(Errno::INVAL)?;
    let stat = fs::statat(&parent, name, AtFlags::SYMLINK_NOFOLLOW)?;
    if let Some(mode) = mode_with_rights(&stat, rights) {
        fs::chmodat(&parent, name, mode, AtFlags::SYMLINK_NOFOLLOW)?;
    }
    Ok(stat)
}

pub fn visit_entries(directory: impl AsFd, mut visit: impl FnMut(&[u8], FileType)) -> Result<()> {
    for entry in fs::Dir::read_from(directory)? {
        let entry = entry?;
        visit(entry.file_name().to_bytes(), entry.file_type());
    }
    Ok(())
}

pub fn any_file_in(directory: impl AsFd) -> Result<Option<Vec<u8>>> {
    for entry in fs::Dir::read_from(directory)? {
        let entry = entry?;
        if entry.file_type() == FileType::RegularFile {
            return Ok(Some(entry.file_name().to_bytes().to_vec()));
        }
    }
    Ok(None)
}

pub fn path_of(directory: impl AsFd) -> std::io::Result<PathBuf> {
    let path = fs::getpath(directory)?;
    Ok(OsString::from_vec(path.into_bytes()).into())
}

/// There is no call for one file system alone, so this syncs them all.
pub fn sync_file_system(_file: impl AsFd) -> Result<()> {
    fs::sync();
    Ok(())
}

/// A clone is made as a new file here, and cannot be put into one that is open.
pub fn reflink(_copy: impl AsFd, _original: impl AsFd) -> Result<()> {
    Err(Errno::OPNOTSUPP)
}

/// Older releases have no `mkfifoat`, so this goes by the directory's path.
pub fn create_fifo(directory: impl AsFd, name: &[u8]) -> Result<()> {
    let mut path = fs::getpath(directory)?.into_bytes();
    path.push(b'/');
    path.extend(name);
    let mode = nix::sys::stat::Mode::S_IRUSR | nix::sys::stat::Mode::S_IWUSR;
    nix::unistd::mkfifo(path.as_slice(), mode).map_err(super::sys::to_errno)
}
