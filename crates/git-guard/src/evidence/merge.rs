//! Whether a file is what git makes of merging two trusted versions. It does no I/O.
//!
//! It is not enough that each line is found in some version, because lines in another order can do
//! something else. The merge is made again, and compared.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use git_repo::{LineDiff, MergedRegion, merge_lines};

/// A larger file, or a longer search, is shown to the user instead.
const MAX_SIZE: usize = 1 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(2);
/// The longest label that a conflict marker may have.
const MAX_LABEL_SIZE: usize = 256;

type Lines<'a> = Vec<&'a [u8]>;

/// Whether `result` is a merge of one of `ours` with one of `others`, from another of those as the
/// base. It may have conflict markers.
pub fn is_merge_of(result: &[u8], ours: &[&[u8]], others: &[&[u8]]) -> bool {
    let Some(result) = Resolutions::parse(result) else { return false };
    let ours = split_small_versions(ours);
    let others = split_small_versions(others);
    let known: HashSet<&[u8]> = ours.iter().chain(&others).flatten().copied().collect();
    let mut result_lines = result.ours.iter().chain(&result.theirs).chain(&result.base);
    if !result_lines.all(|line| known.contains(line)) {
        return false;
    }
    let deadline = Instant::now() + TIME_LIMIT;
    for base in &others {
        let our_diffs = diffs_from(base, &ours, deadline);
        let their_diffs = diffs_from(base, &others, deadline);
        for our_diff in &our_diffs {
            for their_diff in &their_diffs {
                if result.matches(&merge(base, our_diff, their_diff)) {
                    return true;
                }
            }
        }
        if Instant::now() > deadline {
            break;
        }
    }
    false
}

fn diffs_from<'a>(base: &[&[u8]], versions: &[Lines<'a>], deadline: Instant) -> Vec<LineDiff<'a>> {
    versions.iter().map(|version| LineDiff::new(base, version.clone(), deadline)).collect()
}

/// A merged file, as it would be with every conflict resolved one way, and the other.
#[derive(Debug, Default)]
struct Resolutions<'a> {
    ours: Lines<'a>,
    theirs: Lines<'a>,
    /// The lines that the conflicts show of the base.
    base: Lines<'a>,
    has_conflicts: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Section {
    Common,
    Ours,
    Base,
    Theirs,
}

impl<'a> Resolutions<'a> {
    fn parse(text: &'a [u8]) -> Option<Self> {
        if text.len() > MAX_SIZE {
            return None;
        }
        let mut parsed = Self::default();
        let mut section = Section::Common;
        for line in lines_of(text) {
            match section {
                Section::Common if is_marker(line, b"<<<<<<< ") => section = Section::Ours,
                Section::Ours if is_marker(line, b"||||||| ") => section = Section::Base,
                Section::Ours | Section::Base if line == b"=======" => section = Section::Theirs,
                Section::Theirs if is_marker(line, b">>>>>>> ") => {
                    parsed.has_conflicts = true;
                    section = Section::Common;
                }
                Section::Common => parsed.add_common(&[line]),
                Section::Ours => parsed.ours.push(line),
                Section::Base => parsed.base.push(line),
                Section::Theirs => parsed.theirs.push(line),
            }
        }
        if section == Section::Common { Some(parsed) } else { None }
    }

    fn add_common(&mut self, lines: &[&'a [u8]]) {
        self.ours.extend(lines);
        self.theirs.extend(lines);
    }

    /// Git joins conflicts that are close, and moves equal lines out of them. Neither changes what
    /// is compared here. A rebase has the two sides the other way round.
    fn matches(&self, merged: &Resolutions<'_>) -> bool {
        let is_same = self.ours == merged.ours && self.theirs == merged.theirs;
        let is_swapped = self.ours == merged.theirs && self.theirs == merged.ours;
        let shows_only_the_base = is_subsequence(&self.base, &merged.base);
        self.has_conflicts == merged.has_conflicts && (is_same || is_swapped) && shows_only_the_base
    }
}

/// A marker ends with a label: the name of a branch, or a commit and its subject. It may hold
/// nothing that a shell or a config file would take for code.
fn is_marker(line: &[u8], marker: &[u8]) -> bool {
    let is_plain = |byte: &u8| {
        byte.is_ascii_alphanumeric() || b" ._-/:,()#@+~^".contains(byte) || !byte.is_ascii()
    };
    line.strip_prefix(marker)
        .is_some_and(|label| label.len() <= MAX_LABEL_SIZE && label.iter().all(is_plain))
}

fn is_subsequence(part: &[&[u8]], whole: &[&[u8]]) -> bool {
    let mut rest = whole.iter();
    part.iter().all(|line| rest.any(|other| other == line))
}

/// Line ends are left out, because git may have converted them.
fn lines_of(text: &[u8]) -> Lines<'_> {
    let lines = text.split_inclusive(|&byte| byte == b'\n');
    lines
        .map(|line| line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line))
        .collect()
}

fn split_small_versions<'a>(versions: &[&'a [u8]]) -> Vec<Lines<'a>> {
    versions.iter().filter(|text| text.len() <= MAX_SIZE).map(|text| lines_of(text)).collect()
}

fn merge<'a>(base: &[&'a [u8]], ours: &LineDiff<'a>, theirs: &LineDiff<'a>) -> Resolutions<'a> {
    let mut merged = Resolutions { base: base.to_vec(), ..Resolutions::default() };
    for region in merge_lines(base, ours, theirs) {
        match region {
            MergedRegion::Clean(lines) => merged.add_common(&lines),
            MergedRegion::Conflict { ours, theirs } => {
                merged.has_conflicts = true;
                merged.ours.extend(ours);
                merged.theirs.extend(theirs);
            }
        }
    }
    merged
}

#[cfg(test)]
mod tests {
    use super::*;

    const BASE: &str = "a\nb\nc\nd\ne\n";
    const OURS: &str = "ours\nb\nc\nd\ne\n";

    fn passes(result: &str, theirs: &str) -> bool {
        is_merge_of(result.as_bytes(), &[OURS.as_bytes()], &[theirs.as_bytes(), BASE.as_bytes()])
    }

    #[test]
    fn a_clean_merge_passes_and_its_lines_in_another_order_do_not() {
        let theirs = "a\nb\nc\nd\ntheirs\n";
        assert!(passes("ours\nb\nc\nd\ntheirs\n", theirs));
        assert!(passes("ours\r\nb\r\nc\r\nd\r\ntheirs\r\n", theirs));
        assert!(!passes("theirs\nb\nc\nd\nours\n", theirs));
        assert!(!passes("ours\nb\nd\ntheirs\n", theirs));
    }

    #[test]
    fn a_conflict_passes_only_with_nothing_added() {
        let theirs = "theirs\nb\nc\nd\ne\n";
        let conflict = "<<<<<<< HEAD\nours\n||||||| 1a2b\na\n=======\ntheirs\n>>>>>>> 3c4d (Fix it)\nb\nc\nd\ne\n";
        assert!(passes(conflict, theirs));
        assert!(passes(&conflict.replace("||||||| 1a2b\na\n", ""), theirs));
        let forgeries = [
            ("ours\n", "ours\nplanted\n"),
            ("ours\n", "ours\nc\n"),
            ("a\n=", "planted\n="),
            ("HEAD", "HEAD; planted"),
            ("(Fix it)", "$(planted)"),
        ];
        for (part, forged) in forgeries {
            assert!(!passes(&conflict.replacen(part, forged, 1), theirs), "{forged}");
        }
    }
}
