//! Runs one more command in a sandbox that is running.
//!
//! Three processes take part. The user's own stands in for the command, as a session does for its
//! agent ([`join`]). The session passes its requests on to the shim
//! ([`serve_joiner`](SandboxControl::serve_joiner)). Init starts `airlock-shim` inside, already
//! confined, which is sent the command and becomes it ([`become_joined_command`]).
//!
//! Nothing is ever read from that last process, since the sandbox can take it over.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use confine::{JoinId, Recipient};
use nix::sys::signal::Signal;
use records::{Code, Environment, Refusal};
use serde::{Deserialize, Serialize};

use crate::channel::Channel;
use crate::clipboard::TerminalFilter;
use crate::command_handle::CommandHandle;
use crate::console::Console;
use crate::control::SandboxControl;
use crate::outcome::CommandOutcome;
use crate::protocol::{Request, StreamKind};
use crate::requests::reply;
use crate::sandbox::Stream;
use crate::terminal_guard::TerminalGuard;
use crate::unconfined::refusal_for_exec;

/// The argument that has the shim call [`become_joined_command`].
pub const JOIN_FLAG: &str = "--join";
/// How long one of the three waits for another, which may be stopped.
const TIMEOUT: Duration = Duration::from_secs(5);
const FALLBACK_SHELL: &str = "/bin/sh";

/// A command that is to join a sandbox. It gets the environment of the sandbox's own command.
#[derive(Debug, Serialize, Deserialize)]
pub struct JoiningCommand {
    /// The program and its arguments. With none, it is the sandbox's `$SHELL`.
    pub words: Vec<OsString>,
    /// Variables to set besides.
    pub env: Vec<(OsString, OsString)>,
    /// Where it starts, if not where the sandbox's own command did.
    pub directory: Option<OsString>,
}

/// It comes with one descriptor for each piped stream, and then with one more. To the session, that
/// is the channel for the exit. From the session, it is the terminal, if a stream asks for one.
#[derive(Serialize, Deserialize)]
struct JoinSpec {
    command: JoiningCommand,
    streams: [StreamKind; 3],
}

impl JoinSpec {
    fn needs_terminal(&self) -> bool {
        self.streams.iter().any(|kind| matches!(kind, StreamKind::Terminal))
    }
}

/// Runs `command` with this process's streams and signals. `session` leads to
/// [`SandboxControl::serve_joiner`].
pub fn join(
    session: UnixStream,
    command: JoiningCommand,
    filter: TerminalFilter,
) -> Result<CommandOutcome, Refusal> {
    session.set_read_timeout(Some(TIMEOUT)).map_err(Refusal::io("reach the session"))?;
    let (mut console, streams) = Console::open(filter)?;
    console.insist_on_keyboard();
    let (changes, shim_end) = UnixStream::pair().map_err(Refusal::io("open a socket"))?;

    let channel = Channel::new(session);
    let spec = JoinSpec { command, streams: streams.each_ref().map(Stream::kind) };
    let mut fds: Vec<_> = streams.iter().filter_map(Stream::pipe).collect();
    fds.push(shim_end.as_fd());
    channel.send(&spec, &fds).map_err(Refusal::io("reach the session"))?;
    // While we hold these ends, we would not see the command close them.
    drop(streams);
    drop(shim_end);

    let control = SandboxControl::new(channel);
    let terminal = control.wait_until_built()?;
    console.follow(&mut CommandHandle::new(control, Channel::new(changes), terminal), None)
}

