//! The earlier bytes of watched files, each stored once under its digest.

use std::collections::HashSet;
use std::path::PathBuf;

use records::{Digest, Refusal};
use store::{Contents, PrivateDir};

use crate::MAX_FILE_SIZE;

/// A content-addressed directory of file versions.
#[derive(Debug)]
pub(crate) struct Blobs(PrivateDir);

impl Blobs {
    pub(crate) fn new(directory: PrivateDir) -> Self {
        Self(directory)
    }

    /// The digest of each blob, which is its name.
    pub(crate) fn digests(&self) -> Result<HashSet<Digest>, Refusal> {
        let names = self.0.names()?.into_iter().filter_map(|name| name.into_string().ok());
        Ok(names.filter_map(|name| Digest::try_from(name).ok()).collect())
    }

    /// Stores `contents`. It does not wait for the disk.
    pub(crate) fn put(&self, contents: &Contents) -> Result<Digest, Refusal> {
        let digest = contents.digest();
        if self.get(digest, contents.mode).is_none() {
            self.0.remove(digest.to_string())?;
            self.0.write_new(digest.to_string(), &contents.bytes)?;
        }
        Ok(digest)
    }

    /// The contents with this digest, if they can be read and are whole.
    ///
    /// A damaged blob is no error here. The check reports it and goes on without it, because the
    /// file that took the original's place must not stay live.
    pub(crate) fn get(&self, digest: Digest, mode: u32) -> Option<Contents> {
        let file = match self.0.read(&digest.to_string(), MAX_FILE_SIZE) {
            Ok(file) => file?,
            Err(error) => {
                tracing::debug!(%digest, %error, "could not read a file's earlier version");
                return None;
            }
        };
        let contents = Contents { mode, bytes: file.into_bytes() };
        if contents.digest() == digest { Some(contents) } else { None }
    }

    pub(crate) fn path(&self, digest: Digest) -> PathBuf {
        self.0.path().join(digest.to_string())
    }

    /// Deletes every blob that is not `wanted`.
    pub(crate) fn keep_only(&self, wanted: impl Iterator<Item = Digest>) -> Result<(), Refusal> {
        let mut unused = self.digests()?;
        for digest in wanted {
            unused.remove(&digest);
        }
        for digest in unused {
            self.0.remove(digest.to_string())?;
        }
        Ok(())
    }
}
