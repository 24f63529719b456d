//! The calls about processes that no safe library wraps. None of them allocates.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_long};
use std::marker::PhantomData;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr;

use rustix::io::{Errno, Result};

pub(crate) use self::host::*;

/// Runs `child` in a copy of this process, made with these `CLONE_NEW*` flags, and exits there with
/// what it returns.
///
/// Only the calling thread is copied, so `child` must not allocate or take a lock. It starts with
/// the caller's signal mask.
pub(crate) fn fork(namespaces: c_int, child: impl FnOnce() -> c_int) -> Result<Handle> {
    /// Ends the copy if `child` unwinds, so that it never returns into the caller's code.
    struct NoReturn;
    impl Drop for NoReturn {
        fn drop(&mut self) {
            exit(125)
        }
    }

    host::copy(namespaces)?.map_or_else(
        || {
            let _guard = NoReturn;
            exit(child())
        },
        Ok,
    )
}

/// Does `work` in a copy of this process, under the rules of [`fork`], and waits for it.
#[cfg(target_os = "linux")]
pub(crate) fn in_a_copy(work: impl FnOnce() -> Result<()>) -> Result<()> {
    match fork(0, || work().map_or_else(Errno::raw_os_error, |()| 0))?.wait()? {
        Some(0) => Ok(()),
        Some(errno) => Err(Errno::from_raw_os_error(errno)),
        None => Err(Errno::INTR),
    }
}

fn exit(status: c_int) -> ! {
    // SAFETY: _exit runs no handler and touches no memory of ours.
    unsafe { libc::_exit(status) }
}

/// Closes every descriptor above the standard three, except `keep`.
///
/// For a copy made by [`fork`] only: the owners of those descriptors never run again there.
pub(crate) fn close_all_except(keep: [Option<BorrowedFd<'_>>; 5]) -> Result<()> {
    let mut keep = keep.map(|fd| fd.map_or(0, |fd| fd.as_raw_fd().unsigned_abs()));
    keep.sort_unstable();
    let mut first = 3;
    for kept in keep.into_iter().chain([u32::MAX]) {
        if kept > first {
            host::close_range(first, kept - 1)?;
        }
        first = first.max(kept.saturating_add(1));
    }
    Ok(())
}

#[cfg(target_os = "linux")]
mod host {
    use std::ffi::{c_int, c_long};
    use std::os::fd::{AsFd, FromRawFd, OwnedFd, RawFd};
    use std::ptr;

    use nix::sys::signalfd::{SfdFlags, SignalFd};
    use rustix::io::Result;
    use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};

    use super::check;

    pub(crate) const LAST_SIGNAL: c_int = 64;

    /// A child. With a pidfd, no other process can ever be signalled in its place.
    #[derive(Debug)]
    pub(crate) struct Handle {
        pub(crate) id: Pid,
        fd: OwnedFd,
    }

    impl Handle {
        pub(crate) fn kill(&self) -> Result<()> {
            rustix::process::pidfd_send_signal(&self.fd, Signal::KILL)
        }

        /// Its exit status, unless a signal ended it.
        pub(crate) fn wait(&mut self) -> Result<Option<c_int>> {
            let wait =
                || rustix::process::waitid(WaitId::PidFd(self.fd.as_fd()), WaitIdOptions::EXITED);
            Ok(rustix::io::retry_on_intr(wait)?.and_then(|status| status.exit_status()))
        }
    }

    /// Nothing, in the copy.
    pub(super) fn copy(namespaces: c_int) -> Result<Option<Handle>> {
        let flags = c_long::from(namespaces | libc::CLONE_PIDFD | libc::SIGCHLD);
        let mut pidfd: RawFd = -1;
        let none = ptr::null_mut::<c_int>();
        // SAFETY: without CLONE_VM and with no new stack, clone behaves as fork does, so the two sides
        // share no memory. The kernel writes one int through the third argument. Every caller of
        // `fork` keeps the copy to async-signal-safe work, and it leaves only through `exit`.
        let pid = check(unsafe {
            libc::syscall(libc::SYS_clone, flags, none, &raw mut pidfd, none, none)
        })?;
        let Some(id) = Pid::from_raw(pid as i32) else { return Ok(None) };
        // SAFETY: the kernel just opened this descriptor; nothing else owns it.
        Ok(Some(Handle { id, fd: unsafe { OwnedFd::from_raw_fd(pidfd) } }))
    }

    pub(super) fn close_range(first: u32, last: u32) -> Result<()> {
        // SAFETY: the call takes integers. What owned these descriptors lives in stack frames
        // that this process never returns to, so none is used or closed again.
        check(unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) }).map(drop)
    }

    /// Readable when a child has changed state. `SIGCHLD` must be blocked.
    pub(crate) struct ChildEvents(pub(crate) SignalFd);

    impl ChildEvents {
        pub(crate) fn new() -> nix::Result<Self> {
            SignalFd::with_flags(&nix::sys::signal::Signal::SIGCHLD.into(), SfdFlags::SFD_CLOEXEC)
                .map(Self)
        }

        pub(crate) fn take(&self) -> nix::Result<()> {
            self.0.read_signal().map(drop)
        }
    }
}

