//! Turns a layout into the ordered steps that build the sandbox's root. It does no I/O.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::path::{Path, PathBuf};

use rustix::fs::RawMode;
use rustix::mount::MountAttrFlags;

use super::mount_step::{FileSystem, Mount, MountSource, MountStep, Node};
use super::paths::c_path;
use crate::Error;
use crate::layout::{Entry, FileKind, Layout};
use crate::policy::Access;

/// The sources of masks, generated files and private copies are kept here, closed to the sandbox, so
/// that they can be mounted again later.
pub(super) const SOURCES_DIRECTORY: &str = "/dev/.staged";
/// The mounts that pin paths are made here, where the sandbox's own `/proc` then hides them.
const PINS_DIRECTORY: &str = "/proc";

const DEVICES: &[&str] =
    &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

/// Each link, with its target.
const DEVICE_LINKS: &[(&str, &str)] = &[
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

const NO_SETUID: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NOSUID;
pub(super) const WRITABLE: MountAttrFlags = NO_SETUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
const READ_ONLY: MountAttrFlags = WRITABLE.union(MountAttrFlags::MOUNT_ATTR_RDONLY);
/// A device works on a read-only mount, but its owner and mode cannot be changed there.
const DEVICE: MountAttrFlags = NO_SETUID.union(MountAttrFlags::MOUNT_ATTR_RDONLY);

pub(super) const TMPFS: MountSource =
    MountSource::FileSystem(FileSystem { kind: c"tmpfs", options: &[(c"mode", c"1777")] });
const DEVPTS: MountSource = MountSource::FileSystem(FileSystem {
    kind: c"devpts",
    options: &[(c"mode", c"620"), (c"ptmxmode", c"666")],
});

/// The mode of what is closed to everyone who holds no capability.
const NO_ACCESS: RawMode = 0;

/// How to build one sandbox's root.
#[derive(Debug, Clone, Default)]
pub(super) struct MountPlan {
    pub(super) steps: Vec<MountStep>,
    pub(super) restorable: Vec<RestorableMount>,
}

/// A mount over a path of the host, which the kernel removes if the host replaces that path.
#[derive(Debug, Clone)]
pub(super) struct RestorableMount {
    pub(super) path: PathBuf,
    /// The mount that puts it back. Its source is in the new root, since the host's is gone by then.
    pub(super) remount: Mount,
}

impl MountPlan {
    pub(super) fn new(layout: &Layout) -> Result<Self, Error> {
        let mut builder = Builder::new(layout)?;
        builder.add_devices()?;
        builder.finish()
    }

    /// Like [`new`](Self::new), for a tree whose mounts will be moved into a root that is in use.
    pub(super) fn without_devices(layout: &Layout) -> Result<Self, Error> {
        let mut builder = Builder::new(layout)?;
        builder.mounts_each_file = true;
        builder.finish()
    }
}

struct Builder<'a> {
    layout: &'a Layout,
    plan: MountPlan,
    /// The paths that a step already creates.
    created: BTreeSet<PathBuf>,
    /// How often [`create_numbered`](Self::create_numbered) has been called.
    numbered_nodes: usize,
    /// Whether a generated file gets a mount even where the root could hold it.
    mounts_each_file: bool,
}

impl<'a> Builder<'a> {
    fn new(layout: &'a Layout) -> Result<Self, Error> {
        let plan = MountPlan::default();
        let mut builder = Self {
            layout,
            plan,
            created: BTreeSet::new(),
            numbered_nodes: 0,
            mounts_each_file: false,
        };
        builder.create(Path::new(PINS_DIRECTORY), Node::Directory(0o555))?;
        builder.create(Path::new(SOURCES_DIRECTORY), Node::Directory(NO_ACCESS))?;
        Ok(builder)
    }

    /// Adds the layout's entries and pins.
    fn finish(mut self) -> Result<MountPlan, Error> {
        // A parent sorts before its children, so it is mounted before they are.
        for (path, entry) in &self.layout.entries {
            self.add_entry(path, entry)?;
        }
        for (path, kind) in &self.layout.pinned {
            self.pin(path, *kind)?;
        }
        Ok(self.plan)
    }

    fn add_devices(&mut self) -> Result<(), Error> {
        for device in DEVICES {
            self.mount(Path::new(device), FileKind::File, host(device)?, DEVICE)?;
        }
        for (link, target) in DEVICE_LINKS {
            self.create(Path::new(link), Node::Link(c_path(target)?))?;
        }
        self.mount(Path::new("/dev/pts"), FileKind::Directory, DEVPTS, NO_SETUID)?;
        self.mount(Path::new("/dev/shm"), FileKind::Directory, TMPFS, WRITABLE)
    }

    fn add_entry(&mut self, path: &Path, entry: &Entry) -> Result<(), Error> {
        match entry {
            Entry::Host { access, kind } => self.add_grant(path, *access, *kind),
            Entry::Substitute { source, access } => {
                let attributes = if *access == Access::Write { WRITABLE } else { READ_ONLY };
                self.mount(path, FileKind::Directory, host(source)?, attributes)
            }
            Entry::Alias { source, .. } => {
                self.mount(path, FileKind::File, host(source)?, READ_ONLY)
            }
            Entry::Temporary => self.mount(path, FileKind::Directory, TMPFS, WRITABLE),
            Entry::Link(target) => {
                let link = Node::Link(c_path(target)?);
                if self.layout.is_inside_grant(path) {
                    self.mount_new_node(path, FileKind::File, link)
                } else {
                    self.create(path, link)
                }
            }
            Entry::File { contents, is_executable } => {
                let mode = if *is_executable { 0o555 } else { 0o444 };
                let file = Node::File { mode, contents: contents.clone() };
                if self.mounts_each_file || self.layout.entry_above(path).is_some() {
                    self.mount_new_node(path, FileKind::File, file)
                } else {
                    // The root itself ends up read-only, so a file there needs no mount.
                    self.create(path, file)
                }
            }
            Entry::Hidden(kind) => self.mount_new_node(path, *kind, mask(*kind)),
        }
    }

