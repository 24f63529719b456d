//! Whether Airlock's own directories can take more.

use std::path::Path;

use records::{Code, Refusal};
use rustix::fs::{StatVfsMountFlags, statvfs};

/// Refuses if `directory`, or the place where it would be made, is read-only or full.
pub(super) fn check(directory: &Path) -> Result<(), Refusal> {
    let Some(disk) = directory.ancestors().find_map(|it| statvfs(it).ok()) else { return Ok(()) };
    let free = if rustix::process::geteuid().is_root() { disk.f_bfree } else { disk.f_bavail };
    // A file system that has no limit gives a total of zero.
    let is_full = (disk.f_blocks > 0 && free == 0) || (disk.f_files > 0 && disk.f_ffree == 0);
    let (state, remedy) = match disk.f_flag.contains(StatVfsMountFlags::RDONLY) {
        true => ("read-only", "Mount it so that it can be written."),
        false if is_full => ("full", "Free some space on it."),
        false => return Ok(()),
    };
    let cause = format!("{directory:?} is on a file system that is {state}");
    Err(Refusal::new(Code::IoFailed, cause, remedy))
}
