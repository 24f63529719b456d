//! The few things that Linux and macOS do differently, behind one set of names, and process limits.
//! It is no API for other programs. The macOS side is built, and has not run.
//!
//! **Invariant:** the `linux` and `macos` modules offer the same items with the same signatures,
//! so that a caller needs no `cfg`. The only `unsafe` code is in `macos::sys`.
//!
//! **Never knows:** any other crate of this workspace.

#![doc(hidden)]

mod limits;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
#[allow(missing_docs, reason = "each item is documented under `linux`")]
mod macos;
mod path_watcher;
mod stat;
mod stream;
mod types;

pub use limits::{forbid_core_dumps, raise_descriptor_limit};
#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(target_os = "macos")]
pub use macos::*;
pub use path_watcher::{PathWatcher, Wakeup};
pub use stat::{changed_at, identity, link_count, mode_of, permissions, times_of};
pub use stream::has_lost_its_reader;
pub use types::{
    Blocking, EventKind, FileEvent, Interest, ListeningPorts, ReceivedSignal, WatchId, WriteEvents,
};
