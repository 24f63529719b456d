//! The session's side: starts a shim, and has it build a sandbox.

use std::ffi::OsString;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{self, ExitStatus, Stdio};
use std::time::Duration;

use confine::Policy;
use records::{Code, Environment, Refusal};

use crate::after_kill::{AfterKill, KillWatch};
use crate::channel::Channel;
use crate::command_handle::CommandHandle;
use crate::control::{SandboxControl, no_answer};
use crate::fd::poll;
use crate::outcome::shell_status;
use crate::protocol::{Handshake, JobPosition, SandboxSpec, Setup, StateChange, StreamKind};

/// A command, and the sandbox to run it in.
#[derive(Debug)]
pub struct Launch {
    /// What the sandbox may touch.
    pub policy: Policy,
    /// The program, which is looked up inside.
    pub program: OsString,
    /// Its arguments.
    pub args: Vec<OsString>,
    /// Its whole environment.
    pub env: Environment,
    /// Its working directory.
    pub directory: PathBuf,
    /// If so, nothing in the sandbox dumps core.
    pub holds_secrets: bool,
}

/// Where one of the command's standard streams leads.
#[derive(Debug)]
pub enum Stream {
    /// The sandbox's `/dev/null`.
    Null,
    /// The sandbox's own terminal.
    Terminal,
    /// One end of a pipe.
    Pipe(OwnedFd),
}

impl Stream {
    pub(crate) fn pipe(&self) -> Option<BorrowedFd<'_>> {
        match self {
            Self::Pipe(pipe) => Some(pipe.as_fd()),
            Self::Null | Self::Terminal => None,
        }
    }

    pub(crate) fn kind(&self) -> StreamKind {
        match self {
            Self::Null => StreamKind::Null,
            Self::Terminal => StreamKind::Terminal,
            Self::Pipe(_) => StreamKind::Pipe,
        }
    }
}

/// A freshly executed `airlock-shim`. Dropping it ends the shim and all that it started.
#[derive(Debug)]
pub struct Shim {
    process: process::Child,
    /// The same socket as `control` has, to close without waiting for a request under way.
    socket: UnixStream,
    control: SandboxControl,
    reports_jobs: bool,
    joiner: Option<PathBuf>,
}

impl Shim {
    /// Starts the shim at `path`. It waits to be told what to build.
    pub fn spawn(path: &Path) -> Result<Self, Refusal> {
        Self::spawn_with_stdout(path, Stdio::null())
    }

    /// Like [`spawn`](Self::spawn). After a kill, `watch` waits for this shim's sandbox to die too.
    pub fn spawn_with_watch(path: &Path, watch: &KillWatch) -> Result<Self, Refusal> {
        let pipe = watch.clone_pipe().map_err(Refusal::io("open a pipe"))?;
        // The shim holds the pipe as its standard output. It never writes there, and it gives no
        // sandbox its own streams.
        Self::spawn_with_stdout(path, pipe.into())
    }

    fn spawn_with_stdout(path: &Path, stdout: Stdio) -> Result<Self, Refusal> {
        let (socket, shim_end) = UnixStream::pair().map_err(Refusal::io("open a socket"))?;
        let requests = Channel::new(socket.try_clone().map_err(Refusal::io("open a socket"))?);
        let handshake = Handshake {
            version: records::VERSION.into(),
            log_filter: diagnostics::current_filter().map(|filter| filter.as_str().into()),
        };
        requests.send(&handshake, &[]).map_err(no_answer)?;

        let mut command = process::Command::new(path);
        command.env_clear().current_dir("/");
        command.stdin(OwnedFd::from(shim_end)).stdout(stdout);
        let process = command.spawn().map_err(|error| {
            let cause = format!("could not start {path:?}: {error}");
            Refusal::new(Code::ConfineUnavailable, cause, "Install airlock-shim beside airlock.")
        })?;
        tracing::debug!(pid = process.id(), ?path, "started a shim");
        Ok(Self {
            process,
            socket,
            control: SandboxControl::new(requests),
            reports_jobs: false,
            joiner: None,
        })
    }

    /// The shim's process id. Every process of its sandbox is beneath it.
    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// If this process dies before it drops the shim, the shim writes the time to `time_of_death`,
    /// closes that, and runs `command` in `directory`.
    pub fn run_if_killed(
        &mut self,
        command: AfterKill,
        directory: BorrowedFd<'_>,
        time_of_death: OwnedFd,
    ) -> Result<KillWatch, Refusal> {
        self.control.watch_for_kill(|pipe| {
            let fds = [pipe, directory, time_of_death.as_fd()];
            self.control.send_setup(&Setup::RunIfKilled(command), &fds)
        })
    }

