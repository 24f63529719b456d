//! Frozen copies of a tree, and proof of whether they have changed.
//!
//! A [`Store`] reserves a [`Snapshot`], which is filled once and can then be verified. Its owner
//! keeps the manifest in memory, so nothing that a run does to the disk can alter the verdict.

#![forbid(unsafe_code)]

mod copy;
mod drift;
mod exclude;
mod links;
mod manifest;
mod snapshot;
mod tree;
mod work;

pub use drift::{Change, Drift};
pub use exclude::Exclusions;
pub use snapshot::{Borrowed, Snapshot, Store};
pub use work::{Observer, Progress, Stage};

use records::{Code, Refusal};

fn invalid(cause: impl std::fmt::Display, remedy: &str) -> Refusal {
    Refusal::new(Code::SnapshotInvalid, cause, remedy)
}
