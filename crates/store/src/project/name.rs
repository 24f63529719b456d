//! File names that stand for a path or a project.

use std::path::Path;

use records::Digest;

/// How many characters of a path's last component a name repeats.
const MAX_READABLE_PART: usize = 32;

/// A file name that stands for `path`.
pub fn file_name_for_path(path: &Path) -> String {
    name_with_digest(path, Digest::of(path.as_os_str().as_encoded_bytes()))
}

/// The last part of `path`, for people to read, and then `digest`, which makes the name unique.
pub(super) fn name_with_digest(path: &Path, digest: Digest) -> String {
    let last = path.file_name().unwrap_or_default().to_string_lossy();
    let readable: String =
        last.chars().filter(char::is_ascii_alphanumeric).take(MAX_READABLE_PART).collect();
    format!("{readable}-{digest:.32}")
}
