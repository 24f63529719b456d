//! Composes config, approval, the sandbox, the proxy and secrets into a session.
//!
//! A [`Project`] is the config files as they were read, once. [`Project::approved`] turns it into
//! the only thing that a [`Session`] or a [`Daemon`] accepts.

#![forbid(unsafe_code)]

mod allow;
mod assembly;
mod daemon;
mod doctor;
mod guard;
mod log;
mod mcp;
mod network;
mod sandbox;
mod service;
mod session;
mod snapshots;
mod ssh;
mod status;
mod takeover;
mod tools;
mod unsupported;
mod why;

pub use self::takeover::{open_takeover, play_takeover_role, takeover_request};
pub use allow::allow_now;
pub use daemon::{Daemon, DaemonEnv, RemoteDaemon};
pub use doctor::{Checkup, ResetRecord};
pub use guard::{AskAbout, find_review, settle_killed_session, tell};
pub use log::{Entry, History};
pub use mcp::{ServerRequest, run_server};
pub use service::control::{Kind, SecretStatus, Status};
pub use session::{Ending, Request, Session};
pub use snapshots::{ShowProgress, SnapshotRun, Snapshots};
pub use status::Sessions;
pub use why::{question, why};
