//! Builds the sandbox's root and enters it.
//!
//! All of this file runs after a fork, so none of it may allocate, lock, log or unwind.

use std::ffi::CStr;
use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, RenameFlags, Stat};
use rustix::io::{Errno, Result};
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags,
    OpenTreeFlags, UnmountFlags,
};

use super::mount_step::{FileSystem, Mount, MountSource, MountStep, Node};
use super::paths::{ATTEMPTS, open_no_links, open_no_links_in};
use crate::linux::sys;

const ROOT: FileSystem = FileSystem { kind: c"tmpfs", options: &[(c"mode", c"755")] };
const ROOT_ATTRIBUTES: MountAttrFlags =
    MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
const PROC: FileSystem = FileSystem { kind: c"proc", options: &[] };
const PROC_ATTRIBUTES: MountAttrFlags = ROOT_ATTRIBUTES.union(MountAttrFlags::MOUNT_ATTR_NOEXEC);

const CLONE_FLAGS: OpenTreeFlags = OpenTreeFlags::OPEN_TREE_CLONE
    .union(OpenTreeFlags::OPEN_TREE_CLOEXEC)
    .union(OpenTreeFlags::AT_EMPTY_PATH);

/// How often to try to create a node whose name something else keeps taking.
const CREATE_ATTEMPTS: usize = 8;
/// Room for `.displaced-`, the digits of any inode number, and a NUL.
const DISPLACED_NAME_SIZE: usize = 48;

/// The directory that is, or will become, the sandbox's root.
pub(super) struct NewRoot(OwnedFd);

