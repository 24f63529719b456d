//! Keeps the local layer out of git.

use std::fs::OpenOptions;
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use records::{Code, Refusal};
use rustix::fs::OFlags;

use crate::root::LOCAL_FILE;

/// How much of `.gitignore` is searched for the line.
const MAX_SIZE: u64 = 1 << 20;

/// Adds the local file to the `.gitignore` in `root`, unless it is there already.
pub(crate) fn ignore_local_file(root: &Path) -> Result<(), Refusal> {
    let path = root.join(".gitignore");
    append_if_missing(&path).map_err(|error| {
        let cause = format!("could not add {LOCAL_FILE} to {path:?}: {error}");
        let remedy = "Make it an ordinary file that you can write, on a disk with free space.";
        Refusal::new(Code::IoFailed, cause, remedy)
    })
}

fn append_if_missing(path: &Path) -> io::Result<()> {
    // An agent may have left a link or a FIFO in the file's place.
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
    let mut file =
        OpenOptions::new().read(true).append(true).create(true).custom_flags(flags).open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }

    let mut bytes = Vec::new();
    Read::take(&file, MAX_SIZE).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    if text.lines().any(|line| line.trim_end().trim_start_matches('/') == LOCAL_FILE) {
        return Ok(());
    }

    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let separator = if text.is_empty() || text.ends_with('\n') { "" } else { line_end };
    file.write_all(format!("{separator}{LOCAL_FILE}{line_end}").as_bytes())
}
