//! Turns a layout into the ordered steps that build the sandbox's root.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::fmt;
use std::path::{Path, PathBuf};

use rustix::fs::RawMode;
use rustix::mount::MountAttrFlags as Attr;

use super::recipe::c_path;
use crate::Error;
use crate::layout::{Entry, Layout};
use crate::policy::Access;

/// Masks and generated files are kept here, closed to the sandbox, to be mounted again later.
const STAGING: &str = "/dev/.staged";
/// Pins are kept here, where the sandbox's own `/proc` then covers them.
const PINS: &str = "/proc";

const DEVICES: &[&str] =
    &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

const DEVICE_LINKS: &[(&str, &str)] = &[
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

const WRITABLE: Attr = Attr::MOUNT_ATTR_NOSUID.union(Attr::MOUNT_ATTR_NODEV);
const READ_ONLY: Attr = WRITABLE.union(Attr::MOUNT_ATTR_RDONLY);
/// A device works on a read-only mount, but its owner and mode cannot be changed there.
const DEVICE: Attr = Attr::MOUNT_ATTR_NOSUID.union(Attr::MOUNT_ATTR_RDONLY);

/// One change to the new root. Paths inside it are absolute, and no step follows a link.
#[derive(Debug, Clone)]
pub(super) enum Step {
    Make { parent: CString, name: CString, node: Node },
    Mount { source: Source, at: CString, attributes: Attr },
}

#[derive(Debug, Clone)]
pub(super) enum Node {
    Directory(RawMode),
    File(RawMode, Vec<u8>),
    Link(CString),
}

impl Node {
    /// Empty, and closed to everyone who holds no capability.
    fn mask(directory: bool) -> Self {
        if directory { Self::Directory(0) } else { Self::File(0, Vec::new()) }
    }
}

#[derive(Debug, Clone)]
pub(super) enum Source {
    /// A path on the host.
    Host(CString),
    /// A path in the new root.
    Inside(CString),
    /// A new file system, with its options.
    New(&'static CStr, &'static [(&'static CStr, &'static CStr)]),
}

const TMPFS: Source = Source::New(c"tmpfs", &[(c"mode", c"1777")]);
const DEVPTS: Source = Source::New(c"devpts", &[(c"mode", c"620"), (c"ptmxmode", c"666")]);

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Make { parent, name, .. } => write!(f, "create {name:?} in {parent:?}"),
            Self::Mount { source: Source::Host(path), .. } => write!(f, "mount {path:?}"),
            Self::Mount { at, .. } => write!(f, "mount over {at:?}"),
        }
    }
}

/// A path of the host that is mounted over, and the step that would restore that mount.
pub(super) type Cover = (PathBuf, Step);

pub(super) fn steps(layout: &Layout) -> Result<(Vec<Step>, Vec<Cover>), Error> {
    let mut builder =
        Builder { layout, steps: Vec::new(), covers: Vec::new(), made: BTreeSet::new(), staged: 0 };
    builder.make(Path::new(PINS), Node::Directory(0o555))?;
    builder.make(Path::new(STAGING), Node::Directory(0))?;
    builder.devices()?;
    for (path, entry) in &layout.entries {
        builder.entry(path, entry)?;
    }
    for (path, &directory) in &layout.pinned {
        builder.pin(path, directory)?;
    }
    Ok((builder.steps, builder.covers))
}

struct Builder<'a> {
    layout: &'a Layout,
    steps: Vec<Step>,
    covers: Vec<Cover>,
    made: BTreeSet<PathBuf>,
    staged: usize,
}

