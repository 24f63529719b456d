//! Lets a sandbox give its files to the user's other groups.
//!
//! A user namespace can map only the user's main group. Every other shows as the overflow group, and
//! `chown` refuses it. `sed -i` and `cp -p` would then leave a team's file in the wrong group, and
//! `tar` would fail. So the supervisor, which is outside the namespace, makes those calls. It changes
//! the file through the sandbox's own mount, which is read-only wherever the policy says so.

use std::os::unix::fs::MetadataExt;

use rustix::fs::{AtFlags, Gid};
use rustix::io::{Errno, Result};

use super::lookup::open_in_sandbox;
use crate::linux::bpf::Pattern;
use crate::linux::metadata_calls::{classify, new_id, open_file};
use crate::linux::notification::{Notification, Response};

/// The id that the kernel shows for one that is not mapped.
const OVERFLOW_ID: u32 = 65534;
/// No more of a process's descriptors than this are searched for a file's original.
const MAX_DESCRIPTORS: usize = 256;

/// The user's ids, as the host knows them.
#[derive(Debug, Clone)]
pub(super) struct Account {
    pub(super) uid: u32,
    pub(super) gid: u32,
    pub(super) other_groups: Vec<u32>,
}

impl Account {
    /// The calls to `chown` that name another group than the main one.
    pub(super) fn supervised_calls(&self) -> Vec<Pattern> {
        let mut group_arguments = vec![(libc::SYS_fchown, 2), (libc::SYS_fchownat, 3)];
        #[cfg(target_arch = "x86_64")]
        group_arguments.extend([(libc::SYS_chown, 2), (libc::SYS_lchown, 2)]);

        let names_another_group = |(syscall, index)| {
            Pattern::call(syscall).arg_is_not(index, self.gid.cast_signed()).arg_is_not(index, -1)
        };
        group_arguments.into_iter().map(names_another_group).collect()
    }

    /// Handles one of those calls.
    pub(super) fn change_group(&self, call: &Notification) -> Result<Response> {
        let (_, arguments) = classify(call.syscall).ok_or(Errno::NOSYS)?;
        let file = open_file(call, arguments, open_in_sandbox)?;
        let owner = new_id(call.arg(arguments.count()));
        let requested = call.arg(arguments.count() + 1) as u32;
        let stat = rustix::fs::fstat(&file)?;
        if stat.st_uid != self.uid || owner.is_some_and(|owner| owner != self.uid) {
            return Err(Errno::PERM);
        }

        let group = if self.other_groups.contains(&requested) {
            requested
        } else if requested == OVERFLOW_ID {
            self.group_of_original(call).unwrap_or(stat.st_gid)
        } else {
            return Err(Errno::PERM);
        };
        rustix::fs::chownat(&file, "", None, Some(Gid::from_raw(group)), AtFlags::EMPTY_PATH)?;
        Ok(Response::Success)
    }

    /// The group that the overflow id stands for. A program that copies a file's group still has the
    /// original open, usually as its latest descriptor of such a group.
    fn group_of_original(&self, call: &Notification) -> Option<u32> {
        let mut group = None;
        for entry in call.proc_path("fd").read_dir().ok()?.take(MAX_DESCRIPTORS).flatten() {
            if let Ok(metadata) = entry.path().metadata()
                && (metadata.is_file() || metadata.is_dir())
                && self.other_groups.contains(&metadata.gid())
            {
                group = Some(metadata.gid());
            }
        }
        group
    }
}
