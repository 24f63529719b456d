//! The session's side of the socket. Nothing that a client sends is trusted.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use records::{Code, Refusal, StreamFilter, Token, VERSION};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::held::HeldCall;
use super::messages::{AgentRequest, Answer, Hello, ToolCall};
use super::pipes::ToolPipes;
use crate::channel::Channel;
use crate::fd::{poll, readable, write_all};
use crate::filtered_copy::copy_filtered;
use crate::outcome::shell_status;
use crate::protocol::StateChange;
use crate::sandbox::{Launch, Sandbox, Shim};
use crate::signals::{FORWARDED, recipient_of};

/// How long a client has to finish a message, or to take one.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(5);
/// The limit on a `Hello`, and on a signal's number.
const MAX_SHORT_MESSAGE: usize = 1024;
/// The kernel's usual limit on a command line.
const MAX_REQUEST: usize = 2 << 20;

/// One client of the agent socket.
#[derive(Debug)]
pub struct Connection {
    channel: Channel,
}

/// What it takes to run a tool for one call.
#[derive(Debug)]
pub struct ToolLaunch {
    /// The shim that is to build the tool's sandbox.
    pub shim: Shim,
    /// The tool's command and policy.
    pub launch: Launch,
    /// How long the tool may run.
    pub timeout: Option<Duration>,
    /// The call's streams, if it has waited for the user.
    pub held: Option<HeldCall>,
}

impl Connection {
    /// Takes an accepted socket.
    pub fn new(socket: UnixStream) -> Self {
        if let Err(error) = socket.set_write_timeout(Some(CLIENT_TIMEOUT)) {
            tracing::debug!(%error, "could not set a timeout on a client's socket");
        }
        Self { channel: Channel::new(socket) }
    }

    /// Waits a bounded time for the client to show `token` and say what it wants.
    pub fn receive_request(&self, token: &Token) -> Result<AgentRequest, Refusal> {
        let deadline = Instant::now() + CLIENT_TIMEOUT;
        let hello: Hello = self.receive(MAX_SHORT_MESSAGE, deadline)?;
        if !token.accepts(&hello.token) {
            tracing::debug!("refused a client that does not have the session's token");
            let cause = "this is not the session's token";
            let remedy = "A token dies with its session. Use the one that this session gave you.";
            return Err(Refusal::new(Code::SessionInvalid, cause, remedy));
        }
        if hello.version != VERSION {
            tracing::debug!("refused a client of another release");
            let cause = format!("the session runs another release of Airlock, {VERSION}");
            return Err(Refusal::new(Code::SessionInvalid, cause, "Start the session again."));
        }
        self.receive(MAX_REQUEST, deadline)
    }

    /// Gives the client its last answer. A client that has gone away is no error.
    pub fn answer<T: Serialize>(&self, answer: &Answer<T>) {
        if let Err(error) = self.channel.send(answer, &[]) {
            tracing::debug!(%error, "could not answer a client");
        }
    }

    /// Gives the client its ends of some pipes, and closes ours. To a client that has asked for an
    /// MCP server, no pipes mean that the session does not relay that server.
    pub fn send_pipes(&self, pipes: Vec<OwnedFd>) -> Result<(), Refusal> {
        let fds: Vec<_> = pipes.iter().map(AsFd::as_fd).collect();
        self.channel.send(&Answer::Ok(()), &fds).map_err(Refusal::io("answer the caller"))
    }

    /// Gives the client its pipes before the tool starts, so that the call's input can be read first.
    pub fn hold(&self, call: &ToolCall) -> Result<HeldCall, Refusal> {
        let (held, client_pipes) = HeldCall::open(call).map_err(Refusal::io("open pipes"))?;
        self.send_pipes(client_pipes)?;
        Ok(held)
    }

    /// Runs a tool for the client, and returns the last answer that the client was given. By then
    /// the tool's sandbox is dead.
    ///
    /// `new_filter` makes the filter for each of the tool's outputs. `attach` is called before the
    /// tool starts. What it returns is called once the tool has ended, and gives any text to add to
    /// the tool's standard error.
    pub fn run_tool<F: StreamFilter, Epilogue: FnOnce() -> String>(
        &self,
        call: &ToolCall,
        tool: ToolLaunch,
        new_filter: impl Fn() -> F,
        attach: impl FnOnce(&Sandbox) -> Result<Epilogue, Refusal>,
    ) -> Result<u8, Refusal> {
        thread::scope(|scope| match self.try_run_tool(scope, call, tool, new_filter, attach) {
            Ok(answer) => answer,
            Err(refusal) => {
                self.answer::<()>(&Err(refusal.clone()));
                Err(refusal)
            }
        })
    }