impl NewRoot {
    /// Stacks an empty root on the host's. Absolute paths still start beneath it, on the host.
    pub(super) fn create() -> Result<Self> {
        // A mount that the host makes later must not appear, writable, inside a read-only grant.
        mount::mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        let root = create_file_system(ROOT, ROOT_ATTRIBUTES)?;
        mount::move_mount(&root, c"", CWD, c"/", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
        Ok(Self(root))
    }

    /// The root of the sandbox that this process has joined.
    pub(super) fn current() -> Result<Self> {
        open_no_links(c"/").map(Self)
    }

    /// A root at this open directory.
    pub(super) fn at(directory: OwnedFd) -> Self {
        Self(directory)
    }

    /// The root's own file system, writable, on a mount that is attached nowhere.
    pub(super) fn writable_view(&self) -> Result<Self> {
        let view = mount::open_tree(&self.0, c"", CLONE_FLAGS)?;
        sys::make_mount_writable(view.as_fd())?;
        Ok(Self(view))
    }

    pub(super) fn apply(&self, step: &MountStep) -> Result<()> {
        match step {
            MountStep::Create { parent, name, node } => {
                ensure_node(self.open(parent)?.as_fd(), name, node)
            }
            MountStep::Mount(mount) => self.mount(mount),
        }
    }

    /// Makes a mount, unless its target is a mount point already, is gone, or is replaced at every
    /// attempt. Returns whether it did. The mount's source is in `sources`.
    pub(super) fn mount_if_missing(&self, mount: &Mount, sources: &Self) -> Result<bool> {
        let result = retry_if_replaced(|| {
            let target = match self.open(&mount.target) {
                Err(Errno::NOENT | Errno::NOTDIR) => return Ok(false),
                result => result?,
            };
            let stat = fs::statx(&target, c"", AtFlags::EMPTY_PATH, fs::StatxFlags::TYPE)?;
            if stat.stx_attributes.contains(fs::StatxAttributes::MOUNT_ROOT) {
                return Ok(false);
            }
            // Only a private copy is writable, and it stands in for nothing but a directory.
            let is_directory = FileType::from_raw_mode(stat.stx_mode.into()).is_dir();
            if !mount.is_read_only() && !is_directory {
                return Ok(false);
            }
            move_onto(&sources.detached_mount(mount)?, &target)?;
            Ok(true)
        });
        match result {
            // The source is gone, or the host is still replacing the target. Each replacement
            // brings another check.
            Err(Errno::NOENT) => Ok(false),
            result => result,
        }
    }

    pub(super) fn mount_writable_proc(&self) -> Result<()> {
        self.attach(&create_file_system(PROC, PROC_ATTRIBUTES)?, c"/proc")
    }

    pub(super) fn mount_read_only_proc(&self) -> Result<()> {
        let attributes = PROC_ATTRIBUTES | MountAttrFlags::MOUNT_ATTR_RDONLY;
        self.attach(&create_file_system(PROC, attributes)?, c"/proc")
    }

    /// Makes this the root, read-only, and lets go of the host's.
    pub(super) fn enter(self) -> Result<()> {
        sys::restrict_mount(self.0.as_fd(), MountAttrFlags::MOUNT_ATTR_RDONLY)?;
        // With the same directory twice, the old root is stacked on the new one. It can be detached
        // from there, and needs no directory of its own. See `pivot_root(2)`.
        rustix::process::fchdir(&self.0)?;
        rustix::process::pivot_root(c".", c".")?;
        mount::unmount(c".", UnmountFlags::DETACH)?;
        rustix::process::chdir(c"/")
    }

    pub(super) fn mount(&self, mount: &Mount) -> Result<()> {
        retry_if_replaced(|| {
            let target = self.open(&mount.target)?;
            move_onto(&self.detached_mount(mount)?, &target)
        })
    }

    fn detached_mount(&self, mount: &Mount) -> Result<OwnedFd> {
        match &mount.source {
            MountSource::Host(path) => clone_tree(&open_no_links(path)?, mount.attributes),
            MountSource::NewRoot(path) => clone_tree(&self.open(path)?, mount.attributes),
            MountSource::FileSystem(new) => create_file_system(*new, mount.attributes),
        }
    }

    /// Opens the mount at `path`. Fails with `ESTALE` if the sandbox has moved it away.
    pub(super) fn open_mount(&self, path: &CStr) -> Result<OwnedFd> {
        let mount = self.open(path)?;
        let stat = fs::statx(&mount, c"", AtFlags::EMPTY_PATH, fs::StatxFlags::TYPE)?;
        if !stat.stx_attributes.contains(fs::StatxAttributes::MOUNT_ROOT) {
            return Err(Errno::STALE);
        }
        Ok(mount)
    }

    /// Moves a mount to `target`.
    pub(super) fn attach(&self, detached: &OwnedFd, target: &CStr) -> Result<()> {
        move_onto(detached, &self.open(target)?)
    }

    pub(super) fn open(&self, path: &CStr) -> Result<OwnedFd> {
        open_no_links_in(self.0.as_fd(), path)
    }
}

/// Repeats `mount` while it fails with `ENOENT`, as it does if the host replaces the source or the
/// target once that has been opened.
///
/// `mount` must open its target before its source. Otherwise a file that is mounted on itself could
/// have its old version mounted over its new one.
pub(super) fn retry_if_replaced<T>(mut mount: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 0..ATTEMPTS {
        match mount() {
            Err(Errno::NOENT) => {}
            result => return result,
        }
    }
    Err(Errno::NOENT)
}

/// Moves a mount onto an open file or directory.
pub(super) fn move_onto(mount: &OwnedFd, target: &OwnedFd) -> Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    mount::move_mount(mount, c"", target, c"", flags)
}

/// A detached bind mount of `source` and all the mounts beneath it. It has its `attributes` before
/// it is attached, so it is never visible without them.
pub(super) fn clone_tree(source: &OwnedFd, attributes: MountAttrFlags) -> Result<OwnedFd> {
    let tree = mount::open_tree(source, c"", CLONE_FLAGS | OpenTreeFlags::AT_RECURSIVE)?;
    sys::restrict_mount_tree(tree.as_fd(), attributes)?;
    Ok(tree)
}

