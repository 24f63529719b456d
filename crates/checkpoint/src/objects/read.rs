//! Finds and reads the objects that a store has.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use records::{Code, Digest, Refusal};
use serde::de::DeserializeOwned;
use store::PrivateDir;

use super::pack::{self, IndexEntry};
use super::stream;
use crate::entry::Entry;
use crate::limits::MAX_TEXT_SIZE;

pub(super) const PACK_SUFFIX: &str = ".pack";
pub(super) const FILE_SUFFIX: &str = ".file";

/// Bytes, by their SHA-256. Whatever is read is checked against that.
#[derive(Debug)]
pub(crate) struct Objects {
    pub(super) directory: PrivateDir,
    pub(super) packs: Vec<Pack>,
    /// Each object that is in a pack, once, in the order of the digests.
    pub(super) packed: Vec<Packed>,
    /// The size of each object that has a file to itself.
    pub(super) files: BTreeMap<Digest, u64>,
}

#[derive(Debug)]
pub(super) struct Pack {
    pub(super) name: Digest,
    pub(super) file: File,
    pub(super) size: u64,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Packed {
    /// Its pack's position in [`Objects::packs`].
    pub(super) pack: usize,
    pub(super) entry: IndexEntry,
}

impl Objects {
    pub(crate) fn open(directory: PrivateDir) -> Result<Self, Refusal> {
        let _span = tracing::debug_span!("open the store").entered();
        let mut objects =
            Self { directory, packs: Vec::new(), packed: Vec::new(), files: BTreeMap::new() };
        objects.find_new()?;
        Ok(objects)
    }

    /// Adds the packs and files that have been written since this was opened.
    pub(super) fn find_new(&mut self) -> Result<(), Refusal> {
        let known_packs = self.packs.len();
        for name in self.directory.names()? {
            let name = name.to_string_lossy();
            let digest_before =
                |suffix| Digest::try_from(name.strip_suffix(suffix)?.to_owned()).ok();
            let mut added = Ok(());
            if let Some(digest) = digest_before(PACK_SUFFIX) {
                added = self.add_pack(digest);
            } else if let Some(digest) = digest_before(FILE_SUFFIX) {
                added = self.add_file(digest);
            }
            if let Err(error) = added {
                // It is left as it is. Whoever needs one of its objects is told that it is missing.
                tracing::debug!(%name, %error, "could not read a part of the store");
            }
        }
        if self.packs.len() > known_packs {
            // This sort merges runs that are in order already, as each pack's is.
            self.packed.sort_by_key(|packed| packed.entry.digest);
            self.packed.dedup_by_key(|packed| packed.entry.digest);
        }
        Ok(())
    }

    fn add_pack(&mut self, name: Digest) -> io::Result<()> {
        if self.has_pack(name) {
            return Ok(());
        }
        let file = File::open(self.path_of(name, PACK_SUFFIX))?;
        let size = file.metadata()?.len();
        let index = pack::read_index(&file, size)?;
        let pack = self.packs.len();
        self.packed.extend(index.into_iter().map(|entry| Packed { pack, entry }));
        self.packs.push(Pack { name, file, size });
        Ok(())
    }

    fn add_file(&mut self, digest: Digest) -> io::Result<()> {
        if !self.files.contains_key(&digest) {
            self.files.insert(digest, self.path_of(digest, FILE_SUFFIX).metadata()?.len());
        }
        Ok(())
    }

    pub(super) fn path_of(&self, digest: Digest, suffix: &str) -> PathBuf {
        self.directory.path().join(format!("{digest}{suffix}"))
    }

    pub(crate) fn has_pack(&self, name: Digest) -> bool {
        self.packs.iter().any(|pack| pack.name == name)
    }

    pub(crate) fn pack_names(&self) -> Vec<Digest> {
        self.packs.iter().map(|pack| pack.name).collect()
    }

    /// How many bytes the whole store has.
    pub(crate) fn total_size(&self) -> u64 {
        self.packs.iter().map(|pack| pack.size).chain(self.files.values().copied()).sum()
    }

    /// How many more bytes its disk has room for.
    pub(crate) fn free_space(&self) -> u64 {
        match rustix::fs::statvfs(self.directory.path()) {
            // A file system that has no limit gives a total of zero.
            Ok(disk) if disk.f_blocks > 0 => disk.f_bavail.saturating_mul(disk.f_frsize),
            _ => u64::MAX,
        }
    }

    pub(crate) fn size_of(&self, digest: Digest) -> Option<u64> {
        match self.files.get(&digest) {
            Some(size) => Some(*size),
            None => Some(self.find_packed(digest)?.entry.length),
        }
    }

    pub(crate) fn contains(&self, digest: Digest) -> bool {
        self.size_of(digest).is_some()
    }

    fn find_packed(&self, digest: Digest) -> Option<&Packed> {
        let position = self.packed.binary_search_by_key(&digest, |packed| packed.entry.digest);
        self.packed.get(position.ok()?)
    }

    /// Reads a whole object into memory.
    pub(crate) fn read(&self, digest: Digest) -> Result<Vec<u8>, Refusal> {
        let bytes = match self.find_packed(digest) {
            Some(packed) => self.read_packed(packed),
            None => std::fs::read(self.path_of(digest, FILE_SUFFIX)),
        };
        match bytes {
            Ok(bytes) if Digest::of(&bytes) == digest => Ok(bytes),
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(Refusal::io(format!("read from {:?}", self.directory.path()))(error))
            }
            _ => Err(self.damaged()),
        }
    }

    pub(super) fn read_packed(&self, Packed { pack, entry }: &Packed) -> io::Result<Vec<u8>> {
        let pack = self.packs.get(*pack).ok_or(io::ErrorKind::NotFound)?;
        pack::read_range(&pack.file, entry.offset, entry.length)
    }

    /// The bytes of `entry`, if it is a text file that is small enough to show or merge. As for git,
    /// a file with a NUL in it is binary.
    pub(crate) fn read_text(&self, entry: Option<&Entry>) -> Result<Option<Vec<u8>>, Refusal> {
        let Some(digest) = entry.and_then(Entry::contents) else { return Ok(None) };
        if self.size_of(digest).is_some_and(|size| size > MAX_TEXT_SIZE) {
            return Ok(None);
        }
        let bytes = self.read(digest)?;
        Ok(if bytes.contains(&0) { None } else { Some(bytes) })
    }

    /// Reads an object that was stored with `put_value`.
    pub(crate) fn read_value<T: DeserializeOwned>(&self, digest: Digest) -> Result<T, Refusal> {
        postcard::from_bytes(&self.read(digest)?).map_err(|_| self.damaged())
    }

    /// Writes an object to the empty file `to`, which is open for reading too.
    pub(crate) fn copy_to(&self, digest: Digest, mut to: &File) -> io::Result<()> {
        let copied = match (self.find_packed(digest), self.files.get(&digest)) {
            (Some(packed), _) => {
                let bytes = self.read_packed(packed)?;
                to.write_all(&bytes)?;
                Some(Digest::of(&bytes))
            }
            (None, Some(size)) => {
                let from = File::open(self.path_of(digest, FILE_SUFFIX))?;
                Some(stream::copy_and_hash(&from, *size, to)?)
            }
            (None, None) => None,
        };
        if copied == Some(digest) { Ok(()) } else { Err(io::Error::other(self.damaged())) }
    }

    fn damaged(&self) -> Refusal {
        Refusal::new(
            Code::StateUnreadable,
            format!("a saved copy in {:?} is missing or damaged", self.directory.path()),
            "Restore that directory from a backup. To get back what is whole, name its paths.",
        )
    }
}
