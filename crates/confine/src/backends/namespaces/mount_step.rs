//! The steps that build a sandbox's root. `mount_plan` lists them, and `new_root` carries them out.

use std::ffi::{CStr, CString};
use std::fmt;

use rustix::fs::RawMode;
use rustix::mount::MountAttrFlags;

/// One change to the new root. Paths inside it are absolute, and no step follows a link.
#[derive(Debug, Clone)]
pub(super) enum MountStep {
    Create { parent: CString, name: CString, node: Node },
    Mount(Mount),
}

/// Something to create.
#[derive(Debug, Clone)]
pub(super) enum Node {
    Directory(RawMode),
    File {
        mode: RawMode,
        contents: Vec<u8>,
    },
    /// A symbolic link with this target.
    Link(CString),
}

#[derive(Debug, Clone)]
pub(super) struct Mount {
    pub(super) source: MountSource,
    /// A path in the new root, which must exist.
    pub(super) target: CString,
    pub(super) attributes: MountAttrFlags,
}

#[derive(Debug, Clone)]
pub(super) enum MountSource {
    /// A bind mount of a path on the host.
    Host(CString),
    /// A bind mount of a path in the new root.
    NewRoot(CString),
    FileSystem(FileSystem),
}

/// A file system to create.
#[derive(Debug, Clone, Copy)]
pub(super) struct FileSystem {
    pub(super) kind: &'static CStr,
    /// The name and value of each mount option.
    pub(super) options: &'static [(&'static CStr, &'static CStr)],
}

impl Mount {
    pub(super) fn is_read_only(&self) -> bool {
        self.attributes.contains(MountAttrFlags::MOUNT_ATTR_RDONLY)
    }
}

impl MountStep {
    /// Runs in the caller. A file's contents are never logged.
    pub(super) fn log(&self) {
        let mount = match self {
            Self::Create { parent, name, .. } => return tracing::trace!(?parent, ?name, "create"),
            Self::Mount(mount) => mount,
        };
        let access = if mount.is_read_only() { "read" } else { "write" };
        let target = &mount.target;
        match &mount.source {
            MountSource::Host(source) => {
                tracing::debug!(kind = "bind", ?source, ?target, access, "mount");
            }
            MountSource::NewRoot(source) => {
                tracing::debug!(kind = "bind inside", ?source, ?target, access, "mount");
            }
            MountSource::FileSystem(new) => {
                tracing::debug!(kind = ?new.kind, ?target, access, "mount");
            }
        }
    }
}

/// Completes the sentence "could not ...".
impl fmt::Display for MountStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Create { parent, name, .. } => write!(f, "create {name:?} in {parent:?}"),
            Self::Mount(Mount { source: MountSource::Host(path), .. }) => {
                write!(f, "mount {path:?}")
            }
            Self::Mount(Mount { target, .. }) => write!(f, "mount over {target:?}"),
        }
    }
}
