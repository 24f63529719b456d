//! Keeps what an agent plants from running later, outside the sandbox, and never undoes the user's
//! own work in doing so.
//!
//! **Invariant:** a changed file that could make a tool run code stays on the host only on evidence
//! that the agent cannot forge, or because the user kept it. Anything else is set aside, and its
//! bytes are on the disk in the quarantine before the file is touched. Evidence that cannot be
//! read counts as none. Git itself is only ever run in a sandbox, on the backend that the user
//! chose.
//!
//! **Never knows:** Airlock's config files, secrets, or the other parts of a session. It is given a
//! [`GuardSpec`].
//!
//! # Terms
//!
//! - A *tree* is a directory that is guarded as a unit: the project, or another write grant.
//! - *Control files* are git's hooks, configs and pointers (`.git` files and `commondir`).
//! - *Watched files* are the other files that make a tool run code, such as `.envrc`.
//! - A *private copy* is mounted over a tool's directory or a git config. The agent writes only the
//!   copy, so each change to the host's original is the user's.
//! - The *journal* records how a tree stood at launch. The *quarantine* holds what was set aside.
//!
//! # Where the promises are kept
//!
//! **Nothing planted** (promise 7). Read these in order:
//!
//! 1. `tools/lists.rs` and `control_files.rs` say which files matter.
//! 2. `plan.rs` and `launch/mounts.rs` make them read-only, or mount private copies over them.
//! 3. `config/rules.rs` is the allowlist of git settings that may reach the host.
//! 4. `check/host_files.rs` and `check/copied_files.rs` find what has changed, and
//!    `check/classifier.rs` decides whether it may stay.
//! 5. `check/set_aside.rs` takes the rest off the host.
//!
//! **The user's work is never undone** (promise 10). The user and the agent write under one uid, so
//! the kernel does not say who changed a file. Read these in order:
//!
//! 1. `evidence/mod.rs` accepts a file that trusted commits explain.
//! 2. `config/writes.rs` recognises the host's own writes to a git config.
//! 3. `state/sessions.rs` knows when the sandbox died. Any later change is the user's.
//! 4. `finish.rs` asks the user about the rest, and `check/resolve.rs` acts in an order that
//!    survives a kill.
//! 5. `files.rs` never replaces a file that has changed since it was judged.
//!
//! # Adding a watched tool
//!
//! Add its directory to `TOOL_DIRECTORIES`, or its files to `WATCHED`, in `tools/lists.rs`, and to
//! the same list in `docs/git.md`. A unit test compares the two. If one of its files also has
//! harmless settings that agents change as routine, describe those in `tools/settings/known.rs`.
//!
//! # Modules, in the order of a session
//!
//! | Step | Modules |
//! |---|---|
//! | All steps in order | `guard` ([`Guard`]) |
//! | Plan | `spec`, `plan`, `trees`, `control_files`, `file_grants` |
//! | Record the tree and mount the copies | `launch`, `survey`, `copies`, `config`, `env_files` |
//! | Follow the host while the sandbox runs | `watcher`, `type_changes` |
//! | Check at exit, or after a kill | `finish`, `abandoned`, `check`, `evidence`, `confined_git` |
//! | Tell and ask the user | `report`, `review`, `pending` |
//! | An MCP server with no session | `server` |
//! | Checkpoints and drafts | `reach`, `withheld`, `incoming` |
//! | Which files run code | `tools`, `watch_list`, `permissions` |
//! | Records and files on disk | `state`, `files` |

#![forbid(unsafe_code)]

mod abandoned;
mod check;
mod config;
mod confined_git;
mod control_files;
mod copies;
mod env_files;
mod evidence;
mod file_grants;
mod files;
mod finish;
mod guard;
mod incoming;
mod launch;
mod paths;
mod pending;
mod permissions;
mod plan;
mod reach;
mod report;
mod review;
mod server;
mod spec;
mod state;
mod survey;
mod tools;
mod trees;
mod type_changes;
mod watch_list;
mod watcher;
mod withheld;

pub use abandoned::{check_abandoned_trees, check_killed_session};
pub use check::alternates::was_named_by_sandbox;
pub use config::rules::{PathChecks, sanitize_config};
pub use config::visible::without_credentials;
pub use confined_git::{ConfinedGit, GitCommand, GitOutput};
pub use evidence::merge::is_merge_of;
pub use guard::Guard;
pub use incoming::{Incoming, IncomingChange};
pub use pending::{OrphanedChanges, PendingWork, has_set_aside};
pub use plan::GuardPlan;
pub use reach::{Reach, time_of_death};
pub use report::Report;
pub use review::{AskUser, Review, ReviewGroup, ReviewOutcome, overview};
pub use spec::{GuardHost, GuardSpec, Network, Sandboxes};
pub use watch_list::Pattern;
pub use withheld::Withheld;

/// A larger file is not shown or copied into a record. If it must go, it is moved as it is.
const MAX_FILE_SIZE: usize = 32 << 20;
