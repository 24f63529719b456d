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

/// The `airlock` command that a shim runs, with no sandbox, if its session is killed.
#[derive(Debug, Serialize, Deserialize)]
pub struct AfterKill {
    /// The absolute path of `airlock`.
    pub program: OsString,
    /// Its arguments.
    pub args: Vec<OsString>,
    /// Its environment, to which the shim adds only its filter of diagnostics. A shim must never
    /// hold a secret.
    pub env: Vec<(OsString, OsString)>,
}

/// The session's end of the pipe.
#[derive(Debug, Clone)]
pub struct KillWatch {
    pipe: Arc<PipeWriter>,
}

impl KillWatch {
    pub(crate) fn new(pipe: PipeWriter) -> Self {
        Self { pipe: Arc::new(pipe) }
    }

    /// Another descriptor for the pipe. The command does not run for as long as it is open.
    pub(crate) fn clone_pipe(&self) -> io::Result<PipeWriter> {
        self.pipe.try_clone()
    }

    /// Tells the shim that the session is ending in order.
    pub(crate) fn disarm(&self) {
        let mut pipe = self.pipe.as_ref();
        // This fails only if the shim is gone, and then it runs nothing either.
        if let Err(error) = pipe.write_all(b".") {
            tracing::debug!(%error, "the shim was gone before the session ended");
        }
    }
}

/// The shim's end of the pipe.
pub(crate) struct KillHandler {
    command: AfterKill,
    pipe: PipeReader,
    directory: OwnedFd,
    time_of_death: File,
}

impl KillHandler {
    /// `fds` are the pipe, the command's working directory, and the file for the time of death.
    pub(crate) fn new(command: AfterKill, fds: Vec<OwnedFd>) -> io::Result<Self> {
        let Ok([pipe, directory, time_of_death]) = <[OwnedFd; 3]>::try_from(fds) else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        Ok(Self { command, pipe: pipe.into(), directory, time_of_death: time_of_death.into() })
    }

    /// Returns if the session ends in order. Otherwise it runs each handler's command, and becomes
    /// the first handler's. Call it once this shim's own sandbox is dead.
    pub(crate) fn wait_for_all(handlers: Vec<Self>) -> io::Result<()> {
        // Every time of death is written before any command waits for one.
        let mut commands = Vec::new();
        for handler in handlers {
            commands.extend(handler.wait()?);
        }
        let Some(((first, first_directory), others)) = commands.split_first_mut() else {
            return Ok(());
        };

        tracing::debug!("the session was killed, so the project is checked now");
        for (command, directory) in others {
            let started = rustix::process::fchdir(directory).map_err(io::Error::from);
            // Each goes on by itself. The next session makes up for one that did not start.
            if let Err(error) = started.and_then(|()| command.spawn()) {
                tracing::debug!(%error, "could not start the check of a write grant");
            }
        }
        rustix::process::fchdir(first_directory)?;
        Err(first.exec())
    }

    /// Returns the command, with its working directory, if the session was killed.
    fn wait(mut self) -> io::Result<Option<(Command, OwnedFd)>> {
        match self.pipe.read_exact(&mut [0]) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
            result => return result.map(|()| None),
        }

        let now = UNIX_EPOCH.elapsed().map_err(io::Error::other)?;
        let line = format!("{}\n", now.as_nanos());
        // With a full disk the time stays unknown, and the command runs all the same.
        if let Err(error) = self.time_of_death.write_all(line.as_bytes()) {
            tracing::debug!(%error, "could not record when the session died");
        }

        let mut command = Command::new(self.command.program);
        command.args(self.command.args);
        command.env_clear().envs(self.command.env);
        command.stdin(Stdio::null());
        diagnostics::pass_to(&mut command);
        Ok(Some((command, self.directory)))
    }
}