impl Builder<'_> {
    fn devices(&mut self) -> Result<(), Error> {
        for device in DEVICES {
            self.place(Path::new(device), false, Source::Host(c_path(device)?), DEVICE)?;
        }
        for (link, target) in DEVICE_LINKS {
            self.make(Path::new(link), Node::Link(c_path(target)?))?;
        }
        self.place(Path::new("/dev/pts"), true, DEVPTS, Attr::MOUNT_ATTR_NOSUID)?;
        self.place(Path::new("/dev/shm"), true, TMPFS, WRITABLE)
    }

    fn entry(&mut self, path: &Path, entry: &Entry) -> Result<(), Error> {
        match entry {
            &Entry::Host { access, directory } => {
                let attributes = match access {
                    Access::Read => READ_ONLY,
                    Access::Write if is_device(path) => DEVICE,
                    Access::Write => WRITABLE,
                };
                let source = self.layout.source_of(path);
                let mut mounted = Source::Host(c_path(&source)?);
                if source != path && self.layout.copies.contains_key(path) {
                    // Kept at hand, to be mounted again if the host makes the directory anew.
                    let staged = self.stage(STAGING, Node::mask(true))?;
                    self.steps.push(Step::Mount {
                        source: mounted,
                        at: staged.clone(),
                        attributes,
                    });
                    mounted = Source::Inside(staged);
                }
                self.place(path, directory, mounted, attributes)
            }
            Entry::Substitute(source, access) => {
                let attributes = if *access == Access::Write { WRITABLE } else { READ_ONLY };
                self.place(path, true, Source::Host(c_path(source)?), attributes)
            }
            Entry::Alias { source, .. } => {
                self.place(path, false, Source::Host(c_path(source)?), READ_ONLY)
            }
            Entry::Temporary => self.place(path, true, TMPFS, WRITABLE),
            Entry::Link(target) if self.is_in_a_grant(path) => {
                let staged = self.stage(STAGING, Node::Link(c_path(target)?))?;
                self.place(path, false, Source::Inside(staged), READ_ONLY)
            }
            Entry::Link(target) => self.make(path, Node::Link(c_path(target)?)),
            Entry::File { contents, executable } => {
                let file = Node::File(if *executable { 0o555 } else { 0o444 }, contents.clone());
                // The root itself ends up read-only, so a file there needs no mount.
                if self.layout.above(path).is_none() {
                    return self.make(path, file);
                }
                let staged = self.stage(STAGING, file)?;
                self.place(path, false, Source::Inside(staged), READ_ONLY)
            }
            &Entry::Hidden { directory } => {
                let staged = self.stage(STAGING, Node::mask(directory))?;
                self.place(path, directory, Source::Inside(staged), READ_ONLY)
            }
        }
    }

    /// The kernel refuses to rename or remove what is a mount point anywhere in the namespace.
    /// Mounting `path` twice in the staging area makes it one there. A mount in its own place would
    /// do too, but files could then no longer be renamed into or out of it.
    fn pin(&mut self, path: &Path, directory: bool) -> Result<(), Error> {
        let at = self.stage(PINS, Node::mask(directory))?;
        let pinned = c_path(self.layout.source_of(path))?;
        for source in [Source::Host(pinned), Source::Inside(at.clone())] {
            self.steps.push(Step::Mount { source, at: at.clone(), attributes: READ_ONLY });
        }
        Ok(())
    }

    fn is_in_a_grant(&self, path: &Path) -> bool {
        matches!(self.layout.above(path), Some((_, Entry::Host { .. })))
    }

    fn stage(&mut self, area: &str, node: Node) -> Result<CString, Error> {
        self.staged += 1;
        let path = Path::new(area).join(self.staged.to_string());
        self.make(&path, node)?;
        c_path(path)
    }

    fn place(
        &mut self,
        at: &Path,
        directory: bool,
        source: Source,
        attributes: Attr,
    ) -> Result<(), Error> {
        if self.is_in_a_grant(at) {
            let place = c_path(at)?;
            let shows_itself = c_path(self.layout.source_of(at))?;
            let again = match &source {
                Source::Host(host) if attributes == READ_ONLY && *host == shows_itself => {
                    Some(&place)
                }
                Source::Inside(staged) => Some(staged),
                _ => None,
            };
            if let Some(again) = again {
                let source = Source::Inside(again.clone());
                self.covers.push((at.to_owned(), Step::Mount { source, at: place, attributes }));
            }
        } else {
            let node =
                if directory { Node::Directory(0o755) } else { Node::File(0o600, Vec::new()) };
            self.make(at, node)?;
        }
        self.steps.push(Step::Mount { source, at: c_path(at)?, attributes });
        Ok(())
    }

    /// Creates `path` and its missing parents, up to the mount that holds it.
    fn make(&mut self, path: &Path, node: Node) -> Result<(), Error> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Ok(());
        };
        if self.made.insert(path.to_owned()) {
            if !self.layout.entries.contains_key(parent) {
                self.make(parent, Node::Directory(0o755))?;
            }
            self.steps.push(Step::Make { parent: c_path(parent)?, name: c_path(name)?, node });
        }
        Ok(())
    }
}

fn is_device(path: &Path) -> bool {
    path.starts_with("/dev") && !path.starts_with("/dev/shm")
}
