//! The format of a pack: many small objects in one file, so that saving one costs no inode.
//!
//! A pack has the objects' bytes, then its index in `postcard`, then the index's offset as eight
//! little-endian bytes, and then [`MAGIC`].

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;

use records::Digest;
use serde::{Deserialize, Serialize};

/// It has the version of the format.
const MAGIC: &[u8; 16] = b"airlock pack v1\n";
const TRAILER_SIZE: u64 = 8 + MAGIC.len() as u64;
const BUFFER_SIZE: usize = 256 << 10;

/// Where one object is in its pack.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct IndexEntry {
    pub(super) digest: Digest,
    pub(super) offset: u64,
    pub(super) length: u64,
}

/// The index of the pack `file`, which is `size` bytes long, in the order of the digests.
pub(super) fn read_index(file: &File, size: u64) -> io::Result<Vec<IndexEntry>> {
    let invalid = || io::Error::from(io::ErrorKind::InvalidData);
    let index_end = size.checked_sub(TRAILER_SIZE).ok_or_else(invalid)?;
    let trailer = read_range(file, index_end, TRAILER_SIZE)?;
    let offset = trailer.strip_suffix(MAGIC).and_then(|offset| offset.try_into().ok());
    let offset = u64::from_le_bytes(offset.ok_or_else(invalid)?);

    let index = read_range(file, offset, index_end.checked_sub(offset).ok_or_else(invalid)?)?;
    let entries: Vec<IndexEntry> = postcard::from_bytes(&index).map_err(io::Error::other)?;
    if entries.iter().any(|entry| entry.offset.saturating_add(entry.length) > offset) {
        return Err(invalid());
    }
    Ok(entries)
}

pub(super) fn read_range(file: &File, offset: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; usize::try_from(length).map_err(io::Error::other)?];
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}

/// A pack that is being written.
#[derive(Debug)]
pub(super) struct PackWriter {
    file: BufWriter<File>,
    index: Vec<IndexEntry>,
    size: u64,
}

impl PackWriter {
    pub(super) fn new(file: File) -> Self {
        Self { file: BufWriter::with_capacity(BUFFER_SIZE, file), index: Vec::new(), size: 0 }
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }

    pub(super) fn add(&mut self, digest: Digest, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        let length = bytes.len() as u64;
        self.index.push(IndexEntry { digest, offset: self.size, length });
        self.size += length;
        Ok(())
    }

    /// Writes the index, and waits for the disk.
    pub(super) fn finish(mut self) -> io::Result<()> {
        self.index.sort_unstable_by_key(|entry| entry.digest);
        let index = postcard::to_stdvec(&self.index).map_err(io::Error::other)?;
        self.file.write_all(&index)?;
        self.file.write_all(&self.size.to_le_bytes())?;
        self.file.write_all(MAGIC)?;
        self.file.into_inner()?.sync_all()
    }
}
