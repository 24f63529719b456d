//! The system calls about processes that no safe library wraps. Only [`CArray::new`] allocates.

#![allow(unsafe_code)]

pub(crate) mod errno;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

use std::ffi::{CStr, CString, c_char, c_int};
use std::marker::PhantomData;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr;

use rustix::io::{Errno, Result};

pub(crate) use self::errno::from_nix;
use self::errno::{check, last_errno};
#[cfg(target_os = "linux")]
use self::linux as os;
#[cfg(target_os = "macos")]
use self::macos as os;
#[cfg(target_os = "macos")]
pub(crate) use self::macos::for_each_process;
pub(crate) use self::os::{ChildEvents, ForkedProcess, LAST_SIGNAL};
use super::descriptors::FIRST_AFTER_STDIO;

/// For a [`fork`] whose child stays in its parent's namespaces.
pub(crate) const NO_NAMESPACES: c_int = 0;

/// The exit status of a forked process that panicked.
const EXIT_PANICKED: c_int = 125;

/// Runs `child` in a new process that has these `CLONE_NEW*` or `CLONE_FILES` flags, and exits there with what it
/// returns.
///
/// Only the calling thread is copied, so `child` must not allocate or take a lock. It starts with
/// the caller's signal mask.
pub(crate) fn fork(namespaces: c_int, child: impl FnOnce() -> c_int) -> Result<ForkedProcess> {
    /// Ends the process if `child` unwinds, so that it never returns into the caller's code.
    struct ExitOnUnwind;
    impl Drop for ExitOnUnwind {
        fn drop(&mut self) {
            exit(EXIT_PANICKED)
        }
    }

    if let Some(process) = os::fork(namespaces)? {
        return Ok(process);
    }
    let _guard = ExitOnUnwind;
    exit(child())
}

/// Does `work` in a new process, under the rules of [`fork`], and waits for its result.
#[cfg(target_os = "linux")]
pub(crate) fn run_in_fork(work: impl FnOnce() -> Result<()>) -> Result<()> {
    let mut process = fork(NO_NAMESPACES, || match work() {
        Ok(()) => 0,
        Err(errno) => errno.raw_os_error(),
    })?;
    match process.wait()? {
        Some(0) => Ok(()),
        Some(errno) => Err(Errno::from_raw_os_error(errno)),
        None => Err(Errno::INTR),
    }
}

fn exit(status: c_int) -> ! {
    // SAFETY: _exit runs no handler and touches no memory of ours.
    unsafe { libc::_exit(status) }
}

/// Closes every descriptor above the standard three, except those in `keep`.
///
/// Call it only in a child of [`fork`], where the owners of those descriptors never run again.
pub(crate) fn close_all_except<const N: usize>(keep: [Option<BorrowedFd<'_>>; N]) -> Result<()> {
    // An empty slot counts as standard input, which is kept in any case.
    let mut keep = keep.map(|fd| fd.map_or(0, |fd| fd.as_raw_fd().unsigned_abs()));
    keep.sort_unstable();

    // Closes the gap below each kept descriptor, and then all that is above the last.
    let mut gap_start = FIRST_AFTER_STDIO.unsigned_abs();
    for kept in keep.into_iter().chain([u32::MAX]) {
        if kept > gap_start {
            os::close_range(gap_start, kept - 1)?;
        }
        gap_start = gap_start.max(kept.saturating_add(1));
    }
    Ok(())
}

/// Sends a signal as `kill(2)` does. Inside a new PID namespace it reaches nothing outside.
pub(crate) fn kill(pid: i32, signal: c_int) -> Result<()> {
    // SAFETY: kill takes integers and touches no memory of ours.
    check(unsafe { libc::kill(pid, signal) })?;
    Ok(())
}

/// Restores the default action of `signal`, and returns the action that it had.
pub(super) fn reset_signal(signal: c_int) -> libc::sighandler_t {
    // SAFETY: the default action involves no code of ours.
    unsafe { libc::signal(signal, libc::SIG_DFL) }
}

/// Like [`reset_signal`], but a signal that was ignored stays ignored.
pub(super) fn reset_signal_unless_ignored(signal: c_int) {
    if reset_signal(signal) == libc::SIG_IGN {
        // SAFETY: ignoring a signal involves no code of ours.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
}

/// A null-terminated array of C strings, as `execve` takes them.
pub(super) struct CArray<'a> {
    pointers: Vec<*const c_char>,
    strings: PhantomData<&'a CString>,
}

impl<'a> CArray<'a> {
    pub(super) fn new(strings: impl IntoIterator<Item = &'a CStr>) -> Self {
        let pointers = strings.into_iter().map(CStr::as_ptr).chain([ptr::null()]).collect();
        Self { pointers, strings: PhantomData }
    }

    /// Replaces one string, without allocating. The terminator cannot be replaced.
    pub(super) fn set(&mut self, index: usize, string: &'a CStr) {
        if let Some(slot) = self.pointers.get_mut(index)
            && !slot.is_null()
        {
            *slot = string.as_ptr();
        }
    }
}

/// Replaces this process, or returns why it could not.
pub(super) fn execve(program: &CStr, args: &CArray<'_>, env: &CArray<'_>) -> Errno {
    // SAFETY: both arrays end in a null pointer, and their lifetimes keep every string alive.
    unsafe { libc::execve(program.as_ptr(), args.pointers.as_ptr(), env.pointers.as_ptr()) };
    last_errno()
}
