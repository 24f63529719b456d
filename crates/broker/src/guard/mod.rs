//! Puts each sandbox under `git-guard`, and passes on what that has to say.
//!
//! A tool or an MCP server cannot be started without a [`WorkloadGuards`], and the only ways to get
//! one start the guard too. That is how no sandbox runs unguarded.

mod added;
mod after_kill;
mod env_files;
mod reports;
mod spec;
mod workloads;

pub(crate) use self::added::{AddedGrant, AddedGuard, check_abandoned_in};
pub(crate) use self::env_files::EnvFileRules;
pub(crate) use self::reports::check_abandoned_sessions;
pub use self::reports::{AskAbout, show_report};
pub(crate) use self::spec::{guard_host, guard_spec};
pub(crate) use self::workloads::{SessionGuard, SessionSandboxes, Workload, WorkloadGuards};
