//! Reads git's directories as a checkpoint has them.

mod layout;
mod refs;

pub(crate) use self::layout::{Repositories, is_object};
pub use self::refs::RefChange;
pub(crate) use self::refs::{PACKED_REFS, Refs, read_small_file, ref_changes, without_refs};
