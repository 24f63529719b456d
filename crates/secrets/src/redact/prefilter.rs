//! Finds where a pattern may be, by looking at a fraction of the text.
//!
//! The text is sampled in short windows, one every `stride` bytes. Any occurrence of a pattern
//! covers at least one of them, so it is enough to know `stride` neighbouring windows of each pattern.
//!
//! An automaton would be slower, and its speed would tell whoever chose the text how much of a
//! secret they had guessed. This reacts only to a whole window, and takes its windows from the
//! pattern's end, where there is no well-known prefix such as `ghp_`.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

/// Some bytes of a text, without line breaks. The first is in the lowest bits.
type Window = u128;

const MAX_WINDOW_WIDTH: usize = size_of::<Window>();
const MAX_STRIDE: usize = 32;

/// The width of a window's hash. A bitmap of that many hashes fits the processor's L1 cache.
const HASH_BITS: u32 = 18;
const BITMAP_WORDS: usize = (1 << HASH_BITS) / 64;

pub(super) struct Prefilter {
    /// The distance between two windows of the text, in bytes.
    stride: usize,
    /// The length of a window, in bytes.
    width: usize,
    /// The hash's key. It is random, so that nobody can tell which windows share a bit.
    hash_key: [u64; 2],
    /// Has a bit set for the hash of each window in `candidates`, and so rules out most others.
    bitmap: Vec<u64>,
    candidates: HashMap<Window, Vec<Candidate>>,
}

/// Where a window lies in one of the patterns.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub(super) pattern_index: usize,
    pub(super) offset: usize,
}

/// One bit of the bitmap.
struct Bit {
    word_index: usize,
    mask: u64,
}

impl Prefilter {
    /// The patterns must have no line breaks.
    pub(super) fn new<'a>(patterns: impl Iterator<Item = &'a [u8]> + Clone) -> Self {
        // Even the shortest pattern must have `stride` windows.
        let shortest = patterns.clone().map(<[u8]>::len).min().unwrap_or(1);
        let width = (shortest / 2).clamp(1, MAX_WINDOW_WIDTH);
        let stride = (shortest + 1 - width).min(MAX_STRIDE);

        // The multipliers must be odd, or they would discard a window's high bits.
        let hash_key = [0, 1].map(|number| RandomState::new().hash_one(number) | 1);
        let bitmap = vec![0; BITMAP_WORDS];
        let mut prefilter = Self { stride, width, hash_key, bitmap, candidates: HashMap::new() };

        for (pattern_index, pattern) in patterns.enumerate() {
            for (offset, bytes) in pattern.windows(width).enumerate().rev().take(stride) {
                prefilter.insert(bytes, Candidate { pattern_index, offset });
            }
        }
        prefilter
    }

    fn insert(&mut self, bytes: &[u8], candidate: Candidate) {
        let window = self.read_window(bytes);
        let bit = self.bit_for(window);
        if let Some(word) = self.bitmap.get_mut(bit.word_index) {
            *word |= bit.mask;
        }
        self.candidates.entry(window).or_default().push(candidate);
    }

    /// Calls `on_candidate` with each sampled position in `text` whose window is also in a pattern.
    pub(super) fn scan(&self, text: &[u8], mut on_candidate: impl FnMut(usize, Candidate)) {
        let width_mask = low_bytes_mask(self.width);
        let mut rest = text;

        while let Some(&first) = rest.first() {
            if is_line_break(first) {
                rest = rest.get(1..).unwrap_or_default();
                continue;
            }
            let window =
                read_window_fast(rest, width_mask).unwrap_or_else(|| self.read_window(rest));
            let bit = self.bit_for(window);
            if self.bitmap.get(bit.word_index).is_some_and(|word| word & bit.mask != 0)
                && let Some(candidates) = self.candidates.get(&window)
            {
                for &candidate in candidates {
                    on_candidate(text.len() - rest.len(), candidate);
                }
            }
            rest = rest.get(self.stride..).unwrap_or_default();
        }
    }

    /// The first `width` bytes of `text` that are not line breaks.
    fn read_window(&self, text: &[u8]) -> Window {
        /// The length is checked once for this many bytes. That is enough for a window with a few
        /// line breaks in it.
        const CHUNK: usize = 20;

        let mut bytes = [0; 2 * MAX_WINDOW_WIDTH];
        let mut length = 0;
        for chunk in text.chunks(CHUNK) {
            // A line break is stored too, and then overwritten by the next byte. That avoids a
            // branch on the bytes, which the processor could not predict.
            for &byte in chunk {
                if let Some(slot) = bytes.get_mut(length) {
                    *slot = byte;
                }
                length += usize::from(!is_line_break(byte));
            }
            if length >= self.width {
                break;
            }
        }
        let window = bytes.first_chunk().map_or(0, |bytes| Window::from_le_bytes(*bytes));
        window & low_bytes_mask(length.min(self.width))
    }

    /// Hashes a window, by multiplying each half with its key and keeping the top bits of the sum.
    fn bit_for(&self, window: Window) -> Bit {
        let [low_key, high_key] = self.hash_key;
        let low = (window as u64).wrapping_mul(low_key);
        let high = ((window >> 64) as u64).wrapping_mul(high_key);
        let hash = low.wrapping_add(high) >> (64 - HASH_BITS);
        Bit { word_index: (hash / 64) as usize, mask: 1 << (hash % 64) }
    }
}

