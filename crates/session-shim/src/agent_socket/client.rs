//! The agent's side of the socket.

use std::ffi::OsString;
use std::fmt::Display;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use nix::sys::signal::Signal;
use platform::Signals;
use records::{Code, Environment, Refusal, VERSION};
use rustix::io::Errno;
use rustix::stdio::{stderr, stdin, stdout};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::messages::{
    AgentRequest, Answer, Ask, DesktopRequest, Hello, Probes, ToolCall, ToolListing, WhyQuery,
};
use crate::channel::Channel;
use crate::clipboard::TerminalFilter;
use crate::fd::{is_same_file, poll, readable};
use crate::outcome::KILLED_BY_SIGINT;
use crate::relay::Relay;
use crate::signals::{FORWARDED, not_ignored};

/// A connection to the session that the environment names.
#[derive(Debug)]
pub struct Client {
    channel: Channel,
    filter: TerminalFilter,
}

/// How a tool's call ended.
struct CallEnd {
    status: Result<u8, Refusal>,
    /// Whether this process was sent SIGINT meanwhile, and passed it on.
    was_interrupted: bool,
}

impl Client {
    /// Connects to `AIRLOCK_ADDR` with the token in `AIRLOCK_SESSION`.
    pub fn connect(env: &Environment) -> Result<Self, Refusal> {
        let unnamed = || no_session("AIRLOCK_ADDR and AIRLOCK_SESSION do not name a session");
        let address = env.non_empty("AIRLOCK_ADDR").ok_or_else(unnamed)?;
        let token = env.non_empty("AIRLOCK_SESSION").ok_or_else(unnamed)?;
        let socket = UnixStream::connect(address)
            .map_err(|error| no_session(format!("no session answers at {address:?}: {error}")))?;
        tracing::debug!(socket = ?address, "connected to the session");

        // Inside a sandbox, the session already stands between this process and the user's terminal.
        let filter = match env.non_empty("AIRLOCK_SANDBOX") {
            Some(_) => TerminalFilter::Off,
            None => TerminalFilter::On,
        };
        let client = Self { channel: Channel::new(socket), filter };
        client.send(&Hello { version: VERSION.into(), token: token.as_bytes().into() });
        Ok(client)
    }

    /// The session's tools.
    pub fn list(self, env: &Environment) -> Result<ToolListing, Refusal> {
        self.send(&AgentRequest::List);
        let mut listing: ToolListing = self.receive()?;
        // The guide lies beside the socket, wherever the backend has put that.
        if let Some(socket) = env.get("AIRLOCK_ADDR")
            && let Some(name) = Path::new(&listing.guide).file_name()
        {
            listing.guide = Path::new(socket).with_file_name(name).to_string_lossy().into();
        }
        Ok(listing)
    }

    /// The session's answer to `airlock why`, in lines that are not yet escaped.
    pub fn why(self, query: WhyQuery) -> Result<Vec<String>, Refusal> {
        self.send(&AgentRequest::Why(query));
        self.receive()
    }

    /// A few escaped lines that tell an agent where it is. They name `guide` as the guide's path.
    pub fn briefing(self, guide: String) -> Result<String, Refusal> {
        self.send(&AgentRequest::Briefing { guide });
        self.receive()
    }

    /// What the session expects to be out of the agent's reach.
    pub fn probes(self) -> Result<Probes, Refusal> {
        self.send(&AgentRequest::Probes);
        self.receive()
    }

    /// Asks something of the user's desktop, and returns the answer.
    pub fn desktop(self, request: DesktopRequest) -> Result<Vec<u8>, Refusal> {
        self.send(&AgentRequest::Desktop(request));
        self.receive()
    }

    /// Has the user asked for a grant, and returns once they have given it. `on_waiting` is told the
    /// request's id, unless the session can answer by itself.
    pub fn ask(self, ask: Ask, on_waiting: impl FnOnce(&str)) -> Result<(), Refusal> {
        self.send(&AgentRequest::Ask(ask));
        let Some(id) = self.receive::<Option<String>>()? else { return Ok(()) };
        on_waiting(&id);
        self.receive()
    }

