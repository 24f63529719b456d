//! Adds a grant to a sandbox that is running.
//!
//! Init has given up the right to mount, and the sandbox has let go of the host's root. So the caller
//! forks a process that joins the sandbox's user namespace, and goes back and forth between a copy
//! of the host's mounts and the sandbox's own. Nothing inside can see that process.

use std::os::fd::{AsFd, OwnedFd};

use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::SigSet;
use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use rustix::io::{Errno, Result as SysResult};
use rustix::mount::{MountAttrFlags, MountPropagationFlags, UnmountFlags, mount_change, unmount};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::granted::Inode;
use super::launch::NamespacesState;
use super::mount_step::{Mount, MountSource, MountStep};
use super::new_root::{NewRoot, clone_tree, move_onto, retry_if_replaced};
use super::paths::open_no_links;
use super::widen_plan::{KeptMount, OutdatedMount, WidenPlan};
use crate::layout::{Layout, Widening};
use crate::policy::Effect;
use crate::process::channel::Channel;
use crate::process::message::{Message, ProcFile};
use crate::process::{InitProcess, sys};
use crate::{Error, Facts, Policy};

const STEP: &str = "add a grant to the running sandbox";
/// The forked process's error if the grant is mounted, but not all that must lie within it.
const PARTLY_MOUNTED: Errno = Errno::NOTRECOVERABLE;
const NOT_ALLOWED: Error = Error::InvalidCommand("the sandbox's policy does not allow widening");

/// One grant that is ready to be mounted.
#[derive(Debug)]
pub(crate) struct PlannedWidening {
    /// What the sandbox has before it.
    layout: Layout,
    widening: Widening,
    added: Layout,
    /// What the sandbox has at the path, if the host has since replaced that.
    outdated: Option<Inode>,
}

impl NamespacesState {
    /// Works out what `rules` would add, and changes nothing.
    pub(crate) fn plan_widening(&self, rules: &Policy) -> Result<PlannedWidening, Error> {
        let mut layout = self.layout.clone().ok_or(NOT_ALLOWED)?;
        let grants = rules.rules.iter().filter_map(|rule| match rule.effect {
            Effect::Grant(access) => Some((rule.path.as_ref(), access)),
            _ => None,
        });
        let grants: Vec<_> = grants.collect();
        let [(path, access)] = grants[..] else {
            return Err(Error::InvalidCommand("a sandbox is widened by one grant at a time"));
        };
        let grant = crate::resolve(path).map_err(Error::unusable_path(path))?;

        let outdated = self.granted.forget_if_replaced(&mut layout, &grant.real, access)?;
        self.granted.forget_replaced_beneath(&mut layout, &grant.real, access)?;
        let widening = Widening::new(&layout, rules, &grant, access)?;
        let added = widening.added_layout(&layout, &Facts::gather(&widening.policy)?)?;
        Ok(PlannedWidening { layout, widening, added, outdated })
    }

    /// Runs in the caller. See [`Child::widen`](crate::Child::widen).
    pub(crate) fn widen(&mut self, init: &InitProcess, rules: &Policy) -> Result<(), Error> {
        let PlannedWidening { mut layout, widening, added, outdated } =
            self.plan_widening(rules)?;
        self.times_widened += 1;
        let mut plan = WidenPlan::new(&layout, &widening, &added, self.times_widened)?;
        if let Some(inode) = outdated {
            plan.outdated = Some(OutdatedMount::new(&widening.path, inode)?);
        }
        for step in &plan.in_stage {
            step.log();
        }

        let mounted = mount_in_fork(init, &plan);
        if matches!(mounted, Err(PARTLY_MOUNTED)) {
            // The agent has a grant that is reported as refused, and whose overmounts nothing would
            // put back.
            init.kill()?;
        }
        let covered = mounted.map_err(Error::step(STEP))?;
        // A process that holds an older grant open must not see there what is hidden from now on.
        let mut beneath = plan.restorable.clone();
        beneath.retain(|it| it.remount.is_read_only() && layout.access(&it.path).is_some());
        self.granted.note(&added);
        widening.record_in(&mut layout, added);
        self.layout = Some(layout);
        let followed =
            self.overmounts.follow_widening(init, &widening, covered, &plan.restorable, &beneath);
        if followed.is_err() {
            // The sandbox must not go on with overmounts that nothing would put back.
            init.kill()?;
        }
        followed
    }
}

