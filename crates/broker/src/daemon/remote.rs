//! A project's daemon, from the user's side.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use host_context::HostContext;
use platform::Exit;
use records::{Code, DAEMON_NAME, Refusal};
use rustix::event::{PollFd, PollFlags, Timespec};
use store::{AppDirs, PrivateDir};

use super::{BIN, id};
use crate::service::control::{Line, Order, PATIENCE};
use crate::service::{AGENT_SOCKET, CONTROL_SOCKET, KEY_FILE, seats};
use project::{Project, Selection};

/// What a daemon writes to its starter once it serves.
pub(super) const SERVING: &[u8] = b"serving\n";

/// The daemon of one project, running or not.
#[derive(Debug)]
pub struct RemoteDaemon {
    caller: HostContext,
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
    pub fn of(caller: HostContext, selection: Selection) -> Result<Self, Refusal> {
        Ok(Self { id: id(&Project::root(&caller, &selection)?), caller, selection })
    }

    /// Becomes the daemon, in the foreground. It returns only if that fails.
    pub fn run(&self) -> Refusal {
        let checked = self.caller.check_version(DAEMON_NAME);
        checked.err().unwrap_or_else(|| cannot_start(self.command().exec()))
    }

    /// Starts the daemon, and waits until it serves or has said why not. Returns an exit status.
    pub fn start(&self) -> Result<u8, Refusal> {
        self.caller.check_version(DAEMON_NAME)?;
        let mut daemon =
            self.command().arg("--detach").stdout(Stdio::piped()).spawn().map_err(cannot_start)?;
        let mut said = Vec::new();
        daemon.stdout.take().map(|mut pipe| pipe.read_to_end(&mut said));
        if said == SERVING {
            return Ok(0);
        }
        let status = daemon.wait().map_err(cannot_start)?;
        let code = status.code().and_then(|code| code.try_into().ok());
        code.ok_or_else(|| cannot_start(io::Error::other(status.to_string())))
    }

    /// Stops the daemon and starts it again, unless its config would not let it start.
    pub fn restart(&self) -> Result<u8, Refusal> {
        crate::unsupported::refuse(
            Project::read(self.caller.clone(), &self.selection)?.approved()?.config(),
        )?;
        self.stop().and_then(|_| self.start())
    }

    /// Returns once the daemon's process has exited, and whether there was one.
    pub fn stop(&self) -> Result<bool, Refusal> {
        let Some(seat) = seat(&self.caller.app_dirs, &self.id)? else { return Ok(false) };
        let Ok(line) = Line::open(&seat) else { return seat.lock().map(|_| true) };
        // The kernel says who listens. The PID file is never believed.
        let process = platform::peer_of(&line.socket).and_then(Exit::of);
        // If it still holds its lock, it was alive just now, and so the process is the right one.
        if seat.try_lock()?.is_some() {
            return Ok(true);
        }
        let process = process.map_err(Refusal::io("find the daemon's process"))?;
        let _ = line.order::<bool>(Order::Stop, Some(PATIENCE));
        if !awaits(&process, PollFlags::IN, Some(PATIENCE)) {
            process.kill().map_err(Refusal::io("kill the daemon"))?;
            awaits(&process, PollFlags::IN, None);
        }
        // Until init has reaped it too, where there is an init that does.
        awaits(&process, PollFlags::empty(), Some(Duration::from_millis(200)));
        seats(&self.caller.app_dirs.runtime).map(|_| true)
    }

    /// How to reach the running daemon.
    pub fn env(&self) -> Result<DaemonEnv, Refusal> {
        let places = &self.caller.app_dirs;
        let not_running = || {
            let cause = "this project has no daemon running";
            Refusal::new(Code::SessionInvalid, cause, "Start one with `airlock daemon start`.")
        };
        let seat = seat(places, &self.id)?.ok_or_else(not_running)?;
        let token = Line::open(&seat).and_then(|line| line.order::<String>(Order::Token, None));
        let quoted =
            |name| records::shell_quote(seat.path().join(name).as_os_str().as_encoded_bytes());
        let exports = [
            &b"export AIRLOCK_ADDR="[..],
            &quoted(AGENT_SOCKET),
            b"\nexport AIRLOCK_SESSION=",
            &records::shell_quote(token.map_err(|_| not_running())?.as_bytes()),
            b"\nexport PATH=",
            &quoted(BIN),
            b":\"$PATH\"\n",
        ];
        let own = [&places.global_config, &places.state, &places.data].map(PathBuf::clone);
        let deny =
            own.into_iter().chain([KEY_FILE, CONTROL_SOCKET].map(|name| seat.path().join(name)));
        Ok(DaemonEnv { exports: exports.concat(), deny: deny.collect() })
    }

    fn command(&self) -> Command {
        let mut command = Command::new(self.caller.binary(DAEMON_NAME));
        match &self.selection {
            Selection::Discover => &mut command,
            Selection::GlobalOnly => command.arg("--no-project-config"),
            Selection::File(file) => command.arg("--config").arg(self.caller.directory.join(file)),
        };
        command
    }
}

/// The directory called `id`, if a living session has it.
pub(super) fn seat(places: &AppDirs, id: &str) -> Result<Option<PrivateDir>, Refusal> {
    Ok(seats(&places.runtime)?.into_iter().find(|seat| seat.path().ends_with(id)))
}

fn awaits(process: &Exit, event: PollFlags, patience: Option<Duration>) -> bool {
    let patience = patience.and_then(|patience| Timespec::try_from(patience).ok());
    let wait = || rustix::event::poll(&mut [PollFd::new(process, event)], patience.as_ref());
    rustix::io::retry_on_intr(wait) == Ok(1)
}

fn cannot_start(error: io::Error) -> Refusal {
    Refusal::new(
        Code::IoFailed,
        format!("could not start airlockd: {error}"),
        "Install it beside airlock.",
    )
}
