//! Finds where a pattern may be, by looking at a fraction of the text.
//!
//! Any occurrence of a pattern covers one of the windows that start every `stride` bytes, so it is
//! enough to know `stride` neighbouring windows of each pattern. An automaton would be slower, and
//! its speed would tell whoever chose the text how much of a secret they had guessed. This reacts
//! only to a whole window, from the pattern's end, where no well-known prefix is.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

/// The filter fits the processor's nearest cache.
const FILTER_BITS: u32 = 18;

pub(super) struct Sieve {
    stride: usize,
    width: usize,
    /// Random, so that nobody can tell which windows share a bit.
    key: [u64; 2],
    filter: Vec<u64>,
    /// Each window, with the patterns that have it and where.
    windows: HashMap<u128, Vec<(usize, usize)>>,
}

impl Sieve {
    pub(super) fn new<'a>(patterns: impl Iterator<Item = &'a [u8]> + Clone) -> Self {
        let shortest = patterns.clone().map(<[u8]>::len).min().unwrap_or(1);
        let width = (shortest / 2).clamp(1, 16);
        let (stride, filter) = ((shortest + 1 - width).min(32), vec![0; 1 << (FILTER_BITS - 6)]);
        let key = [0, 1].map(|number| RandomState::new().hash_one(number) | 1);
        let mut sieve = Self { stride, width, key, filter, windows: HashMap::new() };
        for (index, pattern) in patterns.enumerate() {
            for (offset, window) in pattern.windows(width).enumerate().rev().take(stride) {
                let window = sieve.gather(window);
                let (word, bit) = sieve.slot(window);
                sieve.filter.get_mut(word).into_iter().for_each(|word| *word |= bit);
                sieve.windows.entry(window).or_default().push((index, offset));
            }
        }
        sieve
    }

    /// Calls `candidate` with a place in `text`, a pattern, and the offset in it that may be there.
    pub(super) fn sift(&self, text: &[u8], mut candidate: impl FnMut(usize, usize, usize)) {
        let (mask, mut rest) = (u128::MAX >> (128 - 8 * self.width), text);
        while let Some(&first) = rest.first() {
            if is_break(first) {
                rest = rest.get(1..).unwrap_or_default();
                continue;
            }
            let window = join_lines(rest, mask).unwrap_or_else(|| self.gather(rest));
            let (word, bit) = self.slot(window);
            if self.filter.get(word).is_some_and(|word| word & bit != 0) {
                for &(pattern, offset) in self.windows.get(&window).into_iter().flatten() {
                    candidate(text.len() - rest.len(), pattern, offset);
                }
            }
            rest = rest.get(self.stride..).unwrap_or_default();
        }
    }

    /// The first bytes of `text` that are not line breaks.
    fn gather(&self, text: &[u8]) -> u128 {
        let (mut window, mut length) = ([0; 32], 0);
        for chunk in text.chunks(20) {
            // With no branch on the bytes, which could not be predicted.
            for &byte in chunk {
                window.get_mut(length).into_iter().for_each(|slot| *slot = byte);
                length += usize::from(!is_break(byte));
            }
            if length >= self.width {
                break;
            }
        }
        let kept = u128::MAX.checked_shr(128 - 8 * length.min(self.width) as u32).unwrap_or(0);
        window.first_chunk().map_or(0, |bytes| u128::from_le_bytes(*bytes) & kept)
    }

    fn slot(&self, window: u128) -> (usize, u64) {
        let [low, high] = self.key;
        let hash = (window as u64)
            .wrapping_mul(low)
            .wrapping_add(((window >> 64) as u64).wrapping_mul(high));
        let hash = hash >> (64 - FILTER_BITS);
        ((hash / 64) as usize, 1 << (hash % 64))
    }
}

/// The same as `gather` and faster, for a window that has no more than two breaks in it.
fn join_lines(text: &[u8], mask: u128) -> Option<u128> {
    let load = |skipped| Some(u128::from_le_bytes(*text.get(skipped..)?.first_chunk()?) & mask);
    let mut window = load(0)?;
    for skipped in 1..=3 {
        let Some(before) = before_first_break(window) else { return Some(window) };
        window = window & before | load(skipped)? & !before;
    }
    None
}

/// A mask of the bytes that come before the first break in `window`, if it has one.
fn before_first_break(window: u128) -> Option<u128> {
    const ONES: u128 = u128::MAX / 0xff;
    // The lowest bit that is left marks the first zero byte.
    let zeros = |bytes: u128| bytes.wrapping_sub(ONES) & !bytes & ONES << 7;
    let breaks = zeros(window ^ (ONES * b'\n' as u128)) | zeros(window ^ (ONES * b'\r' as u128));
    (breaks != 0).then(|| (breaks ^ (breaks - 1)) >> 8)
}

pub(super) fn is_break(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fast_way_past_line_breaks_agrees_with_the_slow_one() {
        // Beside the breaks, bytes that are one bit or one borrow away from them.
        let others = [0, 1, 0x0b, 0x0c, 0x0e, 0x8a, 0x8d, 0xff, b'a'];
        for length in [4, 9, 20, 40] {
            let sieve = Sieve::new([&vec![b'x'; length][..]].into_iter());
            let mask = u128::MAX >> (128 - 8 * sieve.width);
            for breaks in (0u32..1 << 19).filter(|breaks| breaks.count_ones() <= 3) {
                let byte = |(at, other): (u32, u8)| match (breaks >> at & 1, (at + breaks) % 3) {
                    (0, _) => other,
                    (_, 0) => b'\r',
                    _ => b'\n',
                };
                let text: Vec<u8> = (0..24).zip(others.into_iter().cycle()).map(byte).collect();
                let fast = join_lines(&text, mask);
                assert!(fast.is_some() || breaks.count_ones() == 3, "{text:?}");
                assert!(fast.is_none_or(|fast| fast == sieve.gather(&text)), "{text:?}");
            }
        }
    }
}
