//! Adds objects to a store, from any number of threads.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use records::{Digest, Refusal};
use serde::Serialize;

use super::pack::PackWriter;
use super::read::{FILE_SUFFIX, Objects, PACK_SUFFIX};
use super::stream;

/// A file of this size or more is stored by itself, so that it can share the original's blocks.
pub(crate) const MIN_UNPACKED_SIZE: u64 = 1 << 20;
/// A pack is closed at this size, which bounds what must be rewritten to free one object.
pub(super) const FULL_PACK_SIZE: u64 = 64 << 20;
/// The names of the packs and files that are not whole yet start with this.
const TEMP_PREFIX: &str = "new-";

/// Stores objects. They can be read once [`Objects::write`] has returned.
#[derive(Debug)]
pub(crate) struct ObjectWriter<'a> {
    pub(crate) objects: &'a Objects,
    state: Mutex<State>,
    temp_files: AtomicUsize,
}

#[derive(Debug, Default)]
struct State {
    /// The pack that is being filled, and its temporary path.
    pack: Option<(PackWriter, PathBuf)>,
    /// The objects that this writer has put in packs.
    added: HashSet<Digest>,
}

impl Objects {
    /// Lets `work` add objects, and returns once they would survive a power cut. The caller holds
    /// the store's lock.
    pub(crate) fn write<T>(
        &mut self,
        work: impl FnOnce(&ObjectWriter<'_>) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let writer = ObjectWriter {
            objects: self,
            state: Mutex::default(),
            temp_files: AtomicUsize::new(0),
        };
        // A writer that was killed may have left some.
        self.remove_temp_files()?;
        match work(&writer).and_then(|value| writer.finish().map(|()| value)) {
            Ok(value) => {
                self.find_new()?;
                Ok(value)
            }
            Err(refusal) => {
                self.remove_temp_files()?;
                Err(refusal)
            }
        }
    }

    fn remove_temp_files(&self) -> Result<(), Refusal> {
        for name in self.directory.names()? {
            if name.as_encoded_bytes().starts_with(TEMP_PREFIX.as_bytes()) {
                self.directory.remove(name)?;
            }
        }
        Ok(())
    }
}

impl ObjectWriter<'_> {
    pub(crate) fn put(&self, bytes: &[u8]) -> Result<Digest, Refusal> {
        self.add_to_pack(bytes).map_err(self.failed())
    }

    pub(crate) fn put_value(&self, value: &impl Serialize) -> Result<Digest, Refusal> {
        self.put(&postcard::to_stdvec(value).map_err(Refusal::io("encode a checkpoint"))?)
    }

    /// Stores at most `size` bytes of `file`. `buffer` is room that the caller reuses.
    pub(crate) fn put_file(
        &self,
        file: &File,
        size: u64,
        buffer: &mut Vec<u8>,
    ) -> io::Result<Digest> {
        if size < MIN_UNPACKED_SIZE {
            buffer.clear();
            buffer.reserve(usize::try_from(size).map_err(io::Error::other)?);
            file.take(size).read_to_end(buffer)?;
            return self.add_to_pack(buffer);
        }
        let (copy, path) = self.create_temp_file()?;
        let digest = stream::copy_and_hash(file, size, &copy)?;
        if self.objects.contains(digest) {
            std::fs::remove_file(path)?;
        } else {
            copy.sync_all()?;
            std::fs::rename(path, self.objects.path_of(digest, FILE_SUFFIX))?;
        }
        Ok(digest)
    }

    fn add_to_pack(&self, bytes: &[u8]) -> io::Result<Digest> {
        let digest = Digest::of(bytes);
        if self.objects.contains(digest) {
            return Ok(digest);
        }
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if !state.added.insert(digest) {
            return Ok(digest);
        }
        let (mut pack, path) = match state.pack.take() {
            Some(open) => open,
            None => {
                let (file, path) = self.create_temp_file()?;
                (PackWriter::new(file), path)
            }
        };
        pack.add(digest, bytes)?;
        if pack.size() < FULL_PACK_SIZE {
            state.pack = Some((pack, path));
            return Ok(digest);
        }
        // The other threads go on with a new pack, while this one waits for the disk.
        drop(state);
        self.close_pack(pack, &path)?;
        Ok(digest)
    }

    fn close_pack(&self, pack: PackWriter, path: &Path) -> io::Result<()> {
        pack.finish()?;
        // With a random name, a pack never replaces one that a sweep is about to delete.
        let name = Digest::of(&store::random_bytes::<16>().map_err(io::Error::other)?);
        std::fs::rename(path, self.objects.path_of(name, PACK_SUFFIX))
    }

    fn create_temp_file(&self) -> io::Result<(File, PathBuf)> {
        let number = self.temp_files.fetch_add(1, Ordering::Relaxed);
        let path = self.objects.directory.path().join(format!("{TEMP_PREFIX}{number}"));
        let file =
            File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
        Ok((file, path))
    }

    fn finish(&self) -> Result<(), Refusal> {
        let open = self.state.lock().unwrap_or_else(PoisonError::into_inner).pack.take();
        if let Some((pack, path)) = open {
            self.close_pack(pack, &path).map_err(self.failed())?;
        }
        if self.temp_files.load(Ordering::Relaxed) > 0 {
            self.objects.directory.sync()?;
        }
        Ok(())
    }

    fn failed(&self) -> impl FnOnce(io::Error) -> Refusal {
        |error| Refusal::io(format!("write to {:?}", self.objects.directory.path()))(error)
    }
}
