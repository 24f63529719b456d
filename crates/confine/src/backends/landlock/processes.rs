//! Tells the sandbox's processes from the host's, and kills them. They are init's descendants.

use std::ffi::c_long;
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, Signal, WaitOptions};

use crate::linux::notification::{Notification, Response};
use crate::linux::procfs;

/// A system call that acts on another process.
pub(super) struct ProcessCall {
    pub(super) syscall: c_long,
    /// The index of the argument that names that process.
    pub(super) target_argument: u8,
}

/// These need a check only where Landlock cannot scope signals.
pub(super) const SIGNALLING_CALLS: &[ProcessCall] = &[
    ProcessCall { syscall: libc::SYS_kill, target_argument: 0 },
    ProcessCall { syscall: libc::SYS_tkill, target_argument: 0 },
    ProcessCall { syscall: libc::SYS_tgkill, target_argument: 0 },
    ProcessCall { syscall: libc::SYS_rt_sigqueueinfo, target_argument: 0 },
    ProcessCall { syscall: libc::SYS_rt_tgsigqueueinfo, target_argument: 0 },
    // A process that joined init's group could signal init as one of its own.
    ProcessCall { syscall: libc::SYS_setpgid, target_argument: 1 },
];

/// These set a process's limits or priority, which no version of Landlock restricts.
pub(super) const SCHEDULING_CALLS: &[ProcessCall] = &[
    // A limit on its time kills a process as surely as a signal.
    ProcessCall { syscall: libc::SYS_prlimit64, target_argument: 0 },
    ProcessCall { syscall: libc::SYS_setpriority, target_argument: 1 },
    ProcessCall { syscall: libc::SYS_ioprio_set, target_argument: 1 },
    ProcessCall { syscall: libc::SYS_sched_setaffinity, target_argument: 0 },
    ProcessCall { syscall: libc::SYS_sched_setattr, target_argument: 0 },
    ProcessCall { syscall: libc::SYS_sched_setparam, target_argument: 0 },
    ProcessCall { syscall: libc::SYS_sched_setscheduler, target_argument: 0 },
];

/// More generations than any real tree of processes has.
const MAX_DEPTH: usize = 4096;
const CHILDREN_BUFFER_SIZE: usize = 4096;

/// The index of the argument that names another process, if this supervised call has one.
pub(super) fn target_argument(syscall: c_long) -> Option<usize> {
    // The filter passes on only `fcntl(fd, F_SETOWN, target)`.
    if syscall == libc::SYS_fcntl {
        return Some(2);
    }
    let mut calls = SIGNALLING_CALLS.iter().chain(SCHEDULING_CALLS);
    calls.find(|call| call.syscall == syscall).map(|call| call.target_argument.into())
}

/// Lets `call` go on only if the argument at `index` names processes of the sandbox. That argument is
/// in a register, so the sandbox cannot change it after the check.
pub(super) fn check_target(call: &Notification, index: usize, init: Pid) -> Result<Response> {
    let target = call.int_arg(index);
    let is_allowed = match target {
        group if call.syscall == libc::SYS_setpgid => group != init.as_raw_pid(),
        // The calling process, or its group.
        0 => true,
        // Every process of the user.
        -1 => false,
        process @ 1.. => is_in_sandbox(process, init)?,
        negated_group => is_group_in_sandbox(negated_group.saturating_neg(), init)?,
    };
    if !is_allowed {
        tracing::debug!(syscall = call.syscall, pid = target, "refused a call on a host's process");
        return Err(Errno::PERM);
    }
    Ok(Response::Continue)
}

/// Whether `process` descends from `init`.
fn is_in_sandbox(process: i32, init: Pid) -> Result<bool> {
    let mut ancestor = parent_of(process)?;
    for _ in 0..MAX_DEPTH {
        if ancestor <= 1 || ancestor == init.as_raw_pid() {
            break;
        }
        ancestor = match parent_of(ancestor) {
            Ok(parent) => parent,
            // That ancestor has just exited, and its children have a new parent. Start again.
            Err(_) => parent_of(process)?,
        };
    }
    Ok(ancestor == init.as_raw_pid())
}

fn parent_of(process: i32) -> Result<i32> {
    procfs::numeric_field(Path::new(&format!("/proc/{process}/status")), "PPid:")
}

/// A group lies in one session, and no process of the host is in a session of the sandbox. So any one
/// member settles it.
fn is_group_in_sandbox(group: i32, init: Pid) -> Result<bool> {
    // The leader has the group's own id, and is the likeliest member.
    for process in [group].into_iter().chain(procfs::all_pids()) {
        // This uses nix because a kernel thread's group is 0, which rustix takes to be impossible.
        let its_group = nix::unistd::getpgid(Some(nix::unistd::Pid::from_raw(process)));
        if its_group.is_ok_and(|its_group| its_group.as_raw() == group)
            && let Ok(is_inside) = is_in_sandbox(process, init)
        {
            return Ok(is_inside);
        }
    }
    Err(Errno::SRCH)
}

/// Kills and reaps every descendant of the calling thread, whose process must be a subreaper. Each
/// round kills the children, whose own children then become ours. Runs in init, and does not allocate.
#[expect(
    clippy::let_underscore_must_use,
    reason = "init cannot log, a child may be dead or lead no group, and the next round tries again"
)]
pub(super) fn kill_descendants() {
    loop {
        // A child that has not been reaped keeps its id, and so does any group that it leads. So
        // these signals cannot reach a process of the host.
        let _ = for_each_child(|child| {
            let _ = rustix::process::kill_process_group(child, Signal::KILL);
            let _ = rustix::process::kill_process(child, Signal::KILL);
        });
        match rustix::process::wait(WaitOptions::empty()) {
            Ok(_) | Err(Errno::INTR) => {}
            // No child is left.
            Err(_) => return,
        }
        while let Ok(Some(_)) = rustix::process::wait(WaitOptions::NOHANG) {}
    }
}

/// Calls `visit` with each child of the calling thread. It does not allocate.
pub(super) fn for_each_child(mut visit: impl FnMut(Pid)) -> Result<()> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC;
    let list = rustix::fs::open(c"/proc/thread-self/children", flags, Mode::empty())?;

    // The file has decimal ids, with a space after each. One may be split between two reads.
    let mut buffer = [0; CHILDREN_BUFFER_SIZE];
    let mut id = 0i32;
    while let length @ 1.. = rustix::io::read(&list, &mut buffer)? {
        for byte in buffer.iter().take(length) {
            if let Some(digit) = char::from(*byte).to_digit(10) {
                id = id.saturating_mul(10).saturating_add(digit.cast_signed());
                continue;
            }
            if let Some(child) = Pid::from_raw(id) {
                visit(child);
            }
            id = 0;
        }
    }
    Ok(())
}
