//! Passes a server's own log on to the user.

use std::io::{BufRead, BufReader, Read};

use crate::settings::{Mask, Reporter};

/// The most that is shown as one line, in bytes.
const MAX_LINE: usize = 64 << 10;

/// Reports each line of a server's standard error, masked and escaped, until that stream ends.
pub fn relay_stderr(stderr: impl Read, mask: Option<&Mask>, reporter: &Reporter) {
    let mut stderr = BufReader::new(stderr);
    let mut line = Vec::new();
    loop {
        line.clear();
        match stderr.by_ref().take(MAX_LINE as u64).read_until(b'\n', &mut line) {
            Ok(0) => return,
            Ok(_) => {}
            Err(error) => {
                tracing::debug!(%error, "could not read the server's standard error");
                return;
            }
        }
        let masked = mask.and_then(|mask| mask(&line));
        reporter(&escape_line(masked.as_ref().unwrap_or(&line)));
    }
}

/// Makes a line that the server printed safe for a terminal. Its tabs are kept.
pub(crate) fn escape_line(line: &[u8]) -> String {
    let line = line.trim_ascii_end();
    let line = line.get(..MAX_LINE).unwrap_or(line);
    let columns: Vec<_> = line.split(|&byte| byte == b'\t').map(records::escape_bytes).collect();
    columns.join("\t")
}
