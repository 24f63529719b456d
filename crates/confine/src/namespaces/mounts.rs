//! Builds the new root and enters it. Runs in the clone.

use std::ffi::CStr;
use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, RenameFlags, ResolveFlags};
use rustix::io::{Errno, Result};
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags as Attr, MountPropagationFlags, MoveMountFlags,
    OpenTreeFlags, UnmountFlags,
};

use super::root::{Node, Source, Step};
use crate::linux::sys;

/// The sandbox's root, while the host's is still this process's own.
pub(super) struct NewRoot(OwnedFd);

impl NewRoot {
    /// Stacks an empty root on the host's. Absolute paths still start beneath it, on the host.
    pub(super) fn create() -> Result<Self> {
        // A mount that the host makes later must not appear, writable, inside a read-only grant.
        mount::mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        let attributes = Attr::MOUNT_ATTR_NOSUID | Attr::MOUNT_ATTR_NODEV;
        let root = new_file_system(c"tmpfs", &[(c"mode", c"755")], attributes)?;
        mount::move_mount(&root, c"", CWD, c"/", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
        Ok(Self(root))
    }

    /// The root of the sandbox that this process has joined.
    pub(super) fn current() -> Result<Self> {
        open_host(c"/").map(Self)
    }

    /// Applies a step that mounts, unless its place is mounted over already. Says whether it did.
    pub(super) fn apply_if_bare(&self, step: &Step) -> Result<bool> {
        let Step::Mount { at, attributes, .. } = step else { return Ok(false) };
        let place =
            self.open(at).map_err(|it| if it == Errno::NOTDIR { Errno::NOENT } else { it })?;
        let stat = fs::statx(place, c"", AtFlags::EMPTY_PATH, fs::StatxFlags::TYPE)?;
        // Only a private copy is writable, and it stands in for nothing but a directory.
        let is_copy = !attributes.contains(Attr::MOUNT_ATTR_RDONLY);
        let is_directory = FileType::from_raw_mode(stat.stx_mode.into()) == FileType::Directory;
        if stat.stx_attributes.contains(fs::StatxAttributes::MOUNT_ROOT)
            || (is_copy && !is_directory)
        {
            Ok(false)
        } else {
            self.apply(step).map(|()| true)
        }
    }

    pub(super) fn apply(&self, step: &Step) -> Result<()> {
        match step {
            Step::Make { parent, name, node } => make(self.open(parent)?.as_fd(), name, node),
            Step::Mount { source, at, attributes } => {
                let mount = match source {
                    Source::Host(path) => copy_of(&open_host(path)?, *attributes)?,
                    Source::Inside(path) => copy_of(&self.open(path)?, *attributes)?,
                    Source::New(kind, options) => new_file_system(kind, options, *attributes)?,
                };
                self.attach(&mount, at)
            }
        }
    }

    pub(super) fn mount_proc(&self, read_only: bool) -> Result<()> {
        let mut attributes =
            Attr::MOUNT_ATTR_NOSUID | Attr::MOUNT_ATTR_NODEV | Attr::MOUNT_ATTR_NOEXEC;
        attributes.set(Attr::MOUNT_ATTR_RDONLY, read_only);
        self.attach(&new_file_system(c"proc", &[], attributes)?, c"/proc")
    }

    /// Makes this the root, read-only, and lets go of the host's.
    pub(super) fn enter(self) -> Result<()> {
        sys::restrict_mount(self.0.as_fd(), Attr::MOUNT_ATTR_RDONLY, false)?;
        rustix::process::fchdir(&self.0)?;
        rustix::process::pivot_root(c".", c".")?;
        mount::unmount(c".", UnmountFlags::DETACH)?;
        rustix::process::chdir(c"/")
    }

    fn open(&self, path: &CStr) -> Result<OwnedFd> {
        open_without_links(self.0.as_fd(), path, ResolveFlags::IN_ROOT)
    }

    fn attach(&self, mount: &OwnedFd, at: &CStr) -> Result<()> {
        let flags =
            MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        mount::move_mount(mount, c"", self.open(at)?, c"", flags)
    }
}

/// Planned paths are real. A link in one was put there since, and must not be followed.
fn open_host(path: &CStr) -> Result<OwnedFd> {
    open_without_links(CWD, path, ResolveFlags::empty())
}

/// A link in the last place is opened itself; one in any other place is an error.
pub(super) fn open_without_links(
    start: BorrowedFd<'_>,
    path: &CStr,
    resolve: ResolveFlags,
) -> Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fs::openat2(start, path, flags, Mode::empty(), resolve | ResolveFlags::NO_SYMLINKS)
}

