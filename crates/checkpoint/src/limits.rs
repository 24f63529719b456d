//! The bounds of a checkpoint, of a draft and of a project's store. The manual states each one.

use std::time::Duration;

/// A larger file is left out of a checkpoint, unless it is one of git's packs.
pub(crate) const MAX_FILE_SIZE: u64 = 512 << 20;
/// The most that one checkpoint holds. Past it, the largest files are left out.
pub(crate) const MAX_CHECKPOINT_SIZE: u64 = 8 << 30;
/// The most files and directories that one checkpoint holds.
pub(crate) const MAX_ENTRIES: usize = 2_000_000;
/// A directory with a longer path is left out. It is four times what most programs can name.
pub(crate) const MAX_PATH_SIZE: usize = 16 << 10;
/// Past this, a project's oldest sessions are forgotten.
pub(crate) const MAX_STORE_SIZE: u64 = 16 << 30;
/// The most sessions with a checkpoint that a project keeps, and the most without.
pub(crate) const MAX_SESSIONS: usize = 1000;

pub(crate) const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// How long a session is kept.
pub(crate) const MAX_AGE: Duration = DAY.saturating_mul(30);

/// A larger file is neither merged, nor shown line by line, nor set aside for review.
pub(crate) const MAX_TEXT_SIZE: u64 = 32 << 20;
/// A larger build cache, or a larger single file, is not copied into a draft.
pub(crate) const MAX_EXTRA_SIZE: u64 = 2 << 30;
