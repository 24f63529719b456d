//! The objects that one repository borrows from others.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use store::real_path;

use crate::{is_git_directory, read_file};

/// In a directory of objects, the file that lists the others.
pub const ALTERNATES_FILE: &str = "info/alternates";
const MAX_LINES: usize = 64;

/// The other repositories' directories of objects that `objects` lists, as it spells them. A relative
/// path is resolved.
pub fn alternates_of(objects: &Path) -> Vec<PathBuf> {
    let bytes = read_file(&objects.join(ALTERNATES_FILE)).unwrap_or_default();
    let mut paths = Vec::new();
    for line in bytes.split(|byte| *byte == b'\n').take(MAX_LINES) {
        let path = Path::new(OsStr::from_bytes(line));
        let real = real_path(&objects.join(path));
        let is_objects = real.ends_with("objects") && real.parent().is_some_and(is_git_directory);
        if is_objects && !line.is_empty() && !line.starts_with(b"#") {
            paths.push(if path.is_absolute() { path.to_owned() } else { real });
        }
    }
    paths
}