    /// Lets other commands [join](SandboxControl::serve_joiner) the sandbox that is built next. That
    /// sandbox must find `airlock-shim` at `shim_inside`.
    pub fn allow_joining(&mut self, shim_inside: PathBuf) {
        self.joiner = Some(shim_inside);
    }

    /// Has the sandbox that is built next [report](Sandbox::ended_jobs) the background jobs that its
    /// command's exit ends. A job then delays the exit by a moment, in case it ends by itself.
    pub fn report_ended_jobs(&mut self) {
        self.reports_jobs = true;
    }

    /// Builds the sandbox, with `streams` as its standard input, output and error. Its command
    /// waits for [`SandboxControl::start`].
    pub fn build(self, launch: Launch, streams: [Stream; 3]) -> Result<Sandbox, Refusal> {
        self.start_building(launch, streams, JobPosition::Foreground)?.wait()
    }

    /// Like [`build`](Self::build), but it returns while the sandbox is being built.
    pub fn start_building(
        self,
        launch: Launch,
        streams: [Stream; 3],
        job_position: JobPosition,
    ) -> Result<PendingSandbox, Refusal> {
        let (changes, shim_end) = UnixStream::pair().map_err(Refusal::io("open a socket"))?;
        let mut fds = vec![shim_end.as_fd()];
        fds.extend(streams.iter().filter_map(Stream::pipe));
        let spec = SandboxSpec {
            policy: launch.policy,
            program: launch.program,
            args: launch.args,
            env: launch.env.iter().map(|(name, value)| (name.into(), value.into())).collect(),
            directory: launch.directory.into(),
            streams: streams.each_ref().map(Stream::kind),
            job_position,
            holds_secrets: launch.holds_secrets,
            reports_jobs: self.reports_jobs,
            joiner: self.joiner.clone().map(Into::into),
        };
        self.control.send_setup(&Setup::Build(Box::new(spec)), &fds)?;
        Ok(PendingSandbox { changes: Channel::new(changes), shim: self })
    }

    /// Closes the socket, upon which the shim kills its sandbox and exits.
    fn disconnect(&self) {
        if let Err(error) = self.socket.shutdown(Shutdown::Both) {
            tracing::debug!(%error, "could not close the socket to the shim");
        }
    }
}

impl Drop for Shim {
    fn drop(&mut self) {
        let _phase = tracing::debug_span!("wait for the shim to exit", pid = self.id()).entered();
        self.control.disarm_kill_watches();
        self.disconnect();
        if let Err(error) = self.process.wait() {
            tracing::debug!(%error, "could not wait for the shim");
        }
    }
}

/// A sandbox that a shim is building.
#[derive(Debug)]
pub struct PendingSandbox {
    changes: Channel,
    shim: Shim,
}

impl PendingSandbox {
    /// Waits until it is built.
    pub fn wait(self) -> Result<Sandbox, Refusal> {
        let terminal = self.shim.control.wait_until_built()?;
        let command = CommandHandle::new(self.shim.control.clone(), self.changes, terminal);
        Ok(Sandbox { command, shim: self.shim })
    }
}

/// A sandbox that a shim has built. Dropping it kills every process inside, and waits for that.
#[derive(Debug)]
pub struct Sandbox {
    pub(crate) command: CommandHandle,
    shim: Shim,
}

impl Sandbox {
    /// A handle that other threads can share.
    pub fn control(&self) -> &SandboxControl {
        &self.shim.control
    }

    /// Waits for the command's exit status. Returns `None` once nothing has happened to the command
    /// for `timeout`.
    pub fn wait(&self, timeout: Option<Duration>) -> Option<u8> {
        loop {
            match poll([self.command.change_entry()], timeout) {
                Ok([change]) if change.is_empty() => return None,
                Ok(_) => {}
                Err(error) => {
                    tracing::debug!(%error, "could not wait for the command");
                    return None;
                }
            }
            if let StateChange::Exited(status) = self.command.next_change() {
                return Some(shell_status(ExitStatus::from_raw(status)));
            }
        }
    }

    /// The program of each background job that the command's exit has ended, as the process gave it.
    /// That may be a path, or a title with arguments and secrets in it. It is not escaped.
    pub fn ended_jobs(&self) -> &[String] {
        self.command.ended_jobs()
    }

    /// Has the shim clear the sandbox away, and does not wait for that.
    pub fn start_teardown(&self) {
        self.shim.disconnect();
    }
}