#[cfg(target_os = "macos")]
mod host {
    use std::ffi::c_int;

    use nix::sys::event::{EvFlags, EventFilter, FilterFlag, KEvent, Kqueue};
    use rustix::io::{Errno, Result};
    use rustix::process::{Pid, Signal, WaitOptions};

    use super::check;

    pub(crate) const LAST_SIGNAL: c_int = 31;

    /// A child. Its id is its own until it has been waited for.
    #[derive(Debug)]
    pub(crate) struct Handle {
        pub(crate) id: Pid,
        is_reaped: bool,
    }

    impl Handle {
        pub(crate) fn kill(&self) -> Result<()> {
            if self.is_reaped {
                Err(Errno::SRCH)
            } else {
                rustix::process::kill_process(self.id, Signal::KILL)
            }
        }

        /// Its exit status, unless a signal ended it.
        pub(crate) fn wait(&mut self) -> Result<Option<c_int>> {
            if std::mem::replace(&mut self.is_reaped, true) {
                return Err(Errno::CHILD);
            }
            let wait = || rustix::process::waitpid(Some(self.id), WaitOptions::empty());
            Ok(rustix::io::retry_on_intr(wait)?.and_then(|(_, status)| status.exit_status()))
        }
    }

    /// Nothing, in the copy.
    pub(super) fn copy(_namespaces: c_int) -> Result<Option<Handle>> {
        // SAFETY: every caller of `fork` keeps the copy to async-signal-safe work, and it leaves
        // only through `exit`.
        let pid = check(unsafe { libc::fork() }.into())?;
        Ok(Pid::from_raw(pid as i32).map(|id| Handle { id, is_reaped: false }))
    }

    pub(super) fn close_range(first: u32, last: u32) -> Result<()> {
        // SAFETY: it takes nothing, and returns an integer.
        let limit = unsafe { libc::getdtablesize() }.unsigned_abs();
        for fd in first..=last.min(limit) {
            // SAFETY: what owned these descriptors lives in stack frames that this process never
            // returns to, so none is used or closed again.
            unsafe { libc::close(fd.cast_signed()) };
        }
        Ok(())
    }

    /// Every process on the machine.
    pub(crate) fn each_process(each: impl FnMut(Pid)) {
        let mut ids = [0 as c_int; 16384];
        // SAFETY: it writes at most as many bytes as it is told that the buffer has.
        let count =
            unsafe { libc::proc_listallpids(ids.as_mut_ptr().cast(), size_of_val(&ids) as c_int) };
        ids.into_iter()
            .take(count.try_into().unwrap_or(0))
            .filter(|id| *id > 0)
            .filter_map(Pid::from_raw)
            .for_each(each);
    }

    /// Readable when a child has changed state.
    pub(crate) struct ChildEvents(pub(crate) Kqueue);

    impl ChildEvents {
        pub(crate) fn new() -> nix::Result<Self> {
            let queue = Kqueue::new()?;
            queue.kevent(&[Self::event()], &mut [], None).map(|_| Self(queue))
        }

        pub(crate) fn take(&self) -> nix::Result<()> {
            self.0
                .kevent(&[], &mut [Self::event()], Some(libc::timespec { tv_sec: 0, tv_nsec: 0 }))
                .map(drop)
        }

        fn event() -> KEvent {
            KEvent::new(
                libc::SIGCHLD as usize,
                EventFilter::EVFILT_SIGNAL,
                EvFlags::EV_ADD,
                FilterFlag::empty(),
                0,
                0,
            )
        }
    }
}

/// Sends a signal as `kill(2)` does. Inside a new PID namespace it reaches nothing outside.
pub(crate) fn kill(pid: i32, signal: c_int) -> Result<()> {
    // SAFETY: kill takes integers and touches no memory of ours.
    check(unsafe { libc::kill(pid, signal) }.into()).map(drop)
}

/// Restores the default action of `signal`, unless it is ignored and `keep_ignored` is set.
pub(super) fn default_action(signal: c_int, keep_ignored: bool) {
    // SAFETY: the default action involves no code of ours.
    let earlier = unsafe { libc::signal(signal, libc::SIG_DFL) };
    if keep_ignored && earlier == libc::SIG_IGN {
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
        if let Some(slot) = self.pointers.get_mut(index).filter(|slot| !slot.is_null()) {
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

pub(crate) fn check(result: c_long) -> Result<c_long> {
    if result < 0 { Err(last_errno()) } else { Ok(result) }
}

pub(crate) fn last_errno() -> Errno {
    Errno::from_raw_os_error(nix::errno::Errno::last_raw().max(1))
}
