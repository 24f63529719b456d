//! Makes Airlock the user's system proxy, and never leaves that setting pointing at nothing.
//!
//! A supervisor owns the listening socket, and restarts a worker behind it. A guardian outlives the
//! supervisor. They and the user's commands change the settings only under one lock, as one pure
//! function says, with the earlier values in a journal on the disk.

#![forbid(unsafe_code)]

mod commands;
mod desktop;
mod journal;
mod login;
mod probe;
mod reconcile;
mod roles;
mod setting;
mod site;

pub use commands::{Diagnosis, Request, State, Status};
pub use desktop::Kind as DesktopKind;
pub use roles::Role;
pub use site::Takeover;
