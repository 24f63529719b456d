//! Masks secrets in a stream, however it is split, in constant memory.
//!
//! The modules, from the bottom up:
//!
//! - `forms` lists the ways in which a secret may be printed. Each becomes a pattern.
//! - `prefilter` finds the few places in a text where a pattern may be.
//! - `patterns` confirms those matches.
//! - `cursor` writes a text with markers in place of the matches.
//! - `masks` is the public set of patterns, and masks a whole text at once.
//! - `redactor` masks a stream, and decides what to hold back until more of it has come.

mod cursor;
mod forms;
mod masks;
mod patterns;
mod prefilter;
mod redactor;

pub use self::forms::MIN_MASKED_LENGTH;
pub use self::masks::Masks;
pub use self::redactor::Redactor;
