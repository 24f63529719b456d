//! `airlock daemon`: a project's daemon, from the user's side.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use host_context::HostContext;
use platform::ProcessExit;
use project::{Project, Selection};
use records::{Code, DAEMON_NAME, Refusal, shell_quote};
use rustix::event::{PollFd, PollFlags, Timespec};

use crate::control::{
    AGENT_SOCKET, CONTROL_SOCKET, ControlClient, ControlRequest, KEY_FILE, REQUEST_TIMEOUT,
    find_session_dir, live_session_dirs,
};
use crate::policy::refuse_unsupported_settings;
use crate::session::daemon::{BIN_DIRECTORY, READY_MESSAGE, daemon_id};

/// How long a daemon has to exit before it is killed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long to wait for init to reap it. In a container, there may be no init that does.
const REAP_TIMEOUT: Duration = Duration::from_millis(200);

/// The daemon of one project, running or not.
#[derive(Debug)]
pub struct RemoteDaemon {
    host: HostContext,
    selection: Selection,
    id: String,
}

/// What an agent under another harness needs, and what that harness must keep from it.
#[derive(Debug)]
#[non_exhaustive]
pub struct DaemonEnv {
    /// Lines for a POSIX shell to `eval`. They hold the session's token.
    pub exports: Vec<u8>,
    /// The paths that the harness must deny.
    pub deny: Vec<PathBuf>,
}

impl RemoteDaemon {
    /// It reads no config, so a daemon can be stopped whatever has become of that.
    pub fn of(host: HostContext, selection: Selection) -> Result<Self, Refusal> {
        let id = daemon_id(&Project::root(&host, &selection)?);
        Ok(Self { host, selection, id })
    }

    /// Becomes the daemon, in the foreground. It returns only if that fails.
    pub fn run(&self) -> Refusal {
        match self.host.check_version(DAEMON_NAME) {
            Ok(()) => cannot_start(self.command().exec()),
            Err(refusal) => refusal,
        }
    }

    /// Starts the daemon, and waits until it serves or has said why not. Returns an exit status.
    pub fn start(&self) -> Result<u8, Refusal> {
        self.host.check_version(DAEMON_NAME)?;
        let mut command = self.command();
        command.arg("--detach").stdout(Stdio::piped());
        let mut daemon = command.spawn().map_err(cannot_start)?;

        let mut output = Vec::new();
        if let Some(mut stdout) = daemon.stdout.take() {
            stdout.read_to_end(&mut output).map_err(cannot_start)?;
        }
        if output == READY_MESSAGE {
            return Ok(0);
        }

        // It has written its refusal to our standard error.
        let status = daemon.wait().map_err(cannot_start)?;
        match status.code().map(u8::try_from) {
            Some(Ok(code)) => Ok(code),
            _ => Err(cannot_start(io::Error::other(status.to_string()))),
        }
    }

    /// Stops the daemon and starts it again, unless its config would not let it start.
    pub fn restart(&self) -> Result<u8, Refusal> {
        let project = Project::read(self.host.clone(), &self.selection)?.approved()?;
        refuse_unsupported_settings(project.config())?;
        self.stop()?;
        self.start()
    }

    /// Stops the daemon, and waits until its process has exited. Returns whether there was one.
    pub fn stop(&self) -> Result<bool, Refusal> {
        let app_dirs = &self.host.app_dirs;
        let Some(directory) = find_session_dir(app_dirs, &self.id)? else { return Ok(false) };
        let Ok(client) = ControlClient::connect(&directory) else {
            // It is stopping already. It holds this lock until it has gone.
            let _lock = directory.lock()?;
            return Ok(true);
        };

        // The kernel says which process listens. The PID file is never believed.
        let process = platform::peer_of(&client.socket).and_then(ProcessExit::of);
        // If it still holds its lock, it was alive just now, and so that process is the right one.
        if directory.try_lock()?.is_some() {
            return Ok(true);
        }
        let process = process.map_err(Refusal::io("find the daemon's process"))?;

        if let Err(error) = client.request::<bool>(ControlRequest::Stop, Some(REQUEST_TIMEOUT)) {
            tracing::debug!(%error, "the daemon did not answer the request to stop");
        }
        if !wait_for(&process, PollFlags::IN, Some(EXIT_TIMEOUT)) {
            process.kill().map_err(Refusal::io("kill the daemon"))?;
            wait_for(&process, PollFlags::IN, None);
        }
        // With no flags, this waits for the hang-up that comes when the process has been reaped.
        wait_for(&process, PollFlags::empty(), Some(REAP_TIMEOUT));
        // This removes the directory, if the daemon was killed before it could.
        live_session_dirs(app_dirs)?;
        Ok(true)
    }

    /// How to reach the running daemon.
    pub fn env(&self) -> Result<DaemonEnv, Refusal> {
        let app_dirs = &self.host.app_dirs;
        let directory = find_session_dir(app_dirs, &self.id)?.ok_or_else(not_running)?;
        let token: String = ControlClient::connect(&directory)
            .and_then(|client| client.request(ControlRequest::Token, None))
            .map_err(|_| not_running())?;

        let path_of = |name| directory.path().join(name);
        let quoted = |name| shell_quote(path_of(name).as_os_str().as_encoded_bytes());
        let mut exports = Vec::new();
        exports.extend(b"export AIRLOCK_ADDR=");
        exports.extend(quoted(AGENT_SOCKET));
        exports.extend(b"\nexport AIRLOCK_SESSION=");
        exports.extend(shell_quote(token.as_bytes()));
        exports.extend(b"\nexport PATH=");
        exports.extend(quoted(BIN_DIRECTORY));
        exports.extend(b":\"$PATH\"\n");

        let deny = vec![
            app_dirs.global_config.clone(),
            app_dirs.state.clone(),
            app_dirs.data.clone(),
            path_of(KEY_FILE),
            path_of(CONTROL_SOCKET),
        ];
        Ok(DaemonEnv { exports, deny })
    }

    fn command(&self) -> Command {
        let mut command = Command::new(self.host.binary(DAEMON_NAME));
        match &self.selection {
            Selection::Discover => {}
            Selection::GlobalOnly => {
                command.arg("--no-project-config");
            }
            Selection::File(file) => {
                command.arg("--config").arg(self.host.directory.join(file));
            }
        }
        diagnostics::pass_to(&mut command);
        command
    }
}

/// Whether `event` happened to the process within `timeout`.
fn wait_for(process: &ProcessExit, event: PollFlags, timeout: Option<Duration>) -> bool {
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    let poll = || rustix::event::poll(&mut [PollFd::new(process, event)], timeout.as_ref());
    rustix::io::retry_on_intr(poll) == Ok(1)
}

fn not_running() -> Refusal {
    let cause = "this project has no daemon running";
    Refusal::new(Code::SessionInvalid, cause, "Start one with `airlock daemon start`.")
}

fn cannot_start(error: io::Error) -> Refusal {
    let cause = format!("could not start airlockd: {error}");
    Refusal::new(Code::IoFailed, cause, "Install it beside airlock.")
}
