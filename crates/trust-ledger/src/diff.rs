//! Diffs that are safe to print. Every line is escaped, so that nothing in a file can hide a line
//! or pass for another.

use std::time::{Duration, Instant};

use records::{Digest, escape, escape_bytes};
use similar::{Algorithm, ChangeTag};

/// How many unchanged lines are shown on each side of a change.
const CONTEXT_LINES: usize = 2;

/// How long to search for the shortest diff. After that the diff is still correct, only longer.
const TIMEOUT: Duration = Duration::from_secs(1);

/// A file counts as binary only if it has more bytes than this, and more NULs than
/// [`MAX_NULS_IN_TEXT`]. So a stray NUL cannot keep a script out of a diff.
const MAX_SIZE_ALWAYS_SHOWN: usize = 4096;
const MAX_NULS_IN_TEXT: usize = 16;

/// The old or the new side of a diff.
#[derive(Debug, Clone, Copy)]
pub struct DiffSide<'a> {
    /// What the diff's header calls this side, such as "approved". It is not escaped.
    pub label: &'a str,
    /// The file's bytes, or `None` if there is no such file.
    pub bytes: Option<&'a [u8]>,
}

/// The lines of an escaped unified diff of the file `name`. It has none if the sides are the same.
pub fn unified_diff(name: &str, old: DiffSide<'_>, new: DiffSide<'_>) -> Vec<String> {
    if old.bytes == new.bytes {
        return Vec::new();
    }
    let name = escape(name);
    let mut lines =
        vec![format!("--- {name} ({})", old.label), format!("+++ {name} ({})", new.label)];

    let old_bytes = old.bytes.unwrap_or_default();
    let new_bytes = new.bytes.unwrap_or_default();
    if !is_binary(old_bytes) && !is_binary(new_bytes) {
        lines.extend(hunks(old_bytes, new_bytes));
        return lines;
    }

    if old.bytes.is_some() {
        lines.push(format!("-{}", describe_binary(old_bytes)));
    }
    if is_binary(new_bytes) {
        lines.push(format!("+{}", describe_binary(new_bytes)));
    } else {
        lines.extend(hunks(b"", new_bytes));
    }
    lines
}

/// A diff from the approved bytes of the file `name` to its current ones.
pub(crate) fn since_approval(
    name: &str,
    approved: Option<&[u8]>,
    current: Option<&[u8]>,
) -> Vec<String> {
    let old_label = if approved.is_some() { "approved" } else { "nothing approved" };
    let new_label = if current.is_some() { "now" } else { "gone" };
    let old = DiffSide { label: old_label, bytes: approved };
    let new = DiffSide { label: new_label, bytes: current };
    unified_diff(name, old, new)
}

/// Whether a file is shown by its digest alone. A shell would run even such a file as a script, so
/// whoever shows the diff must also warn of it.
pub(crate) fn is_binary(bytes: &[u8]) -> bool {
    let mut nuls = bytes.iter().filter(|&&byte| byte == 0);
    bytes.len() > MAX_SIZE_ALWAYS_SHOWN && nuls.nth(MAX_NULS_IN_TEXT).is_some()
}

fn describe_binary(bytes: &[u8]) -> String {
    format!("a binary of {} bytes, SHA-256 {}", bytes.len(), Digest::of(bytes))
}

fn hunks(old: &[u8], new: &[u8]) -> Vec<String> {
    let old = split_lines(old);
    let new = split_lines(new);
    let deadline = Instant::now().checked_add(TIMEOUT);
    let operations = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline);

    let mut lines = Vec::new();
    for group in similar::group_diff_ops(operations, CONTEXT_LINES) {
        lines.push(similar::udiff::UnifiedHunkHeader::new(&group).to_string());
        for change in group.iter().flat_map(|operation| operation.iter_changes(&old, &new)) {
            let sign = match change.tag() {
                ChangeTag::Equal => ' ',
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
            };
            if let Some(line) = change.value().strip_suffix(b"\n") {
                lines.push(format!("{sign}{}", escape_bytes(line)));
            } else {
                lines.push(format!("{sign}{}", escape_bytes(change.value())));
                lines.push(r"\ No newline at end of file".into());
            }
        }
    }
    lines
}

/// Splits `bytes` into lines, each with its newline.
fn split_lines(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n').collect()
}
