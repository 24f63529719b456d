//! The atomic replacement of a file: write a temporary file, then rename it over the target.
//!
//! Every writer in this crate that replaces a file does so through [`TempFile`]. A temporary file
//! is named by a prefix, the id of its process, a dash and a counter. Later runs recognise the
//! leftovers of a killed process by those names, so the prefixes are part of the stored format.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::fs::{self, AtFlags, RenameFlags};
use rustix::io::Errno;
use rustix::process::Pid;

use crate::directory;

/// The prefix of temporary files in Airlock's own directories, private homes included.
pub(crate) const PRIVATE_PREFIX: &str = ".draft-";

/// The prefix of temporary files that may lie among the user's files, where the name should say
/// whose they are.
pub(crate) const PROJECT_PREFIX: &str = ".airlock-draft-";

/// Whether a replacement waits for the disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Durability {
    /// The file and its directory are synced, so the change survives a power cut.
    Synced,
    /// The change survives a crash of the process, and perhaps not one of the machine.
    Unsynced,
}

/// Replaces the file `name` in `directory` with one that holds `bytes` and has mode 0600.
pub(crate) fn replace_file(
    directory: BorrowedFd<'_>,
    name: &OsStr,
    bytes: &[u8],
    durability: Durability,
) -> io::Result<()> {
    let (mut temp_file, mut file) = TempFile::create(directory, PRIVATE_PREFIX)?;
    file.write_all(bytes)?;
    if durability == Durability::Synced {
        file.sync_all()?;
    }

    temp_file.rename_over(directory, name)?;
    if durability == Durability::Synced {
        fs::fsync(directory)?;
    }
    Ok(())
}

/// A file or link under a temporary name. Dropping it removes whatever still has that name.
///
/// `D` is the descriptor, owned or borrowed, of the directory that holds it.
#[derive(Debug)]
pub struct TempFile<D: AsFd = OwnedFd> {
    directory: D,
    name: String,
    is_renamed: bool,
}

impl<D: AsFd> TempFile<D> {
    /// Creates an empty temporary file with mode 0600, and opens it for writing.
    pub(crate) fn create(directory: D, prefix: &str) -> io::Result<(Self, File)> {
        Self::create_with(directory, prefix, |directory, name| {
            directory::create_file(directory, name.as_ref())
        })
    }

    /// Calls `create` with one name after another, until it does not fail with `EEXIST`.
    pub(crate) fn create_with<T>(
        directory: D,
        prefix: &str,
        create: impl Fn(BorrowedFd<'_>, &str) -> Result<T, Errno>,
    ) -> io::Result<(Self, T)> {
        static COUNTER: AtomicU64 = AtomicU64::new(0);
        loop {
            let number = COUNTER.fetch_add(1, Ordering::Relaxed);
            let name = format!("{prefix}{}-{number}", std::process::id());
            match create(directory.as_fd(), &name) {
                Ok(created) => return Ok((Self { directory, name, is_renamed: false }, created)),
                Err(Errno::EXIST) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
    }

    /// The temporary name.
    pub(crate) fn name(&self) -> &OsStr {
        self.name.as_ref()
    }

    /// Renames the file to `name` in `directory`, replacing whatever is there.
    pub(crate) fn rename_over(
        &mut self,
        directory: BorrowedFd<'_>,
        name: &OsStr,
    ) -> Result<(), Errno> {
        fs::renameat(&self.directory, &self.name, directory, name)?;
        self.is_renamed = true;
        Ok(())
    }

    /// Renames the file to `name` in its own directory, or fails with `EEXIST` if that is taken.
    pub(crate) fn rename_if_free(&mut self, name: &OsStr) -> Result<(), Errno> {
        let flags = RenameFlags::NOREPLACE;
        fs::renameat_with(&self.directory, &self.name, &self.directory, name, flags)?;
        self.is_renamed = true;
        Ok(())
    }

    /// Swaps the file with `name` in its own directory. The file that had that name then has the
    /// temporary one, and is the one that gets removed.
    pub(crate) fn exchange_with(&mut self, name: &OsStr) -> Result<(), Errno> {
        let flags = RenameFlags::EXCHANGE;
        fs::renameat_with(&self.directory, &self.name, &self.directory, name, flags)
    }
}

impl<D: AsFd> Drop for TempFile<D> {
    fn drop(&mut self) {
        if self.is_renamed {
            return;
        }
        if let Err(error) = fs::unlinkat(&self.directory, &self.name, AtFlags::empty()) {
            tracing::debug!(%error, name = self.name, "could not remove a temporary file");
        }
    }
}

/// Whether `name` is that of a temporary file that was left among the user's files by a process
/// that has since ended.
pub fn is_abandoned_temp_file(name: &[u8]) -> bool {
    match creator_of(name) {
        Some(process) => rustix::process::test_kill_process(process).is_err(),
        None => false,
    }
}

/// The process id in a name of the form `PREFIX<process id>-<counter>`.
fn creator_of(name: &[u8]) -> Option<Pid> {
    let numbers = name.strip_prefix(PROJECT_PREFIX.as_bytes())?;
    let numbers = str::from_utf8(numbers).ok()?;
    let (process, counter) = numbers.split_once('-')?;
    if counter.parse::<u64>().is_err() {
        return None;
    }
    let process: u32 = process.parse().ok()?;
    Pid::from_raw(process.try_into().ok()?)
}
