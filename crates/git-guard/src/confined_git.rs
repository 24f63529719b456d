//! Runs git for Airlock's own questions. A repository can make git run anything, so it is confined.

use std::any::Any;
use std::ffi::OsString;
use std::io::{PipeReader, PipeWriter, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use confine::{Backend, Policy};
use records::{Code, Environment, Refusal};
use rustix::event::{PollFd, PollFlags, Timespec};
use session_shim::{Launch, Sandbox, Shim, Stream};

use crate::Network;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_OUTPUT: usize = 64 << 20;
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/run/current-system/sw/bin";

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
    _proxy: Option<Box<dyn Any>>,
}

impl GitCommand<'_> {
    /// Starts git with no network.
    pub fn start(&self, shim: &Path) -> Result<ConfinedGit, Refusal> {
        let start_with = |backend| {
            self.start_by(|mut launch, streams| {
                launch.policy.backend(backend);
                Ok((Shim::spawn(shim)?.prepare(launch, streams, false)?, None))
            })
        };
        // It only reads, so whatever a backend falls short in does not bear on it.
        start_with(Backend::Auto.on_this_host())
            .or_else(|first| start_with(Backend::Landlock).or(Err(first)))
    }

    /// Starts git with a session's network.
    pub(crate) fn start_online(&self, network: &dyn Network) -> Result<ConfinedGit, Refusal> {
        self.start_by(|launch, streams| {
            let (sandbox, proxy) = network.prepare(launch, streams)?;
            Ok((sandbox, Some(proxy)))
        })
    }

    fn start_by(
        &self,
        prepare: impl FnOnce(Launch, [Stream; 3]) -> Result<(Sandbox, Option<Box<dyn Any>>), Refusal>,
    ) -> Result<ConfinedGit, Refusal> {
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
        let pipe = || std::io::pipe().map_err(Refusal::io("open a pipe"));
        let (their_input, input) = pipe()?;
        let (output, their_output) = pipe()?;
        let streams =
            [Stream::Pipe(their_input.into()), Stream::Pipe(their_output.into()), Stream::Null];
        let (sandbox, proxy) = prepare(launch, streams)?;
        sandbox.control().start()?;
        Ok(ConfinedGit { input: Some(input), output, sandbox, _proxy: proxy })
    }
}

impl ConfinedGit {
    /// Closes git's input, and returns all that it writes, if it then succeeds.
    pub fn finish(mut self) -> Result<Vec<u8>, Refusal> {
        drop(self.input.take());
        let deadline = Instant::now() + TIMEOUT;
        let mut text = Vec::new();
        let mut piece = vec![0; 64 << 10];
        loop {
            if text.len() > MAX_OUTPUT {
                return Err(git_failed("git wrote too much"));
            }
            wait_for_output(&self.output, deadline.saturating_duration_since(Instant::now()))?;
            match self.output.read(&mut piece).map_err(Refusal::io("read from git"))? {
                0 if self.sandbox.wait(Some(TIMEOUT)) == Some(0) => return Ok(text),
                0 => return Err(git_failed("git failed")),
                length => text.extend(piece.iter().take(length)),
            }
        }
    }
}

impl std::fmt::Debug for ConfinedGit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.sandbox.fmt(f)
    }
}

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
