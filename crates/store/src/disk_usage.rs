//! How much of the disk a directory takes.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::walk;

/// The unit of `st_blocks`.
const BLOCK_SIZE: u64 = 512;

/// The bytes that `path`, and all beneath it that can be listed, take. It follows no link.
pub fn disk_usage(path: &Path) -> u64 {
    let outputs = walk(vec![path.to_owned()], |path: PathBuf, total: &mut u64, pending| {
        let Ok(metadata) = path.symlink_metadata() else { return };
        *total += metadata.blocks() * BLOCK_SIZE;
        if metadata.is_dir() {
            pending
                .extend(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        }
    });
    outputs.into_iter().sum()
}
