//! Reads and replaces files in the user's tree.

use std::io;
use std::path::Path;

use records::{Digest, Refusal};
use store::{Contents, FileStamp, NoFollowPath, PrivateDir, ReadError};

use crate::MAX_FILE_SIZE;
use crate::config::host_file::ConfigLock;
use crate::state::quarantine::{MAX_SYNCED_SINGLY, sync_file_system};
use crate::state::tree::Tree;

/// Replaces files, and never one that has changed since it was judged. Use it under the tree's
/// lock.
pub(crate) struct Writer<'a> {
    tree: &'a Tree,
    staging: PrivateDir,
    syncs_each_file: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Replaced {
    Done,
    /// Somebody has changed the file meanwhile, so it was left alone.
    HasChanged,
}

/// What is at `path`, if that is a file or a link.
pub(crate) fn read(path: &Path) -> Result<Option<Contents>, Refusal> {
    NoFollowPath::read_at(path, MAX_FILE_SIZE).map_err(Refusal::io(format!("read {path:?}")))
}

impl<'a> Writer<'a> {
    /// `count` is how many files there are to write.
    pub(crate) fn new(tree: &'a Tree, count: usize) -> Result<Self, Refusal> {
        Ok(Self { tree, staging: tree.staging()?, syncs_each_file: count <= MAX_SYNCED_SINGLY })
    }

    /// Puts `new` at `path`, or removes the file if `new` is `None`. It does so only if the file
    /// still has the `expected` digest, where `None` means that there is no file.
    pub(crate) fn replace(
        &self,
        path: &Path,
        expected: Option<Digest>,
        new: Option<&Contents>,
    ) -> Result<Replaced, Refusal> {
        let replace = || {
            let place = match (new, NoFollowPath::find(path)?) {
                (_, Some(place)) => place,
                (Some(_), None) => NoFollowPath::create_parents(path)?,
                (None, None) => return Ok(Replaced::Done),
            };
            let stamp = || io::Result::Ok(place.stat()?.as_ref().map(FileStamp::of));
            // Reading may have to change the file's mode first, and so its stamp. This empty read
            // is made only for that effect.
            if let Err(ReadError::Io(error)) = place.read(0) {
                tracing::debug!(?path, %error, "could not make the file readable");
            }
            let judged_stamp = stamp()?;
            let now = place.read(MAX_FILE_SIZE).map_err(io::Error::other)?;
            if now.as_ref().map(Contents::digest) != expected {
                return Ok(Replaced::HasChanged);
            }
            let temp_file = new.map(|contents| self.prepare(&place, contents)).transpose()?;
            // Writing the temporary file takes long enough for an editor to save meanwhile.
            if stamp()? != judged_stamp {
                return Ok(Replaced::HasChanged);
            }
            match temp_file {
                Some(temp_file) => place.replace_with(temp_file)?,
                None => place.remove()?,
            }
            Ok(Replaced::Done)
        };
        replace().map_err(Refusal::io::<io::Error>(format!("write {path:?}")))
    }

    /// Like [`replace`](Self::replace), for a git config, which the user's git may be writing.
    pub(crate) fn replace_config(
        &self,
        path: &Path,
        expected: Option<Digest>,
        new: &Contents,
    ) -> Result<Replaced, Refusal> {
        // The lock may be the agent's, left there to keep its settings live.
        let lock = match ConfigLock::take(self.tree, path) {
            Ok(lock) => lock,
            Err(refusal) => {
                tracing::debug!(
                    ?path,
                    cause = refusal.cause(),
                    "replacing a config without git's lock"
                );
                return self.replace(path, expected, Some(new));
            }
        };
        if lock.read()?.as_ref().map(Contents::digest) != expected {
            return Ok(Replaced::HasChanged);
        }
        lock.commit(new).map(|()| Replaced::Done)
    }

    /// Returns once all that was written is on the disk.
    pub(crate) fn finish(self) -> Result<(), Refusal> {
        if self.syncs_each_file {
            return Ok(());
        }
        sync_file_system(&self.tree.root()?)
    }

    fn prepare(&self, place: &NoFollowPath, contents: &Contents) -> io::Result<store::TempFile> {
        let (temp_file, file) = place.create_temp_file_with(contents, &self.staging)?;
        if let Some(file) = file
            && self.syncs_each_file
        {
            file.sync_all()?;
        }
        Ok(temp_file)
    }
}

/// Removes the directories above `path`, nearest first, while they are empty and `may_remove`.
pub(crate) fn remove_empty_parents(path: &Path, may_remove: impl Fn(&Path) -> bool) {
    for directory in path.ancestors().skip(1) {
        let is_removed = may_remove(directory)
            && NoFollowPath::open(directory).is_ok_and(|place| place.remove_if_empty());
        if !is_removed {
            break;
        }
    }
}

/// Removes `directory` if it is empty.
pub(crate) fn remove_if_empty(directory: &Path) {
    if let Ok(place) = NoFollowPath::open(directory) {
        place.remove_if_empty();
    }
}

/// Reads a file only to compare or show it, where one that cannot be read may count as absent.
pub(crate) fn read_if_possible(path: &Path) -> Option<Contents> {
    read(path).unwrap_or_else(|refusal| {
        tracing::debug!(cause = refusal.cause(), "treating an unreadable file as absent");
        None
    })
}
