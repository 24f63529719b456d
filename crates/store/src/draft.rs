//! A new file that is about to take another's place in a project.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::fs::{self, AtFlags, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::Pid;

const PREFIX: &str = ".airlock-draft-";

/// A file or link under a name of its own. It is removed unless it is put in place.
#[derive(Debug)]
pub struct Draft {
    pub(crate) directory: OwnedFd,
    pub(crate) name: String,
    pub(crate) is_placed: bool,
}

impl Draft {
    /// `create` is given names until it finds one that is free.
    pub(crate) fn make<T>(
        directory: OwnedFd,
        create: impl Fn(&OwnedFd, &str) -> Result<T, Errno>,
    ) -> io::Result<(Self, T)> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        loop {
            let number = COUNT.fetch_add(1, Ordering::Relaxed);
            let name = format!("{PREFIX}{}-{number}", std::process::id());
            match create(&directory, &name) {
                Ok(created) => return Ok((Self { directory, name, is_placed: false }, created)),
                Err(Errno::EXIST) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
    }

    pub(crate) fn file(directory: OwnedFd) -> io::Result<(Self, File)> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        Self::make(directory, |directory, name| {
            fs::openat(directory, name, flags, Mode::RUSR | Mode::WUSR).map(File::from)
        })
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.is_placed {
            // One that stays is found by `is_abandoned_draft`, once this process has ended.
            let _ = fs::unlinkat(&self.directory, &self.name, AtFlags::empty());
        }
    }
}

/// Whether `name` is that of a draft whose process has ended.
pub fn is_abandoned_draft(name: &[u8]) -> bool {
    let owner = || {
        let numbers = str::from_utf8(name.strip_prefix(PREFIX.as_bytes())?).ok()?;
        let (process, count) = numbers.split_once('-')?;
        count.parse::<u64>().ok()?;
        Pid::from_raw(process.parse::<u32>().ok()?.try_into().ok()?)
    };
    owner().is_some_and(|owner| rustix::process::test_kill_process(owner).is_err())
}
