//! Resets an unreadable record by renaming it, so that its bytes are kept.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use records::{Code, Digest, Refusal};
use rustix::fs::{self, RenameFlags};
use rustix::io::Errno;

use crate::directory::OPEN_DIRECTORY;
use crate::{AppDirs, PrivateDir, RESET_SUFFIX};

/// The real path of a file in Airlock's state or data directory.
#[derive(Debug)]
pub struct RecordPath {
    /// The real path of the state or data directory.
    base: PathBuf,
    relative: PathBuf,
}

impl RecordPath {
    /// Checks that the absolute path `path` names such a file. It reads no record.
    pub fn new(app_dirs: &AppDirs, path: &Path) -> Result<Self, Refusal> {
        let refuse = |problem: &str| {
            let remedy = "Give the path that the error named. `airlock doctor` lists them.";
            Refusal::new(Code::ConfigInvalid, format!("{path:?} {problem}"), remedy)
        };
        let parent = path.parent().ok_or_else(|| refuse("does not name a file"))?;
        let name = path.file_name().ok_or_else(|| refuse("does not name a file"))?;

        let cannot_be_found = |error| refuse(&format!("cannot be found: {error}"));
        // A link in the record's own place is what gets renamed, so only the parent is resolved.
        let real = parent.canonicalize().map_err(cannot_be_found)?.join(name);
        let metadata = real.symlink_metadata().map_err(cannot_be_found)?;
        // A directory that stands in a record's place is one kind of damage.
        if metadata.is_dir() && !is_record_name(name) {
            return Err(refuse("is a directory, and not a record"));
        }

        for base in [&app_dirs.state, &app_dirs.data] {
            if let Ok(base) = base.canonicalize()
                && let Ok(relative) = real.strip_prefix(&base)
            {
                return Ok(Self { relative: relative.to_owned(), base });
            }
        }
        Err(refuse("is not in Airlock's state or data directory"))
    }

    /// The path from the state or data directory.
    pub fn relative(&self) -> &Path {
        &self.relative
    }

    /// Renames the record as [`PrivateDir::reset_record`] does, and returns its new path.
    pub fn reset(&self) -> Result<PathBuf, Refusal> {
        let path = self.base.join(&self.relative);
        let parent = path.parent().unwrap_or(&self.base);
        let directory = platform::open_without_links(fs::CWD, parent, OPEN_DIRECTORY)
            .map_err(Refusal::io(format!("open {parent:?}")))?;
        rename_aside(directory.as_fd(), parent, path.file_name().unwrap_or_default())
    }
}

impl PrivateDir {
    /// Renames a record to its name, [`RESET_SUFFIX`] and the first free number. Returns its new
    /// path.
    pub fn reset_record(&self, name: &str) -> Result<PathBuf, Refusal> {
        rename_aside(self.fd.as_fd(), self.path(), name.as_ref())
    }
}

/// Whether `name` is a record's, and not that of a directory of records. An entry of the ledger is
/// one record: a directory that is named by a digest.
fn is_record_name(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    name.ends_with(".json")
        || name.ends_with(".verdict")
        || name == "died"
        || Digest::try_from(name.into_owned()).is_ok()
}

/// Renames `name` to the first free name with [`RESET_SUFFIX`], and returns its new path.
/// `directory` is the open directory at `parent`.
fn rename_aside(
    directory: BorrowedFd<'_>,
    parent: &Path,
    name: &OsStr,
) -> Result<PathBuf, Refusal> {
    let failed = || Refusal::io(format!("rename {:?}", parent.join(name)));
    let mut number = 0u64;
    loop {
        number += 1;
        let mut new_name = name.to_owned();
        new_name.push(format!("{RESET_SUFFIX}{number}"));
        match rename_unless_taken(directory, name, &new_name) {
            Err(Errno::EXIST) => {}
            Err(errno) => return Err(failed()(errno)),
            Ok(()) => {
                fs::fsync(directory).map_err(failed())?;
                tracing::debug!(path = ?parent.join(name), ?new_name, "reset a record");
                return Ok(parent.join(new_name));
            }
        }
    }
}

fn rename_unless_taken(directory: BorrowedFd<'_>, from: &OsStr, to: &OsStr) -> Result<(), Errno> {
    match fs::renameat_with(directory, from, directory, to, RenameFlags::NOREPLACE) {
        // Network file systems lack the flag, so there the name is checked in a separate step.
        Err(Errno::INVAL | Errno::NOTSUP) => {}
        result => return result,
    }
    match fs::statat(directory, to, fs::AtFlags::SYMLINK_NOFOLLOW) {
        Ok(_) => Err(Errno::EXIST),
        Err(Errno::NOENT) => fs::renameat(directory, from, directory, to),
        Err(errno) => Err(errno),
    }
}
