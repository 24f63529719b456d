//! Runs git for Airlock's own queries. A repository can make git run anything, so git is confined.
//!
//! It runs on exactly the backend that the caller names. If that backend cannot start, the caller
//! gets the refusal: no weaker one is tried.

use std::any::Any;
use std::ffi::OsString;
use std::io::{PipeReader, PipeWriter, Read, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use confine::{Backend, Policy};
use records::{Code, Environment, Refusal};
use rustix::event::{PollFd, PollFlags, Timespec};
use session_shim::{Launch, Sandbox, Shim, Stream};
use tracing::debug;

use crate::Network;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_OUTPUT: usize = 64 << 20;
const READ_SIZE: usize = 64 << 10;
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/run/current-system/sw/bin";

/// Serves git's network until it is dropped.
type Proxy = Box<dyn Any>;

/// One call of git. It sees the system, and what `policy` shows.
#[derive(Debug)]
pub struct GitCommand<'a> {
    /// What it may touch.
    pub policy: Policy,
    /// Its environment, less `PATH`.
    pub env: Environment,
    /// Its working directory.
    pub directory: &'a Path,
    /// Its arguments.
    pub args: &'a [&'a str],
}

/// A git that is running. Dropping it kills git.
pub struct ConfinedGit {
    pub(crate) input: Option<PipeWriter>,
    pub(crate) output: PipeReader,
    sandbox: Sandbox,
    _proxy: Option<Proxy>,
}

impl GitCommand<'_> {
    /// Starts git with no network, in a sandbox that the program `shim` builds on `backend`.
    pub fn spawn(&self, shim: &Path, backend: Backend) -> Result<ConfinedGit, Refusal> {
        let mut launch = self.launch();
        launch.policy.backend(backend);
        self.spawn_with(launch, |launch, streams| {
            let sandbox = Shim::spawn(shim)?.build(launch, streams)?;
            Ok((sandbox, None))
        })
    }

    /// Starts git with a session's network. Its policy must come from [`Network::requirements`].
    pub(crate) fn spawn_online(&self, network: &dyn Network) -> Result<ConfinedGit, Refusal> {
        self.spawn_with(self.launch(), |launch, streams| {
            let (sandbox, proxy) = network.prepare(launch, streams)?;
            Ok((sandbox, Some(proxy)))
        })
    }

    fn launch(&self) -> Launch {
        let mut launch = Launch {
            policy: self.policy.clone(),
            program: "git".into(),
            args: self.args.iter().map(OsString::from).collect(),
            env: self.env.clone(),
            directory: self.directory.to_owned(),
            holds_secrets: false,
        };
        launch.policy.read_system();
        launch.env.set("PATH", SYSTEM_PATH);
        launch.env.set("GIT_CONFIG_NOSYSTEM", "1");
        launch
    }

    /// `prepare` builds the sandbox, and its proxy if it has one.
    fn spawn_with(
        &self,
        launch: Launch,
        prepare: impl FnOnce(Launch, [Stream; 3]) -> Result<(Sandbox, Option<Proxy>), Refusal>,
    ) -> Result<ConfinedGit, Refusal> {
        debug!(
            subcommand = self.subcommand(),
            backend = %launch.policy.chosen_backend(),
            "starting a confined git"
        );

        let pipe = || std::io::pipe().map_err(Refusal::io("open a pipe"));
        let (their_input, input) = pipe()?;
        let (output, their_output) = pipe()?;
        let streams =
            [Stream::Pipe(their_input.into()), Stream::Pipe(their_output.into()), Stream::Null];
        let (sandbox, proxy) = prepare(launch, streams).inspect_err(|refusal| {
            debug!(code = %refusal.code(), "the confined git could not start");
        })?;
        sandbox.control().start()?;
        Ok(ConfinedGit { input: Some(input), output, sandbox, _proxy: proxy })
    }

    /// The one argument that may be logged. The others may hold a URL or a setting's value.
    fn subcommand(&self) -> Option<&str> {
        self.args.iter().copied().find(|arg| !arg.starts_with('-') && !arg.contains('='))
    }
}

/// How git ended, and all that it wrote.
#[derive(Debug)]
pub struct GitOutput {
    /// Its exit status.
    pub status: u8,
    /// Its standard output.
    pub output: Vec<u8>,
}

impl ConfinedGit {
    /// Closes git's input, and returns all that it writes, if it then succeeds.
    pub fn finish(self) -> Result<Vec<u8>, Refusal> {
        match self.exchange(&[], TIMEOUT)? {
            GitOutput { status: 0, output } => Ok(output),
            GitOutput { .. } => Err(git_failed("git failed")),
        }
    }

    /// Gives git `input`, and waits for it to end, for at most `timeout`.
    pub fn exchange(mut self, input: &[u8], timeout: Duration) -> Result<GitOutput, Refusal> {
        if let Some(mut pipe) = self.input.take()
            && !input.is_empty()
        {
            // Git may answer before it has read it all. The thread ends when git does.
            let input = input.to_vec();
            let writer = std::thread::Builder::new().spawn(move || pipe.write_all(&input));
            writer.map_err(Refusal::io("start a thread"))?;
        }

        let deadline = Instant::now() + timeout;
        let mut output = Vec::new();
        let mut piece = vec![0; READ_SIZE];
        loop {
            if output.len() > MAX_OUTPUT {
                return Err(git_failed("git wrote too much"));
            }
            wait_for_output(&self.output, deadline.saturating_duration_since(Instant::now()))?;
            let length = self.output.read(&mut piece).map_err(Refusal::io("read from git"))?;
            if length == 0 {
                let status =
                    self.sandbox.wait(Some(TIMEOUT)).ok_or_else(|| git_failed("git failed"))?;
                return Ok(GitOutput { status, output });
            }
            output.extend(piece.iter().take(length));
        }
    }
}

impl std::fmt::Debug for ConfinedGit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.sandbox.fmt(f)
    }
}

/// Waits until git has written something or has exited, for at most `timeout`.
pub(crate) fn wait_for_output(output: &PipeReader, timeout: Duration) -> Result<(), Refusal> {
    let timeout = Timespec::try_from(timeout).ok();
    let wait = || rustix::event::poll(&mut [PollFd::new(output, PollFlags::IN)], timeout.as_ref());
    match rustix::io::retry_on_intr(wait).map_err(Refusal::io("wait for git"))? {
        0 => Err(git_failed("git took too long")),
        _ => Ok(()),
    }
}

pub(crate) fn git_failed(cause: &str) -> Refusal {
    Refusal::new(Code::IoFailed, cause, "Check the repository.")
}
