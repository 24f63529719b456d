//! Rewrites the paths in a command, for a backend that has no mounts. It does no I/O.
//!
//! A session speaks of `/tmp` and `/.airlock` as if it could mount them. Without mounts they lie
//! elsewhere on the host, and `locate` says where.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// Where a session puts its own files, which have no place on the host.
const AIRLOCK_DIRECTORY: &str = "/.airlock";

/// Rewrites an argument. That is the user's to spell, so only Airlock's own paths in it move.
pub(crate) fn argument(text: &OsStr, locate: &dyn Fn(&Path) -> PathBuf) -> OsString {
    value(text, &|path| {
        if path.starts_with(AIRLOCK_DIRECTORY) { locate(path) } else { path.into() }
    })
}

/// Rewrites each path that is the whole of `text`, an item of a list, or the value of an option.
pub(crate) fn value(text: &OsStr, locate: &dyn Fn(&Path) -> PathBuf) -> OsString {
    let mut result = Vec::new();
    for piece in text.as_bytes().split_inclusive(|byte| b":=".contains(byte)) {
        let (item, separator) = match piece {
            [item @ .., separator @ (b':' | b'=')] => (item, Some(*separator)),
            item => (item, None),
        };
        // Among Java's options, a path ends where the next option starts.
        let end = item.windows(3).position(|bytes| bytes == b" -D").unwrap_or(item.len());
        let (item, next_option) = item.split_at(end);
        match relocated(item, locate) {
            Some(path) => result.extend(path.as_os_str().as_bytes()),
            None => result.extend(item),
        }
        result.extend(next_option);
        result.extend(separator);
    }
    OsString::from_vec(result)
}

/// Where `item` has moved to, if it is a path that has moved.
fn relocated(item: &[u8], locate: &dyn Fn(&Path) -> PathBuf) -> Option<PathBuf> {
    let path = Path::new(OsStr::from_bytes(item));
    // Two slashes start the rest of a URL.
    if !path.is_absolute() || item.starts_with(b"//") {
        return None;
    }
    let located = locate(path);
    // Paths can be equal and differ in their slashes. Then the original spelling stays.
    if located == path { None } else { Some(located) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn locate(path: &Path) -> PathBuf {
        if path.starts_with("/tmp") || path.starts_with(AIRLOCK_DIRECTORY) {
            PathBuf::from(format!("/s{}", path.display()))
        } else {
            path.components().collect()
        }
    }

    #[test]
    fn paths_move_and_other_text_stays() {
        for (text, as_value, as_argument) in [
            ("/tmp/a b:/usr//bin/:", "/s/tmp/a b:/usr//bin/:", "/tmp/a b:/usr//bin/:"),
            ("--file=/.airlock/x", "--file=/s/.airlock/x", "--file=/s/.airlock/x"),
            ("http://tmp/x=a/.airlock", "http://tmp/x=a/.airlock", "http://tmp/x=a/.airlock"),
        ] {
            assert_eq!(value(text.as_ref(), &locate), as_value);
            assert_eq!(argument(text.as_ref(), &locate), as_argument);
        }
    }
}
