//! Files, directories and file systems.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, FileType, Mode, OFlags, RawDir, ResolveFlags, Stat};
use rustix::io::Result;

use crate::stat::mode_with_rights;

/// The `statfs(2)` types of the file systems that keep an inode's number and time of birth.
const STABLE_FILE_SYSTEMS: [u32; 7] = [
    0xef53,      // ext4
    0x5846_5342, // XFS
    0x9123_683e, // Btrfs
    0x2fc1_2fc1, // ZFS
    0xf2f5_2010, // F2FS
    0xca45_1a4e, // bcachefs
    0x0102_1994, // tmpfs
];

/// The `statfs(2)` types of the file systems whose files another machine may stamp.
const REMOTE_FILE_SYSTEMS: [u32; 10] = [
    0x6969,      // NFS
    0x517b,      // SMB
    0xff53_4d42, // CIFS
    0xfe53_4d42, // SMB2
    0x0102_1997, // 9P
    0x00c3_6400, // Ceph
    0x6573_5546, // FUSE
    0x5346_414f, // AFS
    0x0bd0_0bd0, // Lustre
    0x786f_4256, // VirtualBox's shared folders
];

/// Opens `path`, and fails with `ELOOP` if any part of it is a link.
pub fn open_without_links(directory: impl AsFd, path: &Path, flags: OFlags) -> Result<OwnedFd> {
    fs::openat2(directory, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// Whether files on the file system of `path` keep their inode's number and time of birth for life.
///
/// An overlay changes the time when it copies a directory up. FAT, FUSE and network file systems
/// may make up new numbers at each mount.
pub fn keeps_file_identities(path: &Path) -> bool {
    fs::statfs(path).is_ok_and(|system| STABLE_FILE_SYSTEMS.contains(&(system.f_type as u32)))
}

/// Whether this machine's own clock stamps the files there. A server's may be ahead of it.
pub fn has_local_clock(path: &Path) -> bool {
    fs::statfs(path).is_ok_and(|system| !REMOTE_FILE_SYSTEMS.contains(&(system.f_type as u32)))
}

/// Undoes a `chmod` that shut this user out of a file or directory of theirs. It follows no link.
/// Returns the file's status from before the change.
pub fn restore_access(directory: impl AsFd, path: &Path, rights: Mode) -> Result<Stat> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let file = open_without_links(directory, path, flags)?;
    let stat = fs::fstat(&file)?;
    if let Some(mode) = mode_with_rights(&stat, rights) {
        // This goes through the descriptor, because a link could be swapped in under the name.
        fs::chmod(proc_link_to(&file), mode)?;
    }
    Ok(stat)
}

/// Calls `visit` with the name and type of every entry, `.` and `..` included. It allocates nothing.
pub fn visit_entries(directory: impl AsFd, mut visit: impl FnMut(&[u8], FileType)) -> Result<()> {
    let mut buffer = [MaybeUninit::uninit(); 32 << 10];
    let mut entries = RawDir::new(directory, &mut buffer);
    while let Some(entry) = entries.next().transpose()? {
        visit(entry.file_name().to_bytes(), entry.file_type());
    }
    Ok(())
}

/// The name of one entry that is a regular file, found without listing the whole directory.
pub fn any_file_in(directory: impl AsFd) -> Result<Option<Vec<u8>>> {
    let mut buffer = [MaybeUninit::uninit(); 512];
    let mut entries = RawDir::new(directory, &mut buffer);
    while let Some(entry) = entries.next().transpose()? {
        if entry.file_type() == FileType::RegularFile {
            return Ok(Some(entry.file_name().to_bytes().to_vec()));
        }
    }
    Ok(None)
}

/// Where an open directory is now.
pub fn path_of(directory: impl AsFd) -> std::io::Result<PathBuf> {
    std::fs::read_link(proc_link_to(&directory))
}

/// Waits until all that was written to a file's file system is on the disk.
pub fn sync_file_system(file: impl AsFd) -> Result<()> {
    fs::syncfs(file)
}

/// Gives `copy` the contents of `original` by sharing its blocks, if the file system can.
pub fn reflink(copy: impl AsFd, original: impl AsFd) -> Result<()> {
    fs::ioctl_ficlone(copy, original)
}

/// Makes a FIFO that only its owner can open.
pub fn create_fifo(directory: impl AsFd, name: &[u8]) -> Result<()> {
    fs::mknodat(directory, name, FileType::Fifo, Mode::RUSR | Mode::WUSR, 0)
}

fn proc_link_to(fd: &impl AsFd) -> String {
    format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd())
}
