//! The content-addressed store: files' bytes, and the records that describe trees.
//!
//! It is one directory. A small object is in a `NAME.pack`, and a large one is `DIGEST.file`. Both
//! appear by a rename, once they are whole and on the disk.

mod pack;
mod read;
pub(crate) mod stream;
mod sweep;
mod write;

pub(crate) use self::read::Objects;
pub(crate) use self::sweep::Sweep;
pub(crate) use self::write::{MIN_UNPACKED_SIZE, ObjectWriter};
