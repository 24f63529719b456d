//! The refusal that several modules share.

use records::{Code, Refusal};

/// A tree cannot be copied, or a path is not a snapshot.
pub(crate) fn invalid(cause: impl std::fmt::Display, remedy: &str) -> Refusal {
    Refusal::new(Code::SnapshotInvalid, cause, remedy)
}
