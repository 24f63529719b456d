//! One system call that a seccomp filter has suspended, and access to the thread that made it.
//!
//! That thread is the *target*. It can be killed at any time, and its id given to another process.
//! So whatever is looked up by its id is used only if the call is still waiting afterwards.

use std::ffi::{OsStr, c_long};
use std::fs::File;
use std::io::IoSliceMut;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};
use rustix::net::SocketFlags;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::procfs;
use super::sys::{self, AfterAdding, NewDescriptor};

/// The bits of the second argument of `socket` that hold the type. The others are flags.
pub(crate) const SOCKET_TYPE_MASK: u32 = 0xf;

/// Every page size is a multiple of this.
const PAGE_SIZE: u64 = 4096;
const MAX_ADDRESS_LENGTH: usize = size_of::<libc::sockaddr_storage>();

/// A suspended system call.
pub(crate) struct Notification {
    listener: Arc<OwnedFd>,
    /// The kernel's id for this call.
    id: u64,
    /// The target's thread id.
    thread: u32,
    /// Which system call it is.
    pub(crate) syscall: c_long,
    args: [u64; 6],
}

/// How a suspended call ends, if it does not fail.
pub(crate) enum Response {
    /// It returns 0. The supervisor has done the work.
    Success,
    /// It returns this number. The supervisor has done the work.
    Count(usize),
    /// The kernel runs it. This is safe only if nothing that was checked can have changed.
    Continue,
    /// It returns a new descriptor.
    Descriptor(NewDescriptor),
}

/// Whether a lookup follows a link that is the last name of its path.
#[derive(Clone, Copy)]
pub(crate) enum LastLink {
    Follow,
    NoFollow,
}

impl Notification {
    /// Takes the next suspended call from a filter's listener.
    pub(super) fn receive(listener: &Arc<OwnedFd>) -> Result<Self> {
        let received = sys::receive_notification(listener.as_fd())?;
        Ok(Self {
            listener: Arc::clone(listener),
            id: received.id,
            thread: received.pid,
            syscall: received.data.nr.into(),
            args: received.data.args,
        })
    }

    /// Ends the call, and so lets the target run again.
    pub(crate) fn respond(&self, response: Result<Response>) {
        let listener = self.listener.as_fd();
        let sent = match response {
            Ok(Response::Success) => sys::complete_call(listener, self.id, Ok(0)),
            Ok(Response::Count(count)) => sys::complete_call(listener, self.id, Ok(count)),
            Ok(Response::Continue) => sys::continue_call(listener, self.id),
            Ok(Response::Descriptor(descriptor)) => {
                match sys::add_descriptor(listener, self.id, &descriptor, AfterAdding::Return) {
                    Ok(_) => Ok(()),
                    Err(errno) => sys::complete_call(listener, self.id, Err(errno)),
                }
            }
            Err(errno) => {
                tracing::trace!(self.syscall, self.thread, %errno, "a supervised call fails");
                sys::complete_call(listener, self.id, Err(errno))
            }
        };
        match sent {
            // The target may have been killed meanwhile.
            Ok(()) | Err(Errno::NOENT) => {}
            Err(error) => tracing::debug!(%error, "could not answer a supervised call"),
        }
    }

    /// The argument at `index`, as its register holds it.
    pub(crate) fn arg(&self, index: usize) -> u64 {
        self.args.get(index).copied().unwrap_or(0)
    }

    /// An argument of type `int`. The kernel ignores the upper half of its register.
    pub(crate) fn int_arg(&self, index: usize) -> i32 {
        self.arg(index) as i32
    }

    /// Fails if the target has gone. Call it after each lookup by the target's id, to be sure that
    /// the id was still the target's.
    pub(crate) fn check_still_waiting(&self) -> Result<()> {
        sys::check_notification(self.listener.as_fd(), self.id)
    }

    /// A path under the target's directory in `/proc`.
    pub(crate) fn proc_path(&self, rest: impl AsRef<Path>) -> PathBuf {
        Path::new("/proc").join(self.thread.to_string()).join(rest)
    }

    /// The id of the process that the target is in.
    pub(crate) fn process_id(&self) -> Result<i32> {
        procfs::numeric_field(&self.proc_path("status"), "Tgid:")
    }

