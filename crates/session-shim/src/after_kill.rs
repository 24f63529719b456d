//! Lets a shim finish the work of a session that is killed.
//!
//! The shim is outside the session's process group, and outlives it to end the sandbox. It then
//! reads a pipe. A session that ends in order writes one byte there. If the pipe closes with
//! nothing in it, the session and all its other shims are dead. The shim writes down the time, in
//! nanoseconds since 1970, and executes a command.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

/// A command to run with no sandbox.
#[derive(Debug, Serialize, Deserialize)]
pub struct AfterKill {
    /// The program's absolute path.
    pub program: OsString,
    /// Its arguments.
    pub args: Vec<OsString>,
    /// Its whole environment. A shim must never hold a secret.
    pub env: Vec<(OsString, OsString)>,
}

/// The session's end of the pipe.
#[derive(Debug, Clone)]
pub struct KillWatch(Arc<PipeWriter>);

impl KillWatch {
    pub(crate) fn new(pipe: PipeWriter) -> Self {
        Self(Arc::new(pipe))
    }

    /// A descriptor that keeps the command waiting for as long as it is open.
    pub(crate) fn hold(&self) -> io::Result<PipeWriter> {
        self.0.try_clone()
    }

    pub(crate) fn release(&self) {
        // This fails only if the shim is gone, and then it runs nothing either.
        let _ = (&*self.0).write_all(b".");
    }
}

/// The shim's end of the pipe.
pub(crate) struct Watcher {
    command: AfterKill,
    pipe: PipeReader,
    directory: OwnedFd,
    death_note: File,
}

impl Watcher {
    pub(crate) fn new(command: AfterKill, fds: Vec<OwnedFd>) -> io::Result<Self> {
        let [pipe, directory, death_note] = fds.try_into().or(Err(io::ErrorKind::InvalidData))?;
        Ok(Self { command, pipe: pipe.into(), directory, death_note: death_note.into() })
    }

    /// Returns if the session ends in order. Call it once this shim's own sandbox is dead.
    pub(crate) fn wait(mut self) -> io::Result<()> {
        match self.pipe.read_exact(&mut [0]) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
            released => return released,
        }
        let died = UNIX_EPOCH.elapsed().map_err(io::Error::other)?;
        // With a full disk the time stays unknown, and the command runs all the same.
        let _ = self.death_note.write_all(format!("{}\n", died.as_nanos()).as_bytes());
        rustix::process::fchdir(&self.directory)?;
        let mut command = Command::new(self.command.program);
        command.args(self.command.args);
        command.env_clear().envs(self.command.env).stdin(Stdio::null());
        Err(command.exec())
    }
}
