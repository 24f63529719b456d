//! Turns one more grant into the steps that add it to a sandbox's root. It does no I/O.

use std::ffi::CString;
use std::path::{Path, PathBuf};

use super::granted::Inode;
use super::mount_plan::{
    MountPlan, RestorableMount, SOURCES_DIRECTORY, TMPFS, WRITABLE, mount_point,
};
use super::mount_step::{Mount, MountSource, MountStep, Node};
use super::paths::c_path;
use crate::Error;
use crate::layout::{Entry, FileKind, Layout, Widening, kind_of};

/// How to add one grant.
///
/// The grant and all its overmounts are built in a *stage*, which the sandbox cannot enter. One move
/// then puts them in place together, so the grant is never seen without them.
#[derive(Debug)]
pub(super) struct WidenPlan {
    /// The nodes to create in the root's own file system, which is read-only for the sandbox.
    pub(super) in_root: Vec<MountStep>,
    /// The nodes to create in the sandbox's private directories.
    pub(super) in_private_directories: Vec<MountStep>,
    /// The empty file system that is the stage.
    pub(super) stage: Mount,
    /// What to build there. The stage is the root of these paths.
    pub(super) in_stage: Vec<MountStep>,
    /// The mounts to move from the stage, each to the same path in the root. The grant is last.
    pub(super) finished: Vec<CString>,
    /// The grant's path, unless the sandbox has that already.
    pub(super) grant: Option<CString>,
    pub(super) outdated: Option<OutdatedMount>,
    pub(super) kept: Vec<KeptMount>,
    pub(super) restorable: Vec<RestorableMount>,
}

/// One of the sandbox's mounts, to be put on top of the grant.
#[derive(Debug)]
pub(super) struct KeptMount {
    pub(super) path: CString,
    /// Whether it also stays where it is.
    pub(super) is_copied: bool,
}

/// An earlier grant of the same path, whose file or directory the host has since replaced.
#[derive(Debug)]
pub(super) struct OutdatedMount {
    pub(super) parent: CString,
    pub(super) name: CString,
    pub(super) inode: Inode,
}

impl OutdatedMount {
    pub(super) fn new(path: &Path, inode: Inode) -> Result<Self, Error> {
        let (parent, name) = parent_and_name(path)?;
        Ok(Self { parent, name, inode })
    }
}

impl WidenPlan {
    /// `layout` is the sandbox's, and `number` differs for each of its widenings.
    pub(super) fn new(
        layout: &Layout,
        widening: &Widening,
        added: &Layout,
        number: usize,
    ) -> Result<Self, Error> {
        let stage = Path::new(SOURCES_DIRECTORY).join(format!("added-{number}"));
        let MountPlan { steps, restorable } = MountPlan::without_devices(added)?;
        let mut plan = Self {
            in_root: vec![create(&stage, mount_point(FileKind::Directory))?],
            in_private_directories: Vec::new(),
            stage: Mount { source: TMPFS, target: c_path(&stage)?, attributes: WRITABLE },
            in_stage: steps,
            finished: Vec::new(),
            grant: None,
            outdated: None,
            kept: Vec::new(),
            restorable: Vec::new(),
        };
        for path in &widening.kept {
            plan.kept
                .push(KeptMount { path: c_path(path)?, is_copied: widening.is_in_copied(path) });
        }

        for (path, entry) in &added.entries {
            if added.entry_above(path).is_some() {
                continue;
            }
            if let Entry::Link(target) = entry {
                plan.create_in(layout, path, Node::Link(c_path(target)?))?;
                continue;
            }
            plan.create_in(layout, path, mount_point(kind_of(entry)))?;
            if *path == widening.path {
                plan.grant = Some(c_path(path)?);
            } else {
                plan.finished.push(c_path(path)?);
            }
        }
        plan.finished.extend(plan.grant.clone());

        for mut mount in restorable {
            if widening.is_in_kept(&mount.path) {
                continue;
            }
            // The sources stay in the stage. A protected path is its own source.
            if let MountSource::NewRoot(source) = &mut mount.remount.source
                && *source != mount.remount.target
            {
                let in_stage = [plan.stage.target.as_bytes(), source.as_bytes()].concat();
                *source = CString::new(in_stage).map_err(Error::step("name a mount's source"))?;
            }
            plan.restorable.push(mount);
        }
        Ok(plan)
    }

    /// Creates `path` and its parents, unless the sandbox sees the host's own there.
    fn create_in(&mut self, layout: &Layout, path: &Path, node: Node) -> Result<(), Error> {
        let (top, steps) = match layout.deciding_entry(path) {
            Some((_, Entry::Host { .. })) => return Ok(()),
            // A new version of a generated file is mounted on the old one.
            Some((at, Entry::File { .. })) if at == path => return Ok(()),
            Some((top, _)) => (top, &mut self.in_private_directories),
            None => (Path::new("/"), &mut self.in_root),
        };
        let mut parents: Vec<PathBuf> = Vec::new();
        for parent in path.ancestors().skip(1).take_while(|parent| *parent != top) {
            parents.insert(0, parent.to_owned());
        }
        for parent in parents {
            steps.push(create(&parent, mount_point(FileKind::Directory))?);
        }
        steps.push(create(path, node)?);
        Ok(())
    }
}

fn create(path: &Path, node: Node) -> Result<MountStep, Error> {
    let (parent, name) = parent_and_name(path)?;
    Ok(MountStep::Create { parent, name, node })
}

fn parent_and_name(path: &Path) -> Result<(CString, CString), Error> {
    let Some((parent, name)) = path.parent().zip(path.file_name()) else {
        return Err(Error::InUse(path.to_owned()));
    };
    Ok((c_path(parent)?, c_path(name)?))
}