    /// A pidfd of the target or, before Linux 6.9, of its process.
    pub(crate) fn pidfd(&self) -> Result<OwnedFd> {
        let open = |id, flags| pidfd_open(Pid::from_raw(id).ok_or(Errno::SRCH)?, flags);
        let for_thread = PidfdFlags::from_bits_retain(libc::PIDFD_THREAD);
        let pidfd = match open(self.thread.cast_signed(), for_thread) {
            Ok(pidfd) => pidfd,
            Err(_) => open(self.process_id()?, PidfdFlags::empty())?,
        };
        self.check_still_waiting()?;
        Ok(pidfd)
    }

    /// A copy of the descriptor that the argument at `index` names. It stays the same open file,
    /// whatever the target does with that number afterwards.
    pub(crate) fn copy_descriptor(&self, index: usize) -> Result<OwnedFd> {
        self.copy_numbered_descriptor(self.int_arg(index))
    }

    pub(crate) fn copy_numbered_descriptor(&self, number: i32) -> Result<OwnedFd> {
        if number < 0 {
            return Err(Errno::BADF);
        }
        pidfd_getfd(self.pidfd()?, number, PidfdGetfdFlags::empty())
    }

    /// Whether the target's process has no other thread.
    pub(crate) fn is_only_thread(&self) -> Result<bool> {
        // This directory has two links, and one more for each thread.
        Ok(rustix::fs::stat(self.proc_path("task"))?.st_nlink == 3)
    }

    pub(crate) fn umask(&self) -> Result<Mode> {
        let status = procfs::Status::read(&self.proc_path("status"))?;
        Ok(Mode::from_raw_mode(status.number("Umask:", 8)? as u32))
    }

    /// Whether a signal waits that the target has a handler for, and has not blocked.
    pub(crate) fn has_pending_signal(&self) -> Result<bool> {
        let status = procfs::Status::read(&self.proc_path("status"))?;
        let set = |label| status.number(label, 16);
        let mut pending = set("SigPnd:")?;
        // The kernel gives a signal for the whole process to its main thread, if it can.
        if status.number("Tgid:", 10)? == u64::from(self.thread) {
            pending |= set("ShdPnd:")?;
        }
        Ok(pending & set("SigCgt:")? & !set("SigBlk:")? != 0)
    }

    /// Copies `bytes` into the target's memory.
    pub(crate) fn write_bytes(&self, address: u64, bytes: &[u8]) -> Result<()> {
        // Once open, this stays the same process's memory, whoever is given its id.
        let memory =
            File::options().write(true).open(self.proc_path("mem")).or(Err(Errno::PERM))?;
        self.check_still_waiting()?;
        memory.write_all_at(bytes, address).or(Err(Errno::FAULT))
    }

    /// Copies `length` bytes out of the target's memory.
    pub(crate) fn read_bytes(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let thread = nix::unistd::Pid::from_raw(self.thread.cast_signed());
        let remote = [RemoteIoVec { base: address as usize, len: length }];
        // Only this call can read a process that has made itself undumpable, but a container may
        // forbid it.
        let copied = process_vm_readv(thread, &mut [IoSliceMut::new(&mut bytes)], &remote);
        if copied != Ok(length) {
            self.open_memory()?.read_exact_at(&mut bytes, address).or(Err(Errno::FAULT))?;
        }
        self.check_still_waiting()?;
        Ok(bytes)
    }

    /// Copies a path out of the target's memory, without its NUL.
    pub(crate) fn read_path(&self, mut address: u64) -> Result<Vec<u8>> {
        let memory = self.open_memory()?;
        let mut path = Vec::new();
        while path.len() < libc::PATH_MAX as usize {
            // This reads only to the end of the page, because the next one may not exist.
            let mut chunk = vec![0; (PAGE_SIZE - address % PAGE_SIZE) as usize];
            memory.read_exact_at(&mut chunk, address).or(Err(Errno::FAULT))?;
            path.extend(chunk.iter().take_while(|byte| **byte != 0));
            if chunk.contains(&0) {
                return Ok(path);
            }
            address = address.wrapping_add(chunk.len() as u64);
        }
        Err(Errno::NAMETOOLONG)
    }

