//! What a backend contributes to a launch.

use std::ffi::{CStr, OsString};
use std::os::fd::{BorrowedFd, OwnedFd};

use super::failure::{Failure, LaunchStep};
use super::streams;
use super::terminal::Terminal;
use crate::{Error, Stdio};

/// A backend's steps in a launch.
///
/// The methods that run after the fork say so. They must not allocate, lock, log or unwind.
pub(crate) trait Confinement {
    /// The `CLONE_NEW*` flags for init. If there are any they include a PID namespace, so that every
    /// process inside dies when init does.
    const NAMESPACES: i32 = 0;

    /// A descriptor of the caller's that init must keep open. Runs in init.
    fn kept_descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// The sandbox's terminal, if the caller has opened it. Init keeps its descriptors too.
    fn host_terminal(&self) -> Option<&Terminal> {
        None
    }

    /// Confines init, attaches the streams and enters the working directory. Returns the sandbox's
    /// terminal, if it has one. Runs in init, which exits on an error without running anything.
    fn confine_init(&self, command: &CommandSetup<'_>) -> Result<Option<Terminal>, Failure>;

    /// Adds the limits that must not apply to init. Returns the listener of a seccomp filter, if it
    /// installs one, which is sent to the caller. Runs in the command's process, just before the exec.
    fn confine_command(&self) -> Result<Option<OwnedFd>, Failure> {
        Ok(None)
    }

    /// Whether that filter has `sendmsg` wait for the supervisor.
    #[cfg(target_os = "linux")]
    fn suspends_sendmsg(&self) -> bool {
        false
    }

    /// Kills and reaps every process in the sandbox but init. Runs in init.
    fn kill_other_processes(&self);

    /// A program and arguments to execute in the command's place. The command is appended to them.
    fn wrapper(&self) -> Vec<OsString> {
        Vec::new()
    }

    /// Turns a failure of the fork, or of [`confine_init`](Self::confine_init), into an error.
    fn explain(&self, failure: Failure) -> Error {
        failure.into()
    }
}

/// The parts of a command that init sets up, and that the command's process then inherits. Each
/// backend chooses when. None of the methods allocates.
pub(crate) struct CommandSetup<'a> {
    pub(super) directory: &'a CStr,
    pub(super) stdio: &'a [Stdio; 3],
}

impl CommandSetup<'_> {
    pub(crate) fn enter_directory(&self) -> Result<(), Failure> {
        rustix::process::chdir(self.directory).map_err(LaunchStep::Directory.failed())
    }

    /// Sets up the streams, with a terminal that is opened now if any of them needs one.
    #[cfg(target_os = "linux")]
    pub(crate) fn attach_streams_to_new_terminal(&self) -> Result<Option<Terminal>, Failure> {
        let terminal =
            Terminal::open_if_needed(self.stdio).map_err(LaunchStep::Streams.failed())?;
        self.attach_streams(terminal)
    }

    /// Sets up the streams, with the terminal that the caller opened before the fork.
    pub(crate) fn attach_streams_to_host_terminal(
        &self,
        terminal: Option<&Terminal>,
    ) -> Result<Option<Terminal>, Failure> {
        let duplicate = terminal.map(Terminal::duplicate).transpose();
        self.attach_streams(duplicate.map_err(LaunchStep::Streams.failed())?)
    }

    fn attach_streams(&self, terminal: Option<Terminal>) -> Result<Option<Terminal>, Failure> {
        streams::attach(self.stdio, terminal.as_ref()).map_err(LaunchStep::Streams.failed())?;
        Ok(terminal)
    }
}