/// A mask of the first `count` bytes of a window.
fn low_bytes_mask(count: usize) -> Window {
    Window::MAX.checked_shr(Window::BITS - 8 * count as u32).unwrap_or(0)
}

/// A faster [`Prefilter::read_window`], which loads whole words. It gives up on a window that has
/// more than two line breaks in it, or that is near the end of the text.
fn read_window_fast(text: &[u8], width_mask: Window) -> Option<Window> {
    let load = |skipped: usize| {
        let bytes = text.get(skipped..)?.first_chunk()?;
        Some(Window::from_le_bytes(*bytes) & width_mask)
    };

    let mut window = load(0)?;
    for skipped in 1..=3 {
        let Some(before_break) = mask_before_first_break(window) else { return Some(window) };
        // Keep what is before the line break, and take the rest from one byte further on.
        window = (window & before_break) | (load(skipped)? & !before_break);
    }
    None
}

/// A mask of the bytes that come before the first line break in `window`, if it has one.
fn mask_before_first_break(window: Window) -> Option<Window> {
    /// Has 0x01 in every byte.
    const ONES: Window = Window::MAX / 0xff;
    /// Has 0x80 in every byte.
    const HIGH_BITS: Window = ONES << 7;

    // This is the usual test for a zero byte in a word. The lowest bit that it sets is the high bit
    // of the first byte that equals `byte`.
    let find = |byte: u8| {
        let difference = window ^ (ONES * Window::from(byte));
        difference.wrapping_sub(ONES) & !difference & HIGH_BITS
    };
    let breaks = find(b'\n') | find(b'\r');
    if breaks == 0 {
        return None;
    }
    let through_first_break = breaks ^ (breaks - 1);
    Some(through_first_break >> 8)
}

pub(super) fn is_line_break(byte: u8) -> bool {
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
            let prefilter = Prefilter::new([&vec![b'x'; length][..]].into_iter());
            let mask = low_bytes_mask(prefilter.width);
            // Each bit of `breaks` says whether the byte at that position is a line break.
            for breaks in (0u32..1 << 19).filter(|breaks| breaks.count_ones() <= 3) {
                let byte = |(at, other): (u32, u8)| match (breaks >> at & 1, (at + breaks) % 3) {
                    (0, _) => other,
                    (_, 0) => b'\r',
                    _ => b'\n',
                };
                let text: Vec<u8> = (0..24).zip(others.into_iter().cycle()).map(byte).collect();
                let fast = read_window_fast(&text, mask);
                assert!(fast.is_some() || breaks.count_ones() == 3, "{text:?}");
                assert!(fast.is_none_or(|fast| fast == prefilter.read_window(&text)), "{text:?}");
            }
        }
    }
}
