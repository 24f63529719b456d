//! The calls that no safe library wraps.

#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use rustix::io::Errno;
use rustix::process::Pid;

/// The most children that are listed for one process.
const MAX_CHILDREN: usize = 4096;

pub fn ignored_signals() -> SigSet {
    let is_ignored = |signal: &Signal| {
        let mut action = libc::sigaction { sa_sigaction: libc::SIG_DFL, sa_mask: 0, sa_flags: 0 };
        // SAFETY: with no new action, it only fills in the old one.
        unsafe { libc::sigaction(*signal as c_int, ptr::null(), &raw mut action) };
        action.sa_sigaction == libc::SIG_IGN
    };
    Signal::iterator().filter(is_ignored).collect()
}

pub fn pending_signals() -> SigSet {
    let mut mask: libc::sigset_t = 0;
    // SAFETY: it fills in one set.
    unsafe { libc::sigpending(&raw mut mask) };
    // Bit 0 stands for signal 1.
    Signal::iterator().filter(|signal| mask & (1 << (*signal as u32 - 1)) != 0).collect()
}

pub fn children_of(process: Pid) -> Vec<Pid> {
    let mut ids = vec![0 as c_int; MAX_CHILDREN];
    // SAFETY: it writes at most as many bytes as it is told that the buffer has.
    unsafe {
        libc::proc_listchildpids(
            process.as_raw_pid(),
            ids.as_mut_ptr().cast(),
            size_of_val(&*ids) as c_int,
        )
    };
    ids.into_iter().filter(|id| *id > 0).filter_map(Pid::from_raw).collect()
}

pub fn name_of(process: Pid) -> Vec<u8> {
    let mut name = [0u8; 64];
    // SAFETY: it writes at most as many bytes as it is told that the buffer has.
    unsafe { libc::proc_name(process.as_raw_pid(), name.as_mut_ptr().cast(), name.len() as u32) };
    name.into_iter().take_while(|byte| *byte != 0).collect()
}

pub fn forbid_debuggers() -> rustix::io::Result<()> {
    // SAFETY: this request ignores its other arguments.
    match unsafe { libc::ptrace(libc::PT_DENY_ATTACH, 0, ptr::null_mut(), 0) } {
        0 => Ok(()),
        _ => Err(to_errno(nix::Error::last())),
    }
}

/// This user's own temporary directory, as the system knows it rather than the environment.
pub(super) fn temporary_directory() -> Option<PathBuf> {
    let mut path = [0u8; 1024];
    // SAFETY: it writes at most as many bytes as it is told that the buffer has.
    unsafe { libc::confstr(libc::_CS_DARWIN_USER_TEMP_DIR, path.as_mut_ptr().cast(), path.len()) };
    let path = CStr::from_bytes_until_nul(&path).ok().filter(|path| !path.is_empty())?;
    Some(OsStr::from_bytes(path.to_bytes()).into())
}

pub fn boot_id() -> Option<String> {
    let mut text = [0u8; 64];
    let mut length = text.len();
    let name = c"kern.bootsessionuuid".as_ptr();
    // SAFETY: it writes at most as many bytes as it is told that the buffer has, and sets nothing.
    unsafe {
        libc::sysctlbyname(name, text.as_mut_ptr().cast(), &raw mut length, ptr::null_mut(), 0)
    };
    let text = CStr::from_bytes_until_nul(&text).ok().filter(|text| !text.is_empty())?;
    Some(text.to_string_lossy().into_owned())
}

/// Here the monotonic clock starts at boot, and runs on while the machine sleeps.
pub fn uptime() -> Option<Duration> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it fills in one time.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time) };
    let seconds = u64::try_from(time.tv_sec).ok().filter(|seconds| *seconds > 0)?;
    Some(Duration::from_secs(seconds))
}

/// Converts `nix`'s error to `rustix`'s, which this crate's functions return.
pub(super) fn to_errno(error: nix::Error) -> Errno {
    Errno::from_raw_os_error(error as i32)
}
