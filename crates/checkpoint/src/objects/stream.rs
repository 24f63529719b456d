//! Copies and hashes a file of any size, in a fixed amount of memory.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use records::{Digest, Digester};

const CHUNK_SIZE: usize = 256 << 10;

/// The digest of the first `size` bytes of `file`.
pub(crate) fn hash(file: &File, size: u64) -> io::Result<Digest> {
    hash_chunks(file, size, |_, _| Ok(()))
}

/// Fills the empty file `to` with the first `size` bytes of `from`, by sharing their blocks if the
/// disk can. Returns the digest of what `to` then holds, however `from` changes meanwhile.
pub(crate) fn copy_and_hash(from: &File, size: u64, to: &File) -> io::Result<Digest> {
    if platform::reflink(to, from).is_ok() {
        return hash(to, to.metadata()?.len());
    }
    // A reflink that fails part of the way may leave some bytes.
    to.set_len(0)?;
    let zeros = vec![0; CHUNK_SIZE];
    hash_chunks(from, size, |offset, chunk| {
        if chunk == zeros {
            // A hole in a sparse file stays a hole.
            to.set_len(offset + chunk.len() as u64)
        } else {
            to.write_all_at(chunk, offset)
        }
    })
}

/// Hashes at most `size` bytes, and gives each chunk of them to `output` with its offset.
fn hash_chunks(
    file: &File,
    size: u64,
    output: impl Fn(u64, &[u8]) -> io::Result<()>,
) -> io::Result<Digest> {
    let mut buffer = vec![0; CHUNK_SIZE];
    let mut digester = Digester::default();
    let mut offset = 0;
    while offset < size {
        buffer.truncate(usize::try_from(size - offset).unwrap_or(usize::MAX));
        let length = file.read_at(&mut buffer, offset)?;
        if length == 0 {
            break;
        }
        let (chunk, _) = buffer.split_at(length);
        digester.add(chunk);
        output(offset, chunk)?;
        offset += length as u64;
    }
    Ok(digester.finish())
}