    /// Returns the answer that the client was given, or an error that it has yet to be told of.
    fn try_run_tool<'scope, F: StreamFilter + 'scope, Epilogue: FnOnce() -> String>(
        &self,
        scope: &'scope Scope<'scope, '_>,
        call: &ToolCall,
        tool: ToolLaunch,
        new_filter: impl Fn() -> F,
        attach: impl FnOnce(&Sandbox) -> Result<Epilogue, Refusal>,
    ) -> Result<Answer<u8>, Refusal> {
        let pipes = match tool.held {
            Some(held) => held.into_pipes(),
            None => ToolPipes::open(call),
        };
        let pipes = pipes.map_err(Refusal::io("open pipes"))?;
        for output in pipes.outputs {
            let filter = new_filter();
            thread::Builder::new()
                .spawn_scoped(scope, || copy_filtered(output.from_tool, output.to_client, filter))
                .map_err(Refusal::io("start a thread"))?;
        }

        let sandbox = tool.shim.build(tool.launch, pipes.tool)?;
        let epilogue = attach(&sandbox)?;
        sandbox.control().start()?;
        // The client of a call that was held has its pipes already.
        if !pipes.client.is_empty() {
            self.send_pipes(pipes.client)?;
        }

        let status = self.wait_for_tool(&sandbox, tool.timeout);
        if let Err(error) = write_all(pipes.epilogue.as_fd(), epilogue().as_bytes()) {
            tracing::debug!(%error, "could not add to the tool's standard error");
        }
        // Let the client go before the sandbox is dropped, since tearing that down takes a while.
        drop(pipes.epilogue);
        self.answer(&status);
        Ok(status)
    }

    /// Passes the client's signals on until the tool exits. The tool is killed if it runs out of
    /// time, or if the client goes away.
    fn wait_for_tool(&self, sandbox: &Sandbox, timeout: Option<Duration>) -> Answer<u8> {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let refusal = loop {
            let time_left =
                deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let [change, message] =
                poll([sandbox.command.change_entry(), readable(self)], time_left)
                    .map_err(Refusal::io("follow the tool"))?;

            if time_left == Some(Duration::ZERO) {
                let cause = format!("the tool was ended after {:?}", timeout.unwrap_or_default());
                break Refusal::new(Code::Timeout, cause, "Ask the user to raise its `timeout`.");
            } else if !change.is_empty() {
                if let StateChange::Exited(status) = sandbox.command.next_change() {
                    return Ok(shell_status(ExitStatus::from_raw(status)));
                }
            } else if !message.is_empty()
                && let Err(refusal) = self.forward_signal(sandbox, time_left)
            {
                break refusal;
            }
        };

        tracing::debug!(code = ?refusal.code(), "killing a tool");
        sandbox.control().kill();
        while !matches!(sandbox.command.next_change(), StateChange::Exited(_)) {}
        Err(refusal)
    }

    /// Reads a signal's number from the client, and sends that signal if a client may. It fails if
    /// the client has gone.
    fn forward_signal(&self, sandbox: &Sandbox, time_left: Option<Duration>) -> Answer<()> {
        let timeout = time_left.map_or(CLIENT_TIMEOUT, |time_left| time_left.min(CLIENT_TIMEOUT));
        let number: i32 = self.receive(MAX_SHORT_MESSAGE, Instant::now() + timeout)?;
        if let Some(signal) = FORWARDED.into_iter().find(|signal| *signal as i32 == number) {
            sandbox.control().signal(signal, recipient_of(signal));
        }
        Ok(())
    }

    fn receive<T: DeserializeOwned>(&self, limit: usize, deadline: Instant) -> Answer<T> {
        self.channel.receive_within(limit, deadline).map_err(|error| {
            tracing::debug!(%error, "could not read from a client");
            let (code, cause) = match error.kind() {
                io::ErrorKind::FileTooLarge => (Code::LimitExceeded, "the request is too large"),
                io::ErrorKind::TimedOut => (Code::LimitExceeded, "the request came too slowly"),
                _ => (Code::SessionInvalid, "the request is malformed"),
            };
            Refusal::new(code, cause, "Send at most 2 MiB of arguments, with `airlock exec`.")
        })
    }
}

impl AsFd for Connection {
    /// After the client's request, this is readable when it sends a signal or has gone.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}
