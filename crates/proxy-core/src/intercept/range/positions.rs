//! Byte positions: the values of `Range` and `Content-Range`, and the arithmetic on them.

use std::fmt;
use std::ops::Range;

/// Servers keep positions in signed 64-bit integers. A larger number is read as this one.
const MAX_POSITION: u64 = i64::MAX as u64;
/// The most ranges that one request may list.
const MAX_RANGES: usize = 1024;

/// One range, as a client writes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ByteRange {
    /// `first-last`, with both ends included.
    Between { first: u64, last: u64 },
    /// `first-`: from there to the end.
    From { first: u64 },
    /// `-length`: that many bytes at the end.
    Suffix { length: u64 },
}

impl ByteRange {
    fn parse(text: &str) -> Option<Self> {
        match text.split_once('-')? {
            ("", length) => Some(Self::Suffix { length: parse_position(length)? }),
            (first, "") => Some(Self::From { first: parse_position(first)? }),
            (first, last) => {
                let first = parse_position(first)?;
                let last = parse_position(last)?;
                if first <= last { Some(Self::Between { first, last }) } else { None }
            }
        }
    }

    /// The bytes that this selects from an object of `total` bytes. There may be none.
    pub(super) fn within(self, total: u64) -> Range<u64> {
        match self {
            Self::Between { first, last } => first.min(total)..total.min(last + 1),
            Self::From { first } => first.min(total)..total,
            Self::Suffix { length } => total.saturating_sub(length)..total,
        }
    }

    /// Whether a body of `length` bytes could be this range of some larger object.
    pub(super) fn could_yield_part_of(self, length: Option<u64>) -> bool {
        match (self, length) {
            (Self::From { first }, _) => first > 0,
            (_, None) => true,
            (Self::Between { first: 0, last }, Some(length)) => length == last + 1,
            (Self::Between { first, last }, Some(length)) => length <= last - first + 1,
            (Self::Suffix { length: asked }, Some(length)) => length == asked,
        }
    }

    fn widened(self, margin: u64) -> Self {
        match self {
            Self::Between { first, last } => {
                let first = first.saturating_sub(margin);
                let last = last.saturating_add(margin);
                if last < MAX_POSITION {
                    Self::Between { first, last }
                } else {
                    Self::From { first }
                }
            }
            Self::From { first } => Self::From { first: first.saturating_sub(margin) },
            Self::Suffix { length } => {
                Self::Suffix { length: length.saturating_add(margin).min(MAX_POSITION) }
            }
        }
    }

    /// One range that includes both, whatever the object's size.
    fn joined(self, other: Self) -> Self {
        use ByteRange::{Between, From, Suffix};
        match (self, other) {
            (Suffix { length }, Suffix { length: other }) => Suffix { length: length.max(other) },
            // A suffix can start anywhere.
            (Suffix { .. }, _) | (_, Suffix { .. }) => From { first: 0 },
            (Between { first, last }, Between { first: other_first, last: other_last }) => {
                Between { first: first.min(other_first), last: last.max(other_last) }
            }
            (
                Between { first, .. } | From { first },
                Between { first: other, .. } | From { first: other },
            ) => From { first: first.min(other) },
        }
    }
}

/// Writes the value of a `Range` header.
impl fmt::Display for ByteRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Between { first, last } => write!(f, "bytes={first}-{last}"),
            Self::From { first } => write!(f, "bytes={first}-"),
            Self::Suffix { length } => write!(f, "bytes=-{length}"),
        }
    }
}

/// The ranges that a `Range` header lists. There is at least one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct RangeSet(Vec<ByteRange>);

impl RangeSet {
    pub(super) fn parse(value: &[u8]) -> Option<Self> {
        let (unit, list) = str::from_utf8(value).ok()?.split_once('=')?;
        if !unit.eq_ignore_ascii_case("bytes") {
            return None;
        }
        let mut ranges = Vec::new();
        for item in list.split(',').map(str::trim_ascii) {
            if !item.is_empty() {
                ranges.push(ByteRange::parse(item)?);
            }
        }
        if ranges.is_empty() || ranges.len() > MAX_RANGES {
            return None;
        }
        Some(Self(ranges))
    }

    /// Whether the set is `range` and nothing else.
    pub(super) fn is_only(&self, range: ByteRange) -> bool {
        self.0 == [range]
    }

    /// One range that includes all of these, and `margin` more bytes on each side.
    pub(super) fn widened(&self, margin: u64) -> ByteRange {
        let covering = self.0.iter().copied().reduce(ByteRange::joined);
        covering.unwrap_or(ByteRange::From { first: 0 }).widened(margin)
    }

    /// The bytes that these select, in ascending order and with overlaps merged. The list is empty
    /// if they all lie past the end. `None` means that it depends on a `total` that is unknown.
    pub(super) fn select(&self, total: Option<u64>) -> Option<Vec<Range<u64>>> {
        let mut selected = Vec::new();
        for range in &self.0 {
            let bytes = match (*range, total) {
                (_, Some(total)) => range.within(total),
                (ByteRange::Between { first, last }, None) => first..last + 1,
                (_, None) => return None,
            };
            if !bytes.is_empty() {
                selected.push(bytes);
            }
        }
        selected.sort_by_key(|bytes| bytes.start);

        let mut merged: Vec<Range<u64>> = Vec::new();
        for bytes in selected {
            match merged.last_mut() {
                Some(last) if bytes.start < last.end => last.end = last.end.max(bytes.end),
                _ => merged.push(bytes),
            }
        }
        Some(merged)
    }
}

