//! Whether Airlock's own directories can take more.

use std::path::Path;

use records::{Code, Refusal};
use rustix::fs::{StatVfsMountFlags, statvfs};

/// Refuses if `directory`, or the place where it would be made, is read-only or full.
pub(super) fn check(directory: &Path) -> Result<(), Refusal> {
    let nearest_existing = directory.ancestors().find_map(|ancestor| statvfs(ancestor).ok());
    let Some(disk) = nearest_existing else { return Ok(()) };
    let refuse = |state, remedy| {
        let cause = format!("{directory:?} is on a file system that is {state}");
        Refusal::new(Code::IoFailed, cause, remedy)
    };
    if disk.f_flag.contains(StatVfsMountFlags::RDONLY) {
        return Err(refuse("read-only", "Mount it so that it can be written."));
    }

    // Some blocks are kept for root. A file system that has no limit gives a total of zero.
    let is_root = rustix::process::geteuid().is_root();
    let free_blocks = if is_root { disk.f_bfree } else { disk.f_bavail };
    let has_no_blocks = disk.f_blocks > 0 && free_blocks == 0;
    let has_no_inodes = disk.f_files > 0 && disk.f_ffree == 0;
    if has_no_blocks || has_no_inodes {
        return Err(refuse("full", "Free some space on it."));
    }
    Ok(())
}
