//! Merges the versions of one text file.

use std::time::{Duration, Instant};

use git_repo::{LineDiff, MergedRegion, merge_lines};

use crate::names::DraftName;

/// How long to search for the best diff of one file. After that, more of it counts as changed.
const DIFF_TIMEOUT: Duration = Duration::from_secs(5);

/// One file: when the draft was made, in the project now, and in the draft.
#[derive(Debug, Clone, Copy)]
pub(super) struct Versions<T> {
    pub(super) base: T,
    pub(super) yours: T,
    pub(super) theirs: T,
}

/// A text that was merged, with markers round each conflict.
pub(super) struct MergedText {
    pub(super) bytes: Vec<u8>,
    pub(super) has_conflicts: bool,
}

pub(super) fn merge_texts(
    Versions { base, yours, theirs }: Versions<&[u8]>,
    name: &DraftName,
) -> MergedText {
    fn lines(text: &[u8]) -> Vec<&[u8]> {
        text.split_inclusive(|&byte| byte == b'\n').collect()
    }
    let ending = if lines(yours).first().is_some_and(|line| line.ends_with(b"\r\n")) {
        "\r\n"
    } else {
        "\n"
    };
    let base = lines(base);
    let deadline = Instant::now() + DIFF_TIMEOUT;
    let yours = LineDiff::new(&base, lines(yours), deadline);
    let theirs = LineDiff::new(&base, lines(theirs), deadline);

    let mut merged = MergedText { bytes: Vec::new(), has_conflicts: false };
    for region in merge_lines(&base, &yours, &theirs) {
        match region {
            MergedRegion::Clean(lines) => merged.bytes.extend(lines.concat()),
            MergedRegion::Conflict { ours, theirs } => {
                merged.has_conflicts = true;
                merged.add_marker("<<<<<<< yours", ending);
                merged.bytes.extend(ours.concat());
                merged.add_marker("=======", ending);
                merged.bytes.extend(theirs.concat());
                merged.add_marker(&format!(">>>>>>> draft {name}"), ending);
            }
        }
    }
    merged
}

impl MergedText {
    /// Adds `marker` on a line of its own.
    fn add_marker(&mut self, marker: &str, ending: &str) {
        if self.bytes.last().is_some_and(|last| *last != b'\n') {
            self.bytes.extend(ending.bytes());
        }
        self.bytes.extend(marker.bytes().chain(ending.bytes()));
    }
}

#[test]
fn texts_merge_by_line_and_keep_their_line_ends() {
    let name = "fix".parse().unwrap();
    let merge = |texts: [&str; 3]| {
        let [base, yours, theirs] = texts.map(str::as_bytes);
        let merged = merge_texts(Versions { base, yours, theirs }, &name);
        (String::from_utf8(merged.bytes).unwrap(), merged.has_conflicts)
    };
    assert_eq!(merge(["a\r\nb\r\nc", "A\r\nb\r\nc", "a\r\nb\r\nC"]), ("A\r\nb\r\nC".into(), false));
    let conflict = "a\r\n<<<<<<< yours\r\nx\r\n=======\r\ny\r\n>>>>>>> draft fix\r\n";
    assert_eq!(merge(["a\r\nb", "a\r\nx", "a\r\ny"]), (conflict.into(), true));
}