    /// Runs a tool with this process's streams and signals, and returns its exit status.
    pub fn call(self, tool: OsString, args: Vec<OsString>) -> Result<u8, Refusal> {
        let directory =
            std::env::current_dir().map_err(Refusal::io("find the working directory"))?;
        let forwarded = not_ignored(FORWARDED);
        // With SIGTTIN blocked, a background job's input ends, rather than stopping the job.
        let blocked = forwarded | Signal::SIGTTIN;
        blocked.thread_block().map_err(Refusal::io("take over signals"))?;
        let signals = Signals::new(&forwarded).map_err(Refusal::io("take over signals"))?;

        let merge_output = is_same_file(stdout(), stderr()) == Ok(true);
        self.send(&AgentRequest::Call(ToolCall {
            tool,
            args,
            directory: directory.into(),
            merge_output,
        }));
        let mut pipes = self.receive_pipes()?.into_iter();
        let input = relay_input(pipes.next()).map_err(Refusal::io("relay the tool's streams"))?;
        let mut relays =
            self.relay_outputs(&mut pipes).map_err(Refusal::io("relay the tool's streams"))?;

        let end = self.wait_for_tool(&signals);

        // Signals are our own again, because a reader that has stalled could keep us here for ever.
        forwarded.thread_unblock().map_err(Refusal::io("unblock signals"))?;
        if end.status.is_ok() {
            relays.push(input);
        }
        for relay in relays {
            relay.finish().map_err(Refusal::io("write the tool's output"))?;
        }

        // A shell leaves its loop or script only if its child died of the signal.
        if end.was_interrupted
            && end.status == Ok(KILLED_BY_SIGINT)
            && let Err(error) = nix::sys::signal::raise(Signal::SIGINT)
        {
            tracing::debug!(%error, "could not pass on the interrupt");
        }
        end.status
    }

    /// Passes signals on until the session answers with the tool's status.
    fn wait_for_tool(&self, signals: &Signals) -> CallEnd {
        let mut was_interrupted = false;
        let status = loop {
            let answer = match poll([readable(&self.channel), readable(signals)], None) {
                Ok([answer, _]) => answer,
                Err(error) => break Err(Refusal::io("follow the tool")(error)),
            };
            if !answer.is_empty() {
                break self.receive();
            }
            if let Ok(Some(received)) = signals.take() {
                was_interrupted |= received.signal == Signal::SIGINT;
                self.send(&(received.signal as i32));
            }
        };
        CallEnd { status, was_interrupted }
    }

    /// Drains the next of `pipes` into standard output, and the one after it into standard error.
    pub(super) fn relay_outputs(
        &self,
        pipes: &mut impl Iterator<Item = OwnedFd>,
    ) -> io::Result<Vec<Relay>> {
        let mut relays = Vec::new();
        for (sink, pipe) in [stdout(), stderr()].into_iter().zip(pipes) {
            relays.push(Relay::output_from(pipe, sink, self.filter)?);
        }
        Ok(relays)
    }

    /// A failure is left for the next receive to report, because a session that has hung up may
    /// have said why first.
    pub(super) fn send(&self, message: &impl Serialize) {
        if let Err(error) = self.channel.send(message, &[]) {
            tracing::debug!(%error, "could not write to the session");
        }
    }

    pub(super) fn receive<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        let (answer, _) = self.channel.receive::<Answer<T>>().map_err(session_ended)?;
        answer
    }

    /// Receives an answer that consists of the client's ends of some pipes.
    pub(super) fn receive_pipes(&self) -> Result<Vec<OwnedFd>, Refusal> {
        let (answer, pipes) = self.channel.receive::<Answer<()>>().map_err(session_ended)?;
        answer?;
        Ok(pipes)
    }
}

fn relay_input(pipe: Option<OwnedFd>) -> io::Result<Relay> {
    // The kernel drops the descriptors that a receiver has no room for.
    let pipe = pipe.ok_or(Errno::MFILE)?;
    Relay::input_to(stdin(), pipe)
}

fn session_ended(error: io::Error) -> Refusal {
    tracing::debug!(%error, "could not read from the session");
    no_session("the session has ended")
}

fn no_session(cause: impl Display) -> Refusal {
    let remedy =
        "Work inside `airlock run`, or start a daemon and `eval \"$(airlock daemon env)\"`.";
    Refusal::new(Code::SessionInvalid, cause, remedy)
}