    /// Copies the `struct sockaddr` of a call to `connect(socket, address, length)`, or to `bind`.
    pub(crate) fn read_connect_address(&self) -> Result<Vec<u8>> {
        match usize::try_from(self.int_arg(2)) {
            Ok(length) if length <= MAX_ADDRESS_LENGTH => self.read_bytes(self.arg(1), length),
            _ => Err(Errno::INVAL),
        }
    }

    /// The flags that a call to `socket` or `socketpair` has beside the type.
    pub(crate) fn socket_flags(&self) -> SocketFlags {
        SocketFlags::from_bits_retain(self.int_arg(1).cast_unsigned() & !SOCKET_TYPE_MASK)
    }

    /// Gives the target these two sockets, as the result of its call to
    /// `socketpair(family, type, protocol, result)`.
    pub(crate) fn return_socket_pair(&self, pair: [OwnedFd; 2]) -> Result<Response> {
        // If the result cannot be written, no descriptor should be left with the target.
        self.write_bytes(self.arg(3), [-1; 2].map(i32::to_ne_bytes).as_flattened())?;
        let closes_on_exec = self.socket_flags().contains(SocketFlags::CLOEXEC);
        let add = |source| {
            let socket = NewDescriptor { source, closes_on_exec };
            sys::add_descriptor(self.listener.as_fd(), self.id, &socket, AfterAdding::KeepWaiting)
        };

        let [first, second] = pair;
        let numbers = [add(first)?, add(second)?].map(i32::to_ne_bytes);
        self.write_bytes(self.arg(3), numbers.as_flattened())?;
        Ok(Response::Success)
    }

    /// Opens, with `O_PATH`, what the target would reach by `path` from its descriptor `directory`.
    /// An empty path means that descriptor itself. The target must have the same root as we do.
    ///
    /// Of the links in `/proc`, it follows only the target's own descriptors. The others would be
    /// followed with this thread's rights.
    pub(crate) fn open_path(
        &self,
        directory: i32,
        path: &[u8],
        last_link: LastLink,
    ) -> Result<OwnedFd> {
        let path = Path::new(OsStr::from_bytes(path));
        let (directory, path) = split_descriptor_path(path).unwrap_or((directory, path));
        let flags = match last_link {
            LastLink::Follow => OFlags::PATH | OFlags::CLOEXEC,
            LastLink::NoFollow => OFlags::PATH | OFlags::CLOEXEC | OFlags::NOFOLLOW,
        };
        let open_from = |start: BorrowedFd<'_>| {
            rustix::fs::openat2(start, path, flags, Mode::empty(), ResolveFlags::NO_MAGICLINKS)
        };

        let file = if path.is_absolute() {
            open_from(CWD)?
        } else if path.as_os_str().is_empty() {
            self.reopen_descriptor(directory)?
        } else {
            open_from(self.reopen_descriptor(directory)?.as_fd())?
        };
        self.check_still_waiting()?;
        Ok(file)
    }

    /// Opens, with `O_PATH`, the target's descriptor `number`, or its working directory.
    fn reopen_descriptor(&self, number: i32) -> Result<OwnedFd> {
        let link = if number == libc::AT_FDCWD {
            self.proc_path("cwd")
        } else {
            self.proc_path(format!("fd/{number}"))
        };
        rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).or(Err(Errno::BADF))
    }

    fn open_memory(&self) -> Result<File> {
        let memory = File::open(self.proc_path("mem")).or(Err(Errno::PERM))?;
        self.check_still_waiting()?;
        Ok(memory)
    }
}

/// Splits a path such as `/proc/self/fd/3/a` into the descriptor that it starts from, and the rest.
pub(crate) fn split_descriptor_path(path: &Path) -> Option<(i32, &Path)> {
    let prefixes = ["/proc/self/fd", "/proc/thread-self/fd", "/dev/fd"];
    let mut names = prefixes.iter().find_map(|prefix| path.strip_prefix(prefix).ok())?.iter();
    let number: u32 = names.next()?.to_str()?.parse().ok()?;
    Some((number.try_into().ok()?, names.as_path()))
}
