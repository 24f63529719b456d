//! Makes frozen copies of a tree, and proves whether a copy has changed since.
//!
//! A [`SnapshotStore`] reserves a [`Snapshot`], which is filled once and can then be verified.
//!
//! **Invariant:** the manifest describes what was written to the copy, however the source changes
//! meanwhile. No link is followed, and a copy with a link that leaves it is refused. The owner keeps
//! the manifest in memory, so nothing that a run does to the disk can alter the verdict.
//!
//! **Never knows:** sandboxes, config files, or what is run on a copy.
//!
//! The modules, in reading order:
//!
//! | Module | Its job |
//! |---|---|
//! | `manifest`, `layout` | What is stored, and where |
//! | `tree`, `work` | Read a tree that may be changing, on several threads |
//! | `exclude`, `cache_tag`, `links`, `copy` | Make a copy |
//! | `drift` | Compares a copy with its manifest |
//! | `snapshot`, `storage`, `borrowed` | Who owns a copy, and when it is deleted |

#![forbid(unsafe_code)]

mod borrowed;
mod cache_tag;
mod copy;
mod drift;
mod error;
mod exclude;
mod layout;
mod links;
mod manifest;
mod snapshot;
mod storage;
mod tree;
mod work;

pub use self::borrowed::BorrowedSnapshot;
pub use self::cache_tag::{CACHE_TAG_NAME, has_cache_tag};
pub use self::drift::{Change, Drift};
pub use self::exclude::Exclusions;
pub use self::snapshot::Snapshot;
pub use self::storage::SnapshotStore;
pub use self::work::{Observer, Progress, ShowProgress, Stage};
