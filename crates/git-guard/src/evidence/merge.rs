//! Whether a file is what git makes of merging two trusted versions. It does no I/O.
//!
//! It is not enough that each line is found in some version, because lines in another order can do
//! something else. The merge is made again, and compared.

use std::collections::HashSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp};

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
        let diffs_from_base = |versions: &[Lines<'_>]| {
            versions.iter().map(|version| hunks(base, version, deadline)).collect::<Vec<_>>()
        };
        let our_diffs = diffs_from_base(&ours);
        let their_diffs = diffs_from_base(&others);
        for (our_lines, our_hunks) in ours.iter().zip(&our_diffs) {
            for (their_lines, their_hunks) in others.iter().zip(&their_diffs) {
                let ours = Side { lines: our_lines, hunks: our_hunks };
                let theirs = Side { lines: their_lines, hunks: their_hunks };
                if result.matches(&merge(base, &ours, &theirs)) {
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

/// Some lines of the base, and those that one version has in their place.
struct Hunk {
    base: Range<usize>,
    new: Range<usize>,
}

struct Side<'a, 'b> {
    lines: &'b [&'a [u8]],
    hunks: &'b [Hunk],
}

fn hunks(base: &[&[u8]], version: &[&[u8]], deadline: Instant) -> Vec<Hunk> {
    let mut hunks: Vec<Hunk> = Vec::new();
    let mut base_position = 0;
    let mut new_position = 0;
    for operation in
        similar::capture_diff_slices_deadline(Algorithm::Myers, base, version, Some(deadline))
    {
        let base_end = base_position + operation.old_range().len();
        let new_end = new_position + operation.new_range().len();
        match (operation, hunks.last_mut()) {
            (DiffOp::Equal { .. }, _) => {}
            (_, Some(last)) if last.base.end == base_position => {
                last.base.end = base_end;
                last.new.end = new_end;
            }
            _ => hunks.push(Hunk { base: base_position..base_end, new: new_position..new_end }),
        }
        base_position = base_end;
        new_position = new_end;
    }
    hunks
}

/// A three-way merge. As in git, changes that overlap or touch are a conflict.
fn merge<'a>(base: &[&'a [u8]], ours: &Side<'a, '_>, theirs: &Side<'a, '_>) -> Resolutions<'a> {
    let mut merged = Resolutions { base: base.to_vec(), ..Resolutions::default() };
    let mut all: Vec<&Range<usize>> =
        ours.hunks.iter().chain(theirs.hunks).map(|hunk| &hunk.base).collect();
    all.sort_by_key(|range| range.start);
    let mut regions: Vec<Range<usize>> = Vec::new();
    for range in all {
        match regions.last_mut() {
            Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
            _ => regions.push(range.clone()),
        }
    }
    let mut position = 0;
    for region in regions {
        merged.add_common(base.get(position..region.start).unwrap_or_default());
        position = region.end;
        match (ours.text_for(base, &region), theirs.text_for(base, &region)) {
            (Some(our_text), Some(their_text)) => {
                merged.has_conflicts |= our_text != their_text;
                merged.ours.extend(our_text);
                merged.theirs.extend(their_text);
            }
            (Some(text), None) | (None, Some(text)) => merged.add_common(&text),
            (None, None) => {}
        }
    }
    merged.add_common(base.get(position..).unwrap_or_default());
    merged
}

impl<'a> Side<'a, '_> {
    /// What this side has in place of a region of the base, if it has changed anything there.
    fn text_for(&self, base: &[&'a [u8]], region: &Range<usize>) -> Option<Lines<'a>> {
        let first = self.hunks.partition_point(|hunk| hunk.base.start < region.start);
        let end = self.hunks.partition_point(|hunk| hunk.base.start <= region.end);
        let hunks = self.hunks.get(first..end).filter(|hunks| !hunks.is_empty())?;
        let mut text = Vec::new();
        let mut position = region.start;
        for hunk in hunks {
            text.extend(base.get(position..hunk.base.start)?);
            text.extend(self.lines.get(hunk.new.clone())?);
            position = hunk.base.end;
        }
        text.extend(base.get(position..region.end)?);
        Some(text)
    }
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
