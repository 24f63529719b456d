//! Processes, and the boot that they belong to.

use std::fs;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::time::Duration;

use rustix::io::Result;
use rustix::process::{DumpableBehavior, Pid, PidfdFlags, Signal};

/// A handle on one process, which is readable once that has exited.
#[derive(Debug)]
pub struct ProcessExit {
    pidfd: OwnedFd,
}

impl ProcessExit {
    /// Opens a handle on `process`.
    pub fn of(process: Pid) -> Result<Self> {
        Ok(Self { pidfd: rustix::process::pidfd_open(process, PidfdFlags::empty())? })
    }

    /// Kills the process, and never another that has been given its id since.
    pub fn kill(&self) -> Result<()> {
        rustix::process::pidfd_send_signal(&self.pidfd, Signal::KILL)
    }
}

impl AsFd for ProcessExit {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }
}

/// A name that no other boot of any machine has.
pub fn boot_id() -> Option<String> {
    match fs::read_to_string("/proc/sys/kernel/random/boot_id") {
        Ok(text) => Some(text.trim().to_owned()),
        Err(error) => {
            tracing::debug!(%error, "could not read the boot's id");
            None
        }
    }
}

/// How long ago the machine was started.
pub fn uptime() -> Option<Duration> {
    let seconds = u64::try_from(rustix::system::sysinfo().uptime).ok()?;
    Some(Duration::from_secs(seconds))
}

/// The processor time that all of a process's threads have used. `None` if the process has gone.
pub fn processor_time_of(process: Pid) -> Option<Duration> {
    let process = nix::unistd::Pid::from_raw(process.as_raw_pid());
    let clock = nix::time::clock_getcpuclockid(process).ok()?;
    Some(clock.now().ok()?.into())
}

/// The children of `process`. A process that exits meanwhile is left out.
pub fn children_of(process: Pid) -> Vec<Pid> {
    let mut has_lists = false;
    let mut children = Vec::new();
    for thread in entries_of(&format!("/proc/{}/task", process.as_raw_pid())) {
        let Ok(list) = fs::read_to_string(thread.join("children")) else { continue };
        has_lists = true;
        children.extend(list.split_whitespace().filter_map(parse_pid));
    }
    if has_lists { children } else { search_for_children_of(process) }
}

/// Reads the parent of every process, for a kernel that keeps no lists of children.
fn search_for_children_of(process: Pid) -> Vec<Pid> {
    let mut children = Vec::new();
    for path in entries_of("/proc") {
        if let Some(candidate) = path.file_name().and_then(|name| parse_pid(name.to_str()?))
            && parent_of(candidate) == Some(process)
        {
            children.push(candidate);
        }
    }
    children
}

fn parent_of(process: Pid) -> Option<Pid> {
    // The file reads `PID (NAME) STATE PARENT ...`, and the name may hold any bytes.
    let stat = fs::read(format!("/proc/{}/stat", process.as_raw_pid())).ok()?;
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    let parent = str::from_utf8(after_name).ok()?.split_whitespace().nth(1)?;
    parse_pid(parent)
}

/// The paths in a directory of `/proc`. There are none if its process has gone.
fn entries_of(directory: &str) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(directory) else { return Vec::new() };
    entries.flatten().map(|entry| entry.path()).collect()
}

fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok()?)
}

/// The name that a process gives itself, unescaped. It is empty if the process has gone.
pub fn name_of(process: Pid) -> Vec<u8> {
    match fs::read(format!("/proc/{}/comm", process.as_raw_pid())) {
        Ok(name) => name.trim_ascii_end().into(),
        Err(_) => Vec::new(),
    }
}

/// Has the orphans among this process's descendants become its children.
pub fn adopt_orphans() -> Result<()> {
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))
}

/// Has the kernel kill this process when its parent dies.
pub fn die_with_parent() {
    if let Err(error) = nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGKILL) {
        tracing::debug!(%error, "could not tie this process to its parent's life");
    }
}

/// Keeps other processes of the user out of this one's memory.
pub fn forbid_debuggers() -> Result<()> {
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
}

/// Whether a signal such as Ctrl-Z's has stopped the process.
pub fn is_suspended(process: Pid) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.as_raw_pid()));
    status.is_ok_and(|text| text.lines().any(|line| line.starts_with("State:\tT")))
}
