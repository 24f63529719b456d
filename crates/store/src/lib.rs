//! Where Airlock keeps its state, and how it reads and writes files that others may tamper with.
//!
//! **Invariant:** no sandbox can write or redirect anything that Airlock trusts. The trusted paths
//! are called *anchors*: the global config, the state, data and runtime directories, and Airlock's
//! own binaries. A file is replaced whole or not at all, and a record that cannot be read is never
//! mistaken for a missing one.
//!
//! **Never knows:** what the records of other crates mean, or what a config file says. Of
//! `confine` it uses only the path resolver and the place of its staged files, so that an anchor is
//! checked along exactly the links that a sandbox would follow.
//!
//! # Where the promises are kept
//!
//! - **Anchors (promise 6).** `app_dirs` lists them, and [`WritablePaths::check_anchors`] in
//!   `anchors` refuses a launch that could change one. [`WritablePaths::resolve_safely`] and
//!   [`WritablePaths::resolve_strictly`] refuse a path that leads through a link that a sandbox
//!   could have planted.
//! - **What is checked is what is used (half of promise 5).** [`ReadOnce`], in `read`, holds a
//!   file's bytes so that nobody has to open it twice. Approval itself is in `trust-ledger`.
//!
//! # Modules, in reading order
//!
//! | Modules | Job |
//! |---|---|
//! | `read`, `contents`, `directory`, `disk_usage` | Bounded reads, and listing, measuring and removing directories |
//! | `temp_file` | The atomic replacement of a file, on which every other writer here is built |
//! | `private`, `socket`, `claim` | Directories and sockets that only the user can reach |
//! | `hostile`, `nofollow` | Files in directories that a sandbox can write |
//! | `walk`, `stamp` | Visiting a tree on several threads, and telling whether a file has changed |
//! | `rewrite` | Editing a file that another program also writes |
//! | `versioned`, `stored_path`, `reset` | JSON records, and setting a damaged one aside |
//! | `app_dirs`, `known_dirs`, `writable_history`, `anchors` | The anchors, and their checks |
//! | `write_periods` | When sandboxes could write each path |
//! | `file_id`, `project` | Which stored state belongs to which project |

#![forbid(unsafe_code)]

mod accounts;
mod anchors;
mod app_dirs;
mod claim;
mod contents;
mod directory;
mod disk_usage;
mod file_id;
mod hostile;
mod known_dirs;
mod nofollow;
mod private;
mod project;
mod random;
mod read;
mod reset;
mod rewrite;
mod socket;
mod stamp;
mod stored_path;
mod temp_file;
mod versioned;
mod walk;
mod writable_history;
mod write_periods;

pub use accounts::home_of;
pub use anchors::WritablePaths;
pub use app_dirs::AppDirs;
pub use claim::ClaimedDir;
pub use contents::Contents;
pub use disk_usage::disk_usage;
pub use file_id::FileId;
pub use hostile::HostileDir;
pub use nofollow::{NoFollowPath, links_and_real_path, real_path};
pub use private::{Lock, PrivateDir};
pub use project::{KnownProject, LocationChange, ProjectState, file_name_for_path};
pub use random::{random_bytes, random_name};
pub use read::{Links, ReadError, ReadOnce};
pub use reset::RecordPath;
pub use rewrite::rewrite;
pub use stamp::{FileStamp, Time};
pub use stored_path::StoredPath;
pub use temp_file::{TempFile, is_abandoned_temp_file};
pub use versioned::{Loaded, RESET_SUFFIX, Versioned, unreadable_record};
pub use walk::walk;
pub use writable_history::WritableHistory;
pub use write_periods::{WriteLease, WritePeriod};
