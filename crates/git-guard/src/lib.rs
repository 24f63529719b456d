//! Keeps what an agent plants from running later, outside the sandbox, and never undoes the user's
//! own work in doing so.
//!
//! The user and the agent write under one uid, so the kernel does not say who changed a file. The
//! guard goes by evidence that the agent cannot forge, and asks about the rest:
//!
//! - A sandbox has private copies of git's configs and of tools' directories (`config`, `copies`).
//!   What changes on the host there is the user's.
//! - Other watched files stay writable. One that has changed may stay if trusted commits explain it
//!   (`evidence`), or if it changed after the sandbox died.
//! - Anything else goes to the quarantine with its bytes, until the user has reviewed it (`review`).
//!
//! A session is planned ([`GuardPlan`]), recorded (`launch`), followed (`watcher`), and then checked
//! and settled (`check`). [`Guard`] has those steps in order. The guard knows nothing of Airlock's
//! config files or of sessions' other parts: it is given a [`GuardSpec`].

#![forbid(unsafe_code)]

mod abandoned;
mod check;
mod config;
mod confined_git;
mod control_files;
mod copies;
mod evidence;
mod file_grants;
mod files;
mod guard;
mod launch;
mod obstacles;
mod permissions;
mod plan;
mod report;
mod review;
mod server;
mod spec;
mod stamp;
mod state;
mod survey;
mod tools;
mod trees;
mod watch_list;
mod watcher;

pub use abandoned::{Orphaned, Unsettled, has_set_aside, settle_abandoned, settle_killed};
pub use config::rules::{Location, safe_form, without_credentials};
pub use confined_git::{ConfinedGit, GitCommand};
pub use evidence::merge::is_merge_of;
pub use guard::{Guard, Sandboxes};
pub use plan::GuardPlan;
pub use report::Report;
pub use review::{Ask, Decided, Review, ReviewGroup, overview};
pub use spec::{GuardSpec, Host, Network};
pub use watch_list::Pattern;

/// A larger file is not shown or copied into a record. If it must go, it is moved as it is.
const MAX_FILE_SIZE: usize = 32 << 20;
