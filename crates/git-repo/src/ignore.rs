//! Writes the lines of git's ignore files.

use std::path::Path;

/// The line that makes git ignore the file at the real path `path`, in the nearest work tree above
/// it. It starts and ends with a line break, so that it can follow any text.
pub fn ignore_line_for(path: &Path) -> Vec<u8> {
    let in_work_tree = crate::work_tree_above(path).and_then(|root| path.strip_prefix(root).ok());
    let name = in_work_tree.or(path.file_name().map(Path::new)).unwrap_or(path);
    let mut line = b"\n/".to_vec();
    for &byte in name.as_os_str().as_encoded_bytes() {
        match byte {
            // A line cannot hold these, and `?` matches them.
            b'\n' | b'\r' => line.push(b'?'),
            b'*' | b'?' | b'[' | b'\\' | b' ' => line.extend([b'\\', byte]),
            _ => line.push(byte),
        }
    }
    line.push(b'\n');
    line
}
