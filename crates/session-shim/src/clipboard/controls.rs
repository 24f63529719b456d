//! The control bytes that start and end a terminal's escape sequences.

pub(super) const BEL: u8 = 0x07;
pub(super) const ESC: u8 = 0x1b;
/// The one-byte forms of `ESC P`, `ESC [`, `ESC \` and `ESC ]`.
pub(super) const C1_DCS: u8 = 0x90;
pub(super) const C1_CSI: u8 = 0x9b;
pub(super) const C1_ST: u8 = 0x9c;
pub(super) const C1_OSC: u8 = 0x9d;