    fn add_grant(&mut self, path: &Path, access: Access, kind: FileKind) -> Result<(), Error> {
        let attributes = match access {
            Access::Read => READ_ONLY,
            Access::Write if is_device(path) => DEVICE,
            Access::Write => WRITABLE,
        };
        let source = self.layout.source_of(path);
        let is_private_copy = source != path && self.layout.private_copies.contains_key(path);
        if !is_private_copy {
            return self.mount(path, kind, host(source)?, attributes);
        }

        // The copy gets a mount among the sources too, from which it can be mounted again if the
        // host replaces the directory.
        let source = host(source)?;
        let kept = self.create_numbered(SOURCES_DIRECTORY, mask(FileKind::Directory))?;
        self.push_mount(source, kept.clone(), attributes);
        self.mount(path, kind, MountSource::NewRoot(kept), attributes)
    }

    /// Keeps `path` from being renamed or removed, which the kernel refuses for what is a mount point
    /// anywhere in the namespace.
    ///
    /// The path is mounted among the pins, and then that mount is mounted on itself, which makes
    /// `path` a mount point there. A mount at `path` itself would do too, but files could then no
    /// longer be renamed into or out of it.
    fn pin(&mut self, path: &Path, kind: FileKind) -> Result<(), Error> {
        let pin = self.create_numbered(PINS_DIRECTORY, mask(kind))?;
        self.push_mount(host(self.layout.source_of(path))?, pin.clone(), READ_ONLY);
        self.push_mount(MountSource::NewRoot(pin.clone()), pin, READ_ONLY);
        Ok(())
    }

    /// Creates `node` among the sources, and mounts it read-only at `path`.
    fn mount_new_node(&mut self, path: &Path, kind: FileKind, node: Node) -> Result<(), Error> {
        let source = self.create_numbered(SOURCES_DIRECTORY, node)?;
        self.mount(path, kind, MountSource::NewRoot(source), READ_ONLY)
    }

    /// Mounts `source` at `path`. Inside a grant the host's own file is the mount point, and
    /// anywhere else one is created.
    fn mount(
        &mut self,
        path: &Path,
        kind: FileKind,
        source: MountSource,
        attributes: MountAttrFlags,
    ) -> Result<(), Error> {
        if self.layout.is_inside_grant(path) {
            self.record_if_restorable(path, &source, attributes)?;
        } else {
            self.create(path, mount_point(kind))?;
        }
        self.push_mount(source, c_path(path)?, attributes);
        Ok(())
    }

    /// Records how to repeat a mount inside a grant, if that can be done from within the new root.
    fn record_if_restorable(
        &mut self,
        path: &Path,
        source: &MountSource,
        attributes: MountAttrFlags,
    ) -> Result<(), Error> {
        let target = c_path(path)?;
        let shown_by_grant = c_path(self.layout.source_of(path))?;
        let source = match source {
            // A protected path is mounted on itself, whatever the host has put there.
            MountSource::Host(source) if attributes == READ_ONLY && *source == shown_by_grant => {
                target.clone()
            }
            MountSource::NewRoot(source) => source.clone(),
            _ => return Ok(()),
        };
        let remount = Mount { source: MountSource::NewRoot(source), target, attributes };
        self.plan.restorable.push(RestorableMount { path: path.to_owned(), remount });
        Ok(())
    }

    fn push_mount(&mut self, source: MountSource, target: CString, attributes: MountAttrFlags) {
        self.plan.steps.push(MountStep::Mount(Mount { source, target, attributes }));
    }

    /// Creates `node` in `directory`, with the next number as its name. Returns its path.
    fn create_numbered(&mut self, directory: &str, node: Node) -> Result<CString, Error> {
        self.numbered_nodes += 1;
        let path = Path::new(directory).join(self.numbered_nodes.to_string());
        self.create(&path, node)?;
        c_path(path)
    }

    /// Creates `path` and its missing parents, up to the mount that holds it.
    fn create(&mut self, path: &Path, node: Node) -> Result<(), Error> {
        let Some((parent, name)) = path.parent().zip(path.file_name()) else {
            return Ok(());
        };
        if !self.created.insert(path.to_owned()) {
            return Ok(());
        }
        if !self.layout.entries.contains_key(parent) {
            self.create(parent, Node::Directory(0o755))?;
        }
        let step = MountStep::Create { parent: c_path(parent)?, name: c_path(name)?, node };
        self.plan.steps.push(step);
        Ok(())
    }
}

fn host(path: impl AsRef<Path>) -> Result<MountSource, Error> {
    c_path(path).map(MountSource::Host)
}

pub(super) fn mount_point(kind: FileKind) -> Node {
    match kind {
        FileKind::Directory => Node::Directory(0o755),
        FileKind::File => Node::File { mode: 0o600, contents: Vec::new() },
    }
}

/// An empty file or directory that the sandbox cannot open.
fn mask(kind: FileKind) -> Node {
    match kind {
        FileKind::Directory => Node::Directory(NO_ACCESS),
        FileKind::File => Node::File { mode: NO_ACCESS, contents: Vec::new() },
    }
}

fn is_device(path: &Path) -> bool {
    path.starts_with("/dev") && !path.starts_with("/dev/shm")
}
