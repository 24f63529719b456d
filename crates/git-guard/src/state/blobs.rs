//! The earlier bytes of watched files, each stored once under its digest.

use std::collections::HashSet;
use std::path::PathBuf;

use records::{Digest, Refusal};
use store::{Contents, PrivateDir};

use crate::MAX_FILE_SIZE;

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

    /// The contents with this digest, if they can be read and are whole. Otherwise the check names
    /// the blob, and goes on without it: the file that took its place must not stay live.
    pub(crate) fn get(&self, digest: Digest, mode: u32) -> Option<Contents> {
        let file = self.0.read(&digest.to_string(), MAX_FILE_SIZE).ok()??;
        Some(Contents { mode, bytes: file.into_bytes() }).filter(|found| found.digest() == digest)
    }

    pub(crate) fn path(&self, digest: Digest) -> PathBuf {
        self.0.path().join(digest.to_string())
    }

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
