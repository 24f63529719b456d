//! Stands in for a sandboxed command on the user's side: its streams, its signals and its job.

mod job;
mod modes;
mod notices;
mod terminal;

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use platform::Signals;
use records::Refusal;
use rustix::fs::FileType;
use rustix::stdio::{stderr, stdin, stdout};

use self::job::Job;
pub use self::modes::ScreenModes;
use self::notices::Notices;
pub use self::notices::{Notice, TerminalNotifier};
use self::terminal::{TerminalBridge, UserTerminal};
use crate::clipboard::TerminalFilter;
use crate::command_handle::CommandHandle;
use crate::fd::is_same_file;
use crate::outcome::CommandOutcome;
use crate::protocol::JobPosition;
use crate::relay::Relay;
use crate::sandbox::{Sandbox, Stream};
use crate::signals::{FORWARDED, discard_pending};

/// The signals of the terminal and of job control, which the command gets besides [`FORWARDED`].
const JOB_CONTROL: [Signal; 3] = [Signal::SIGWINCH, Signal::SIGTSTP, Signal::SIGCONT];

/// This process's standard streams and signals, held on a command's behalf.
#[derive(Debug)]
pub struct Console {
    signals: Signals,
    terminal: Option<UserTerminal>,
    relays: Vec<Relay>,
    filter: TerminalFilter,
    notices: Option<Notices>,
}

impl Console {
    /// Takes over the signals, and makes the command's standard input, output and error. `filter`
    /// says whether the command can reach the clipboard.
    ///
    /// Call it before starting any thread that lasts, because each thread inherits the signal mask.
    pub fn open(filter: TerminalFilter) -> Result<(Self, [Stream; 3]), Refusal> {
        Self::try_open(filter).map_err(Refusal::io("set up the command's streams"))
    }

    /// Whether the command should start in the foreground of its terminal.
    pub fn job_position(&self) -> JobPosition {
        match &self.terminal {
            Some(terminal) if !terminal.is_interactive => JobPosition::Background,
            _ => JobPosition::Foreground,
        }
    }

    /// A way to notify the user through the command's terminal, if it has one.
    pub fn notifier(&mut self) -> Result<Option<TerminalNotifier>, Refusal> {
        if self.terminal.is_none() {
            return Ok(None);
        }
        let (notices, notifier) = Notices::new().map_err(Refusal::io("open a pipe"))?;
        self.notices = Some(notices);
        Ok(Some(notifier))
    }

    /// Gives the keyboard to a command that cannot ask for it later, if that is its input.
    pub(crate) fn insist_on_keyboard(&mut self) {
        if let Some(terminal) = &mut self.terminal {
            terminal.is_interactive = terminal.is_behind(stdin());
        }
    }

    /// Starts the command and follows it to its end. By then every process inside is dead, the
    /// output has been delivered, and the terminal is as it was.
    pub fn run(
        self,
        sandbox: &mut Sandbox,
        timeout: Option<Duration>,
    ) -> Result<CommandOutcome, Refusal> {
        self.follow(&mut sandbox.command, timeout)
    }

    pub(crate) fn follow(
        self,
        command: &mut CommandHandle,
        timeout: Option<Duration>,
    ) -> Result<CommandOutcome, Refusal> {
        let mut bridge = None;
        if let Some(inner) = command.take_terminal()
            && let Some(user) = self.terminal
        {
            let mut opened = TerminalBridge::new(user, inner, command.control.clone(), self.filter)
                .map_err(Refusal::io("set up the terminal"))?;
            opened.notices = self.notices;
            bridge = Some(opened);
        }
        let outcome = Job::new(command, bridge, timeout).run(&self.signals)?;

        // Signals that were meant for the command must not kill us now. Later ones may, because a
        // reader that has stalled could otherwise keep us here.
        discard_pending(&self.signals);
        held_signals().thread_unblock().map_err(Refusal::io("unblock signals"))?;
        for relay in self.relays {
            relay.finish().map_err(Refusal::io("write the command's output"))?;
        }
        Ok(outcome)
    }

    fn try_open(filter: TerminalFilter) -> io::Result<(Self, [Stream; 3])> {
        let held = held_signals();
        held.thread_block()?;
        let signals = Signals::new(&held)?;
        let terminal = UserTerminal::find();
        let mut console = Self { signals, terminal, relays: Vec::new(), filter, notices: None };

        let relay_output = |sink| Relay::output(sink, filter);
        let input = console.stream_for(stdin(), Relay::input)?;
        let output = console.stream_for(stdout(), relay_output)?;
        let errors = match &output {
            // After `2>&1`, one pipe keeps the two in order.
            Stream::Pipe(pipe) if is_same_file(stdout(), stderr())? => {
                Stream::Pipe(pipe.try_clone()?)
            }
            _ => console.stream_for(stderr(), relay_output)?,
        };
        tracing::debug!(?input, ?output, ?errors, "chose the command's streams");
        Ok((console, [input, output, errors]))
    }

    /// What the command gets in place of one of our own standard streams.
    fn stream_for(
        &mut self,
        own: BorrowedFd<'static>,
        start_relay: impl FnOnce(BorrowedFd<'static>) -> io::Result<(Relay, OwnedFd)>,
    ) -> io::Result<Stream> {
        if self.terminal.as_ref().is_some_and(|terminal| terminal.is_behind(own)) {
            return Ok(Stream::Terminal);
        }
        if is_null_device(own)? {
            return Ok(Stream::Null);
        }
        let (relay, pipe) = start_relay(own)?;
        self.relays.push(relay);
        Ok(Stream::Pipe(pipe))
    }
}

/// The signals that this process takes on the command's behalf.
fn held_signals() -> SigSet {
    FORWARDED.into_iter().chain(JOB_CONTROL).collect()
}

fn is_null_device(fd: BorrowedFd<'_>) -> io::Result<bool> {
    let stat = rustix::fs::fstat(fd)?;
    let is_device = FileType::from_raw_mode(stat.st_mode) == FileType::CharacterDevice;
    Ok(is_device && rustix::fs::stat("/dev/null").is_ok_and(|null| null.st_rdev == stat.st_rdev))
}
