//! Gives a sandbox shared memory objects and named semaphores of its own.
//!
//! The C library keeps both as files in `/dev/shm`, where the host's programs keep theirs. No rule
//! can allow that directory, so the supervisor answers for the names in it, from anonymous files.
//! Every other path goes back to the kernel, where Landlock still judges it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{self, MemfdFlags, Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::Resource;

use crate::linux::bpf::Pattern;
use crate::linux::notification::{Notification, Response};
use crate::linux::procfs::magic_link;
use crate::linux::sys::NewDescriptor;
use crate::staging::HostAccess;

const DIRECTORY: &[u8] = b"/dev/shm/";

/// The calls that `shm_open`, `sem_open`, `mkstemp` and their counterparts make. Most opens are
/// only for reading or only for writing, and never wait for the supervisor.
pub(super) fn supervised_calls() -> Vec<Pattern> {
    let mut patterns = opens(libc::SYS_openat, 2);
    patterns.push(Pattern::call(libc::SYS_linkat));
    patterns.push(Pattern::call(libc::SYS_unlinkat).arg_is(0, libc::AT_FDCWD).arg_is(2, 0));
    #[cfg(target_arch = "x86_64")]
    {
        patterns.extend(opens(libc::SYS_open, 1));
        patterns.extend(Pattern::calls(&[libc::SYS_link, libc::SYS_unlink]));
    }
    patterns
}

fn opens(syscall: libc::c_long, flags_index: u8) -> Vec<Pattern> {
    let not_a_file = libc::O_DIRECTORY | libc::O_PATH;
    let with = |flag: i32| {
        Pattern::call(syscall).masked_arg_is(flags_index, (flag | not_a_file).cast_unsigned(), flag)
    };
    vec![with(libc::O_RDWR), with(libc::O_NOFOLLOW)]
}

/// One of the [`supervised_calls`]. Each number is the index of an argument that is a path.
#[derive(Clone, Copy)]
pub(super) enum Request {
    /// The flags and the mode follow the path.
    Open {
        path: usize,
    },
    Link {
        old: usize,
        new: usize,
    },
    Unlink {
        path: usize,
    },
}

impl Request {
    pub(super) fn of(call: &Notification) -> Option<Self> {
        Some(match call.syscall {
            libc::SYS_openat => Self::Open { path: 1 },
            libc::SYS_linkat => Self::Link { old: 1, new: 3 },
            libc::SYS_unlinkat => Self::Unlink { path: 1 },
            #[cfg(target_arch = "x86_64")]
            libc::SYS_open => Self::Open { path: 0 },
            #[cfg(target_arch = "x86_64")]
            libc::SYS_link => Self::Link { old: 0, new: 1 },
            #[cfg(target_arch = "x86_64")]
            libc::SYS_unlink => Self::Unlink { path: 0 },
            _ => return None,
        })
    }
}

/// One sandbox's `/dev/shm`. It goes when the supervisor does.
#[derive(Debug)]
pub(super) struct SharedMemory {
    /// What the policy grants of the host's own `/dev/shm`. The kernel answers for those paths.
    granted: Vec<PathBuf>,
    by_name: BTreeMap<Vec<u8>, Arc<OwnedFd>>,
}

impl SharedMemory {
    pub(super) fn new(host_access: &HostAccess) -> Self {
        let directory = Path::new(OsStr::from_bytes(DIRECTORY));
        let mut granted: Vec<_> = host_access.grants.iter().map(|(path, _)| path.clone()).collect();
        granted.retain(|path| path.starts_with(directory));
        Self { granted, by_name: BTreeMap::new() }
    }

    pub(super) fn handle(&mut self, call: &Notification, request: Request) -> Result<Response> {
        let (Request::Open { path } | Request::Link { old: path, .. } | Request::Unlink { path }) =
            request;
        let Some(name) = name_in(call, path) else { return Ok(Response::Continue) };
        let path_on_host = Path::new(OsStr::from_bytes(DIRECTORY)).join(OsStr::from_bytes(&name));
        if self.granted.iter().any(|grant| path_on_host.starts_with(grant)) {
            return Ok(Response::Continue);
        }
        match request {
            Request::Open { .. } => {
                let flags = OFlags::from_bits_retain(call.int_arg(path + 1).cast_unsigned());
                let mode = Mode::from_raw_mode(call.int_arg(path + 2).cast_unsigned());
                let source = self.open(name, flags, mode)?;
                let closes_on_exec = flags.contains(OFlags::CLOEXEC);
                return Ok(Response::Descriptor(NewDescriptor { source, closes_on_exec }));
            }
            Request::Link { new, .. } => {
                let file = Arc::clone(self.by_name.get(&name).ok_or(Errno::NOENT)?);
                self.insert(name_in(call, new).ok_or(Errno::XDEV)?, file)?;
            }
            Request::Unlink { .. } => drop(self.by_name.remove(&name).ok_or(Errno::NOENT)?),
        }
        Ok(Response::Success)
    }

    fn open(&mut self, name: Vec<u8>, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
        let passed_on = OFlags::RWMODE | OFlags::TRUNC | OFlags::APPEND | OFlags::NONBLOCK;
        let reopen = |file: &OwnedFd| {
            fs::open(magic_link(file), (flags & passed_on) | OFlags::CLOEXEC, Mode::empty())
        };
        match self.by_name.get(&name) {
            Some(_) if flags.contains(OFlags::CREATE | OFlags::EXCL) => Err(Errno::EXIST),
            Some(file) => reopen(file),
            None if flags.contains(OFlags::CREATE) => {
                let file = fs::memfd_create("shm", MemfdFlags::CLOEXEC)?;
                // Whoever creates a file may open it, whatever its mode.
                let opened = reopen(&file)?;
                fs::fchmod(&file, mode & Mode::RWXU)?;
                self.insert(name, Arc::new(file))?;
                Ok(opened)
            }
            None => Err(Errno::NOENT),
        }
    }

    fn insert(&mut self, name: Vec<u8>, file: Arc<OwnedFd>) -> Result<()> {
        if self.by_name.contains_key(&name) {
            return Err(Errno::EXIST);
        }
        // Each name holds one of our descriptors, and the other calls need some too.
        let descriptors = rustix::process::getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        if self.by_name.len() as u64 >= descriptors / 2 {
            return Err(Errno::NOSPC);
        }
        self.by_name.insert(name, file);
        Ok(())
    }
}

/// The name in `/dev/shm` that the argument at `index` spells, if it spells one.
fn name_in(call: &Notification, index: usize) -> Option<Vec<u8>> {
    // Nearly every path is elsewhere, and its first bytes show that.
    if call.read_bytes(call.arg(index), DIRECTORY.len()).ok()? != DIRECTORY {
        return None;
    }
    let path = call.read_path(call.arg(index)).ok()?;
    let name = path.strip_prefix(DIRECTORY)?;
    let is_one_name = !matches!(name, b"" | b"." | b"..") && !name.contains(&b'/');
    is_one_name.then(|| name.to_vec())
}