fn copy_of(source: &OwnedFd, attributes: Attr) -> Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_EMPTY_PATH;
    let copy = mount::open_tree(source, c"", flags)?;
    sys::restrict_mount(copy.as_fd(), attributes, true)?;
    Ok(copy)
}

fn new_file_system(kind: &CStr, options: &[(&CStr, &CStr)], attributes: Attr) -> Result<OwnedFd> {
    let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    mount::fsconfig_set_string(&context, c"source", kind)?;
    for (name, value) in options {
        mount::fsconfig_set_string(&context, *name, *value)?;
    }
    mount::fsconfig_create(&context)?;
    mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)
}

/// Creates a node. A substitute directory outlives its sandbox, so an earlier command may have left
/// anything in the node's place, and another launch may be making the same node now.
fn make(parent: BorrowedFd<'_>, name: &CStr, node: &Node) -> Result<()> {
    for _ in 0..8 {
        match create(parent, name, node) {
            Err(Errno::EXIST) => {}
            result => return result,
        }
        match keep_or_displace(parent, name, node) {
            Ok(true) => return Ok(()),
            Ok(false) | Err(Errno::NOENT) => {}
            Err(errno) => return Err(errno),
        }
    }
    Err(Errno::EXIST)
}

fn create(parent: BorrowedFd<'_>, name: &CStr, node: &Node) -> Result<()> {
    match node {
        Node::Directory(mode) => fs::mkdirat(parent, name, Mode::from_raw_mode(*mode)),
        Node::Link(target) => fs::symlinkat(target.as_c_str(), parent, name),
        Node::File(mode, contents) => {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            write_all(&fs::openat(parent, name, flags, Mode::from_raw_mode(*mode))?, contents)
        }
    }
}

/// Returns true if what stands at `name` will do. Otherwise moves it aside, losing nothing.
fn keep_or_displace(parent: BorrowedFd<'_>, name: &CStr, node: &Node) -> Result<bool> {
    let stat = fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?;
    let fits = match (node, FileType::from_raw_mode(stat.st_mode)) {
        (Node::Directory(_), FileType::Directory) if stat.st_mode & 0o100 == 0 => {
            // Closed by an earlier command, it would bar the way to a grant.
            let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            fs::fchmod(fs::openat(parent, name, flags, Mode::empty())?, Mode::RWXU)?;
            true
        }
        (Node::Directory(_), FileType::Directory) | (Node::File(..), FileType::RegularFile) => true,
        (Node::Link(target), FileType::Symlink) => {
            let mut buffer = [0; libc::PATH_MAX as usize];
            let length = fs::readlinkat_raw(parent, name, &mut buffer[..])?;
            buffer.get(..length) == Some(target.to_bytes())
        }
        _ => false,
    };
    if !fits {
        let mut buffer = [0; 48];
        write!(&mut buffer[..], ".displaced-{}", stat.st_ino).map_err(|_| Errno::NAMETOOLONG)?;
        let aside = CStr::from_bytes_until_nul(&buffer).map_err(|_| Errno::NAMETOOLONG)?;
        fs::renameat_with(parent, name, parent, aside, RenameFlags::NOREPLACE)?;
    }
    Ok(fits)
}

pub(super) fn write_all(file: &OwnedFd, mut bytes: &[u8]) -> Result<()> {
    while !bytes.is_empty() {
        let written = rustix::io::write(file, bytes)?;
        bytes = bytes.get(written..).filter(|_| written > 0).ok_or(Errno::IO)?;
    }
    Ok(())
}
