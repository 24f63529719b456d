//! The ledger of approvals: which exact bytes of a project's config, and of the programs that it
//! names, the user has approved. It keeps a copy of each approved file, to show what has changed.
//!
//! **Invariant:** unapproved bytes affect nothing, and what is checked is what is used (promise 5).
//! A [`Bundle`] is made from files that have been read once. [`Ledger::admit`] is the only way to
//! turn it into an [`Approved`], which hands back those same bytes. A record that cannot be read
//! approves nothing.
//!
//! **Never knows:** what the bytes mean. It parses no config.
//!
//! The ledger lies in Airlock's state directory. That no sandbox can write there (promise 6) is
//! kept by `store`'s anchor checks.
//!
//! # Modules, in reading order
//!
//! | Module | Job |
//! |---|---|
//! | `bundle` | The bytes that are approved together, as [`Approved`] or [`Pending`] |
//! | `entry` | The stored versions of one config file |
//! | `project_file` | Which entry belongs to a config file, as projects move and are replaced |
//! | `verdict` | The decision whether a bundle is approved |
//! | `ledger` | The public operations, and their locking |
//! | `main_checkouts` | Which main checkout a worktree belongs to |
//! | `diff` | Diffs that are safe to print |

#![forbid(unsafe_code)]

mod bundle;
mod diff;
mod entry;
mod ledger;
mod main_checkouts;
mod project_file;
mod verdict;

pub use bundle::{Approved, Bundle, DiffScope, MAX_PROGRAMS_SIZE, Pending, ProgramChange};
pub use diff::{DiffSide, unified_diff};
pub use ledger::Ledger;
