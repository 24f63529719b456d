//! Edits a file that another program may be writing, without losing either one's change.
//!
//! The other program takes no lock that we could share. So the new file is *exchanged* with the
//! old one, and what comes out is compared with what was edited. If they differ, the other program
//! wrote in between: its version is put back, and the edit starts again.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use records::{Code, Refusal};
use rustix::fs::{self, AtFlags, CWD, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;

use crate::directory::OPEN_DIRECTORY;
use crate::temp_file::PROJECT_PREFIX;
use crate::{Links, ReadError, ReadOnce, TempFile};

const MAX_TRIES: usize = 200;
const PIECE_SIZE: usize = 64 << 10;

/// Replaces the file at the real path `path` with what `edit` makes of its bytes, which are `None`
/// if it is missing. The file keeps its mode and owner. If it changes meanwhile, `edit` is called
/// again. A file of more than `limit` bytes is refused.
pub fn rewrite(
    path: &Path,
    limit: usize,
    mut edit: impl FnMut(Option<&[u8]>) -> Result<Vec<u8>, Refusal>,
) -> Result<(), Refusal> {
    let failed = |error: io::Error| Refusal::io(format!("write {path:?}"))(error);
    let target = Target::open(path, limit).map_err(failed)?;

    for _ in 0..MAX_TRIES {
        let old = target.read(target.name);
        let old = old.map_err(|error| error.refusal(path, Code::ConfigInvalid))?;
        let new = edit(old.as_deref())?;
        if old.as_ref() == Some(&new) {
            return Ok(());
        }
        match target.replace_if_unchanged(old, new).map_err(failed)? {
            Outcome::Replaced => {
                return fs::fsync(&target.directory).map_err(|errno| failed(errno.into()));
            }
            Outcome::Conflict => tracing::trace!(?path, "the file changed while it was edited"),
        }
    }
    Err(failed(io::Error::other("another program keeps changing it")))
}

/// The result of one attempt to replace the file.
enum Outcome {
    Replaced,
    /// Another program changed the file first, and its version is still there.
    Conflict,
}

/// The file that is being edited.
struct Target<'a> {
    directory: OwnedFd,
    name: &'a OsStr,
    limit: usize,
}

impl<'a> Target<'a> {
    fn open(path: &'a Path, limit: usize) -> io::Result<Self> {
        let parent = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        let name = path.file_name().ok_or(io::ErrorKind::InvalidInput)?;
        let directory = platform::open_without_links(CWD, parent, OPEN_DIRECTORY)?;
        Ok(Self { directory, name, limit })
    }

    /// Puts `new` in the file's place, if the file still holds `old`.
    fn replace_if_unchanged(&self, old: Option<Vec<u8>>, new: Vec<u8>) -> io::Result<Outcome> {
        let mut temp_file = self.write_temp_file(&new)?;
        if !self.holds(self.name, old.as_deref()) {
            return Ok(Outcome::Conflict);
        }

        let renamed = match old {
            Some(_) => temp_file.exchange_with(self.name),
            None => temp_file.rename_if_free(self.name),
        };
        match renamed {
            Ok(()) => {}
            Err(Errno::EXIST | Errno::NOENT) => return Ok(Outcome::Conflict),
            // This file system has only the plain rename.
            Err(Errno::INVAL) => {
                temp_file.rename_over(self.directory.as_fd(), self.name)?;
                return Ok(Outcome::Replaced);
            }
            Err(errno) => return Err(errno.into()),
        }

        if self.holds(temp_file.name(), old.as_deref()) {
            return Ok(Outcome::Replaced);
        }
        let displaced = self.read_for_comparison(temp_file.name());
        self.undo_exchange(&mut temp_file, Some(new), displaced)?;
        Ok(Outcome::Conflict)
    }

    /// Puts the other program's version back, after an exchange has put `placed` in the file's
    /// place and `displaced` in `temp_file`.
    ///
    /// If what comes out this time is not `placed`, the other program has written a still newer
    /// version, and so that one has to go back in turn.
    fn undo_exchange(
        &self,
        temp_file: &mut TempFile<BorrowedFd<'_>>,
        mut placed: Option<Vec<u8>>,
        mut displaced: Option<Vec<u8>>,
    ) -> io::Result<()> {
        for _ in 0..MAX_TRIES {
            temp_file.exchange_with(self.name)?;
            let taken_out = self.read_for_comparison(temp_file.name());
            if taken_out == placed {
                break;
            }
            placed = displaced;
            displaced = taken_out;
        }
        Ok(())
    }

    /// Writes and syncs a temporary file beside the target.
    fn write_temp_file(&self, bytes: &[u8]) -> io::Result<TempFile<BorrowedFd<'_>>> {
        let (temp_file, mut file) = TempFile::create(self.directory.as_fd(), PROJECT_PREFIX)?;
        self.copy_owner_and_mode_to(&file)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        Ok(temp_file)
    }

    fn copy_owner_and_mode_to(&self, file: &File) -> io::Result<()> {
        let Ok(stat) = fs::statat(&self.directory, self.name, AtFlags::SYMLINK_NOFOLLOW) else {
            // The target is new, so it keeps the temporary file's mode of 0600.
            return Ok(());
        };
        let owner = Uid::from_raw(stat.st_uid);
        let group = Gid::from_raw(stat.st_gid);
        // Only root may give a file away, so this is best effort.
        if let Err(error) = fs::fchown(file, Some(owner), Some(group)) {
            tracing::debug!(%error, name = ?self.name, "could not keep the file's owner");
        }
        Ok(fs::fchmod(file, Mode::from_raw_mode(stat.st_mode & 0o777))?)
    }

    /// Whether the file `name` has the `expected` bytes, or is missing if there are none. It reads in
    /// pieces, so that a large file is not in memory once more. An unreadable file is a conflict.
    fn holds(&self, name: &OsStr, expected: Option<&[u8]>) -> bool {
        let Some(expected) = expected else { return self.read_for_comparison(name).is_none() };
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let Ok(file) = fs::openat(&self.directory, name, flags, Mode::empty()) else {
            return false;
        };
        let mut file = File::from(file);
        let mut buffer = vec![0; PIECE_SIZE];
        for piece in expected.chunks(PIECE_SIZE) {
            buffer.truncate(piece.len());
            if file.read_exact(&mut buffer).is_err() || buffer != piece {
                return false;
            }
        }
        matches!(file.read(&mut [0]), Ok(0))
    }

    /// Reads the file `name` in the target's directory.
    fn read(&self, name: &OsStr) -> Result<Option<Vec<u8>>, ReadError> {
        let directory = self.directory.as_fd();
        let file = ReadOnce::open_at(directory, name.as_ref(), Links::Refuse, self.limit)?;
        Ok(file.map(ReadOnce::into_bytes))
    }

    /// Like [`read`](Self::read), but an unreadable file counts as a missing one. That leads to a
    /// conflict, after which the next attempt reports the error.
    fn read_for_comparison(&self, name: &OsStr) -> Option<Vec<u8>> {
        self.read(name).unwrap_or_else(|error| {
            tracing::debug!(%error, ?name, "could not read the file again");
            None
        })
    }
}
