//! Where Airlock keeps things, and how it reads and writes files that others may tamper with.

#![forbid(unsafe_code)]

mod accounts;
mod anchors;
mod app_dirs;
mod claim;
mod contents;
mod draft;
mod hostile;
mod identity;
mod known_places;
mod nofollow;
mod private;
mod project;
mod random;
mod read;
mod reset;
mod rewrite;
mod socket;
mod stored_path;
mod versioned;
mod written;

pub use accounts::home_of;
pub use anchors::Writable;
pub use app_dirs::AppDirs;
pub use claim::Claim;
pub use contents::Contents;
pub use draft::{Draft, is_abandoned_draft};
pub use hostile::HostileDir;
pub use identity::FileId;
pub use nofollow::{NoFollowPath, real_path, way_to};
pub use private::{Lock, PrivateDir};
pub use project::{Arrival, ProjectState, name_for};
pub use random::{random_bytes, random_name};
pub use read::{Links, ReadError, ReadOnce};
pub use reset::RecordPath;
pub use rewrite::rewrite;
pub use stored_path::StoredPath;
pub use versioned::{Loaded, RESET_SUFFIX, Versioned, unreadable};
pub use written::OnceWritable;
