//! Merges lines three ways, as git does. It does no I/O.

use std::ops::Range;
use std::time::Instant;

use similar::{Algorithm, DiffOp};

type Lines<'a> = Vec<&'a [u8]>;

/// One version of a text, and where it differs from the base.
#[derive(Debug)]
pub struct LineDiff<'a> {
    lines: Lines<'a>,
    hunks: Vec<Hunk>,
}

/// Some lines of the base, and those that one version has in their place.
#[derive(Debug)]
struct Hunk {
    base: Range<usize>,
    new: Range<usize>,
}

/// A stretch of a merged text.
#[derive(Debug, PartialEq, Eq)]
pub enum MergedRegion<'a> {
    /// At most one side has changed it, or both have in the same way.
    Clean(Lines<'a>),
    /// The two sides have changed it in different ways.
    Conflict {
        /// What the first side has here.
        ours: Lines<'a>,
        /// What the second side has here.
        theirs: Lines<'a>,
    },
}

impl<'a> LineDiff<'a> {
    /// Compares `lines` with `base`. Past `deadline`, the result is still correct, only coarser.
    pub fn new(base: &[&[u8]], lines: Lines<'a>, deadline: Instant) -> Self {
        let operations =
            similar::capture_diff_slices_deadline(Algorithm::Myers, base, &lines, Some(deadline));
        let mut hunks: Vec<Hunk> = Vec::new();
        let mut base_position = 0;
        let mut new_position = 0;
        for operation in operations {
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
        Self { lines, hunks }
    }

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

/// Merges two versions of `base`. As in git, changes that overlap or touch are a conflict.
pub fn merge_lines<'a>(
    base: &[&'a [u8]],
    ours: &LineDiff<'a>,
    theirs: &LineDiff<'a>,
) -> Vec<MergedRegion<'a>> {
    let mut all: Vec<&Range<usize>> =
        ours.hunks.iter().chain(&theirs.hunks).map(|hunk| &hunk.base).collect();
    all.sort_by_key(|range| range.start);
    let mut changed: Vec<Range<usize>> = Vec::new();
    for range in all {
        match changed.last_mut() {
            Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
            _ => changed.push(range.clone()),
        }
    }

    let mut merged = Vec::new();
    let mut position = 0;
    for region in changed {
        let unchanged = base.get(position..region.start).unwrap_or_default();
        merged.push(MergedRegion::Clean(unchanged.to_vec()));
        position = region.end;
        match (ours.text_for(base, &region), theirs.text_for(base, &region)) {
            (Some(ours), Some(theirs)) if ours != theirs => {
                merged.push(MergedRegion::Conflict { ours, theirs });
            }
            (Some(text), _) | (None, Some(text)) => merged.push(MergedRegion::Clean(text)),
            (None, None) => {}
        }
    }
    merged.push(MergedRegion::Clean(base.get(position..).unwrap_or_default().to_vec()));
    merged
}