/// Returns the directory that the grant has covered, if it was mounted.
fn mount_in_fork(init: &InitProcess, plan: &WidenPlan) -> SysResult<Option<OwnedFd>> {
    let user_namespace = init.request_descriptor(Message::Open(ProcFile::UserNamespace))?;
    let sandbox = init.request_descriptor(Message::Open(ProcFile::MountNamespace))?;
    let (from_fork, to_caller) = Channel::pair()?;
    // The forked process cannot allocate.
    let mut kept = Vec::with_capacity(plan.kept.len());

    sys::run_in_fork(|| {
        SigSet::all().thread_block().map_err(sys::from_nix)?;
        move_into_link_name_space(user_namespace.as_fd(), Some(LinkNameSpaceType::User))?;
        let namespaces = MountNamespaces { host: copy_host_mounts()?, sandbox: &sandbox };
        let covered = apply(plan, &namespaces, &mut kept)?;
        to_caller.send(Message::Done, covered.as_ref().map(AsFd::as_fd))
    })?;
    Ok(from_fork.receive()?.1)
}

/// The two mount namespaces between which the forked process moves.
struct MountNamespaces<'a> {
    host: OwnedFd,
    sandbox: &'a OwnedFd,
}

/// Enters a new mount namespace with the host's mounts, over which this process has capabilities.
fn copy_host_mounts() -> SysResult<OwnedFd> {
    unshare(CloneFlags::CLONE_NEWNS).map_err(sys::from_nix)?;
    // A mount that the host makes later must not appear, writable, inside a read-only grant.
    mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    rustix::fs::open(c"/proc/self/ns/mnt", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())
}

fn enter(mount_namespace: &OwnedFd) -> SysResult<()> {
    move_into_link_name_space(mount_namespace.as_fd(), Some(LinkNameSpaceType::Mount))
}

/// Runs after the fork, so it must not allocate, lock or log. `kept` has room for the plan's.
fn apply(
    plan: &WidenPlan,
    namespaces: &MountNamespaces<'_>,
    kept: &mut Vec<OwnedFd>,
) -> SysResult<Option<OwnedFd>> {
    // 1. Mount points.
    enter(namespaces.sandbox)?;
    let root = NewRoot::current()?;
    let writable_root = root.writable_view()?;
    for step in &plan.in_root {
        writable_root.apply(step)?;
    }
    for step in &plan.in_private_directories {
        root.apply(step)?;
    }

    // 2. The stage. If anything fails up to the end of step 3, the sandbox sees no new mount.
    root.mount(&plan.stage)?;
    let stage = NewRoot::at(root.open(&plan.stage.target)?);
    for step in &plan.in_stage {
        let MountStep::Mount(Mount { source: MountSource::Host(path), target, attributes }) = step
        else {
            stage.apply(step)?;
            continue;
        };
        retry_if_replaced(|| {
            let target = stage.open(target)?;
            enter(&namespaces.host)?;
            let tree = open_no_links(path).and_then(|source| clone_tree(&source, *attributes));
            enter(namespaces.sandbox)?;
            move_onto(&tree?, &target)
        })?;
    }

    // 3. What the grant will cover. No path leads there afterwards.
    if let Some(outdated) = &plan.outdated {
        unmount_if_deleted(&root, outdated)?;
    }
    let covered = plan.grant.as_deref().map(|path| root.open(path)).transpose()?;
    for KeptMount { path, is_copied } in &plan.kept {
        let mount = root.open_mount(path)?;
        kept.push(if *is_copied { clone_tree(&mount, MountAttrFlags::empty())? } else { mount });
    }

    // 4. The grant. The mounts that are kept are moved where that is safe, so that a process which works
    //    in one stays in the same mount as its path. Otherwise its renames would fail.
    for path in &plan.finished {
        root.attach(&stage.open(path)?, path)?;
    }
    for (mount, KeptMount { path, .. }) in kept.iter().zip(&plan.kept) {
        retry_if_replaced(|| root.attach(mount, path)).or(Err(PARTLY_MOUNTED))?;
    }
    Ok(covered)
}

/// Nothing can be mounted on what has lost its name. A directory that was only renamed stays mounted,
/// with all that is hidden in it.
fn unmount_if_deleted(root: &NewRoot, outdated: &OutdatedMount) -> SysResult<()> {
    // The sandbox cannot rename a mount point, so this name goes on meaning what is checked here.
    let parent = root.open(&outdated.parent)?;
    let stat = rustix::fs::statat(&parent, &*outdated.name, AtFlags::SYMLINK_NOFOLLOW)?;
    if (Inode { device: stat.st_dev, number: stat.st_ino }) != outdated.inode {
        return Err(Errno::STALE);
    }
    if FileType::from_raw_mode(stat.st_mode).is_dir() && stat.st_nlink > 0 {
        return Ok(());
    }
    rustix::process::fchdir(&parent)?;
    unmount(&*outdated.name, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)
}