impl SandboxControl {
    /// Serves one [`join`] until that hangs up, and then hangs up on its command. `adjust` may change
    /// the command first.
    pub fn serve_joiner(
        &self,
        client: UnixStream,
        adjust: impl FnOnce(&mut JoiningCommand),
    ) -> io::Result<()> {
        let client = Channel::new(client);
        let (mut spec, mut fds) = client.receive::<JoinSpec>()?;
        adjust(&mut spec.command);
        let changes = fds.pop().ok_or(io::ErrorKind::InvalidData)?;
        let mut controller = Vec::new();
        if spec.needs_terminal() {
            match self.open_terminal() {
                Ok(terminal) => {
                    controller.push(terminal.controller);
                    fds.push(terminal.device);
                }
                Err(refusal) => return reply(&client, Err(refusal)),
            }
        }
        reply(&client, Ok(controller))?;

        let mut waiting = Some(WaitingCommand { spec, fds, changes });
        let mut joined = None;
        let mut terminal_guard = None;
        while let Ok((request, mut fds)) = client.receive() {
            let mut answer = Ok(Vec::new());
            match request {
                Request::Start => match waiting.take().map(|it| it.start(self)).transpose() {
                    Ok(id) => joined = joined.or(id),
                    Err(refusal) => answer = Err(refusal),
                },
                Request::Signal(signal, recipient) => self.signal_joined(joined, signal, recipient),
                Request::GuardTerminal | Request::ReleaseTerminal => {
                    TerminalGuard::replace(&mut terminal_guard, fds.pop());
                }
                _ => answer = Err(Refusal::new(Code::Usage, "a joiner cannot ask for that", "")),
            }
            if reply(&client, answer).is_err() {
                break;
            }
        }
        self.signal_joined(joined, Signal::SIGHUP as i32, Recipient::Group);
        Ok(())
    }

    fn signal_joined(&self, id: Option<JoinId>, signal: i32, recipient: Recipient) {
        if let Some(id) = id {
            self.notify(&Request::SignalJoined(id, signal, recipient), &[]);
        }
    }
}

/// A command whose terminal the user's process is still setting up.
struct WaitingCommand {
    spec: JoinSpec,
    fds: Vec<OwnedFd>,
    changes: OwnedFd,
}

impl WaitingCommand {
    fn start(self, control: &SandboxControl) -> Result<JoinId, Refusal> {
        let (socket, its_end) = UnixStream::pair().map_err(Refusal::io("open a socket"))?;
        socket.set_write_timeout(Some(TIMEOUT)).map_err(Refusal::io("open a socket"))?;
        let id = control.join(its_end.into(), self.changes)?;
        let fds: Vec<_> = self.fds.iter().map(AsFd::as_fd).collect();
        Channel::new(socket).send(&self.spec, &fds).map_err(Refusal::io("start the command"))?;
        Ok(id)
    }
}

/// Receives a command on standard input, and replaces this process with it. It returns only if that
/// fails.
pub fn become_joined_command(env: &Environment) -> Refusal {
    let command = match take_over_streams() {
        Ok(command) => command,
        Err(error) => return Refusal::io("join the session")(error),
    };
    let shell = env.non_empty("SHELL").filter(|shell| Path::new(shell).exists());
    let mut words = command.words.into_iter();
    let program = words.next().unwrap_or(shell.unwrap_or(FALLBACK_SHELL.as_ref()).to_owned());

    let mut process = Command::new(&program);
    process.args(words).envs(command.env);
    if let Some(directory) = command.directory
        && std::env::set_current_dir(&directory).is_ok()
    {
        process.env("PWD", directory);
    }
    refusal_for_exec(&program, &process.exec())
}

fn take_over_streams() -> io::Result<JoiningCommand> {
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    let (spec, mut fds) = Channel::new(socket.into()).receive::<JoinSpec>()?;
    let terminal = if spec.needs_terminal() { fds.pop() } else { None };
    if let Some(terminal) = &terminal {
        rustix::process::ioctl_tiocsctty(terminal)?;
    }

    let mut pipes = fds.into_iter();
    let mut open = |kind: StreamKind| -> io::Result<OwnedFd> {
        match kind {
            StreamKind::Null => {
                Ok(File::options().read(true).write(true).open("/dev/null")?.into())
            }
            StreamKind::Terminal => terminal.as_ref().ok_or(io::ErrorKind::NotFound)?.try_clone(),
            StreamKind::Pipe => Ok(pipes.next().ok_or(io::ErrorKind::NotFound)?),
        }
    };
    let [stdin, stdout, stderr] = spec.streams;
    rustix::stdio::dup2_stdin(open(stdin)?)?;
    rustix::stdio::dup2_stdout(open(stdout)?)?;
    rustix::stdio::dup2_stderr(open(stderr)?)?;
    Ok(spec.command)
}