/// A detached mount of a new file system.
fn create_file_system(file_system: FileSystem, attributes: MountAttrFlags) -> Result<OwnedFd> {
    let context = mount::fsopen(file_system.kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    mount::fsconfig_set_string(&context, c"source", file_system.kind)?;
    for (name, value) in file_system.options {
        mount::fsconfig_set_string(&context, *name, *value)?;
    }
    mount::fsconfig_create(&context)?;
    mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)
}

/// Creates a node, or accepts one that is there already.
///
/// A substitute directory outlives its sandbox, so an earlier command may have left anything under
/// the node's name, and another launch may be creating the same node now.
fn ensure_node(parent: BorrowedFd<'_>, name: &CStr, node: &Node) -> Result<()> {
    for _ in 0..CREATE_ATTEMPTS {
        match create_node(parent, name, node) {
            Err(Errno::EXIST) => {}
            result => return result,
        }
        match reuse_or_displace(parent, name, node) {
            Ok(Existing::Reused) => return Ok(()),
            Ok(Existing::Displaced) | Err(Errno::NOENT) => {}
            Err(errno) => return Err(errno),
        }
    }
    Err(Errno::EXIST)
}

fn create_node(parent: BorrowedFd<'_>, name: &CStr, node: &Node) -> Result<()> {
    match node {
        Node::Directory(mode) => fs::mkdirat(parent, name, Mode::from_raw_mode(*mode)),
        Node::Link(target) => fs::symlinkat(target.as_c_str(), parent, name),
        Node::File { mode, contents } => {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let file = fs::openat(parent, name, flags, Mode::from_raw_mode(*mode))?;
            write_all(&file, contents)
        }
    }
}

/// What was done with something that already had a node's name.
enum Existing {
    Reused,
    Displaced,
}

/// Keeps what is at `name` if it can serve as `node`. Otherwise moves it aside, and loses nothing.
fn reuse_or_displace(parent: BorrowedFd<'_>, name: &CStr, node: &Node) -> Result<Existing> {
    let stat = fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?;
    match (node, FileType::from_raw_mode(stat.st_mode)) {
        (Node::Directory(_), FileType::Directory) => {
            // A directory that an earlier command has closed would block the path to a grant.
            if !Mode::from_raw_mode(stat.st_mode).contains(Mode::XUSR) {
                let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
                fs::fchmod(fs::openat(parent, name, flags, Mode::empty())?, Mode::RWXU)?;
            }
            Ok(Existing::Reused)
        }
        (Node::File { .. }, FileType::RegularFile) => Ok(Existing::Reused),
        (Node::Link(target), FileType::Symlink) if is_link_to(parent, name, target)? => {
            Ok(Existing::Reused)
        }
        _ => {
            displace(parent, name, &stat)?;
            Ok(Existing::Displaced)
        }
    }
}

fn is_link_to(parent: BorrowedFd<'_>, name: &CStr, target: &CStr) -> Result<bool> {
    let mut buffer = [0; libc::PATH_MAX as usize];
    let length = fs::readlinkat_raw(parent, name, &mut buffer[..])?;
    Ok(buffer.get(..length) == Some(target.to_bytes()))
}

/// Renames `name` to `.displaced-<inode>`.
fn displace(parent: BorrowedFd<'_>, name: &CStr, stat: &Stat) -> Result<()> {
    let mut buffer = [0; DISPLACED_NAME_SIZE];
    write!(&mut buffer[..], ".displaced-{}", stat.st_ino).map_err(|_| Errno::NAMETOOLONG)?;
    let new_name = CStr::from_bytes_until_nul(&buffer).map_err(|_| Errno::NAMETOOLONG)?;
    fs::renameat_with(parent, name, parent, new_name, RenameFlags::NOREPLACE)
}

/// Like [`Write::write_all`], with an error that can be sent to the caller.
pub(super) fn write_all(file: &OwnedFd, mut bytes: &[u8]) -> Result<()> {
    while !bytes.is_empty() {
        let written = rustix::io::write(file, bytes)?;
        if written == 0 {
            return Err(Errno::IO);
        }
        bytes = bytes.get(written..).ok_or(Errno::IO)?;
    }
    Ok(())
}