/// Which bytes of an object a body holds: the value of `Content-Range`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct ContentRange {
    /// Never empty.
    pub(super) bytes: Range<u64>,
    /// The object's size, if the server knows it.
    pub(super) total: Option<u64>,
}

impl ContentRange {
    pub(super) fn parse(value: &[u8]) -> Option<Self> {
        let (range, total) = split_content_range(value)?;
        let ByteRange::Between { first, last } = ByteRange::parse(range)? else { return None };
        let total = if total == "*" { None } else { Some(parse_position(total)?) };
        if total.is_some_and(|total| last >= total) {
            return None;
        }
        Some(Self { bytes: first..last + 1, total })
    }

    /// The size in `bytes */size`, which comes with a 416.
    pub(super) fn parse_unsatisfied(value: &[u8]) -> Option<u64> {
        let ("*", total) = split_content_range(value)? else { return None };
        parse_position(total)
    }

    pub(super) fn length(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    pub(super) fn is_whole(&self) -> bool {
        self.bytes.start == 0 && Some(self.bytes.end) == self.total
    }

    /// Whether this holds `wanted`, and on each side `margin` more bytes or the rest of the object.
    pub(super) fn surrounds(&self, wanted: &Range<u64>, margin: u64) -> bool {
        let start = wanted.start.saturating_sub(margin);
        let end = wanted.end.saturating_add(margin).min(self.total.unwrap_or(u64::MAX));
        self.bytes.start <= start && end <= self.bytes.end
    }
}

impl fmt::Display for ContentRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "bytes {}-{}/", self.bytes.start, self.bytes.end - 1)?;
        match self.total {
            Some(total) => write!(f, "{total}"),
            None => f.write_str("*"),
        }
    }
}

/// The texts before and after the `/`. Some servers put `=` after the unit, in place of a space.
fn split_content_range(value: &[u8]) -> Option<(&str, &str)> {
    let (unit, rest) = str::from_utf8(value).ok()?.split_once([' ', '='])?;
    if !unit.eq_ignore_ascii_case("bytes") {
        return None;
    }
    rest.split_once('/')
}

fn parse_position(digits: &str) -> Option<u64> {
    if digits.is_empty() {
        return None;
    }
    let mut position: u64 = 0;
    for digit in digits.chars() {
        position = position.saturating_mul(10).saturating_add(digit.to_digit(10)?.into());
    }
    Some(position.min(MAX_POSITION))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(text: &str) -> RangeSet {
        RangeSet::parse(text.as_bytes()).unwrap()
    }

    #[test]
    fn every_form_is_widened_on_both_sides() {
        for (asked, sent) in [
            ("bytes=100-199", "bytes=90-209"),
            ("BYTES=3-3", "bytes=0-13"),
            ("bytes=100-", "bytes=90-"),
            ("bytes=-5", "bytes=-15"),
            ("bytes=-0", "bytes=-10"),
            ("bytes=70-80, ,20-30", "bytes=10-90"),
            ("bytes=70-,20-30", "bytes=10-"),
            ("bytes=-5,-50", "bytes=-60"),
            ("bytes=70-80,-5", "bytes=0-"),
            ("bytes=20-99999999999999999999999", "bytes=10-"),
            ("bytes=-99999999999999999999999", "bytes=-9223372036854775807"),
        ] {
            assert_eq!(set(asked).widened(10).to_string(), sent, "{asked}");
        }
    }

    #[test]
    fn what_is_not_plainly_a_byte_range_is_not_parsed() {
        let too_many = format!("bytes={}", "1-2,".repeat(MAX_RANGES + 1));
        for text in [
            "",
            "0-5",
            "bytes=",
            "bytes=-",
            "bytes=5",
            "bytes=5-4",
            "bytes=+1-2",
            "bytes=1 - 2",
            "bytes =1-2",
            "bytes=0x1-2",
            "bytes=1-2-3",
            "bytes=1-2;q",
            "items=1-2",
            &too_many,
        ] {
            assert_eq!(RangeSet::parse(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn a_selection_is_clipped_sorted_and_merged() {
        let selected = set("bytes=-5,10-19,15-29,200-,0-0").select(Some(100));
        assert_eq!(selected, Some(vec![0..1, 10..30, 95..100]));
        assert_eq!(set("bytes=100-,-0").select(Some(100)), Some(Vec::new()));
        assert_eq!(set("bytes=1-2,5-6").select(None), Some(vec![1..3, 5..7]));
        assert_eq!(set("bytes=1-").select(None), None);
    }

    #[test]
    fn a_content_range_is_read_only_if_it_is_possible() {
        for text in ["bytes 0-0/1", "bytes 5-9/*"] {
            assert_eq!(ContentRange::parse(text.as_bytes()).unwrap().to_string(), text);
        }
        for text in ["bytes 0-1/1", "bytes 2-1/9", "bytes 1-/9", "bytes */9", "items 0-1/9"] {
            assert_eq!(ContentRange::parse(text.as_bytes()), None, "{text}");
        }
        assert_eq!(ContentRange::parse_unsatisfied(b"bytes */9"), Some(9));
    }

    #[test]
    fn a_margin_may_be_short_only_at_an_end_of_the_object() {
        for (received, is_enough) in [
            ("bytes 10-39/100", true),
            ("bytes 10-39/*", true),
            ("bytes 10-32/33", true),
            ("bytes 11-39/100", false),
            ("bytes 10-38/100", false),
            ("bytes 10-32/*", false),
        ] {
            let range = ContentRange::parse(received.as_bytes()).unwrap();
            assert_eq!(range.surrounds(&(20..30), 10), is_enough, "{received}");
        }
    }
}
