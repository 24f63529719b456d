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
pub use types::{Blocking, EventKind, FileEvent, Interest, ReceivedSignal, WatchId, WriteEvents};

// REMOVE: use `ProcessExit` instead, which is the same type.
#[allow(missing_docs)]
pub type Exit = ProcessExit;

// REMOVE: call `splice_pipe` instead, as `splice_pipe(source, sink, length, Blocking::No)` for `false`.
#[allow(missing_docs, clippy::fn_params_excessive_bools)]
pub fn splice(
    source: impl std::os::fd::AsFd,
    sink: impl std::os::fd::AsFd,
    length: usize,
    may_block: bool,
) -> rustix::io::Result<usize> {
    splice_pipe(source, sink, length, if may_block { Blocking::Yes } else { Blocking::No })
}

// REMOVE: use `DirectoryWatcher` instead, as `watcher.add(directory, WriteEvents::EachWrite)` for `true`.
#[allow(missing_docs)]
#[derive(Debug)]
pub struct Changes(DirectoryWatcher);

#[allow(missing_docs, clippy::fn_params_excessive_bools)]
impl Changes {
    pub fn new() -> rustix::io::Result<Self> {
        DirectoryWatcher::new().map(Self)
    }

    pub fn add(&mut self, directory: &std::path::Path, writes: bool) -> rustix::io::Result<()> {
        self.0.add(directory, if writes { WriteEvents::EachWrite } else { WriteEvents::OnClose })
    }

    pub fn wait(&self) -> rustix::io::Result<()> {
        self.0.wait()
    }
}
