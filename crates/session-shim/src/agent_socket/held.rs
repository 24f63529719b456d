//! A call of a tool that waits for the user's yes.
//!
//! The call's standard input is a part of what it would send. So that is read first, and shown, and
//! the tool gets those bytes and no others.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use records::{Code, Refusal};

use super::messages::ToolCall;
use super::pipes::ToolPipes;
use crate::fd::{is_readable_within, pipe, poll, readable, write_all};
use crate::relay::input_pipe;

/// The most input that a held call may have.
const MAX_INPUT: usize = 16 << 20;
/// Input that has paused for this long is taken to be complete. Many callers never close it.
const PAUSE: Duration = Duration::from_millis(200);
/// How long input may go on arriving.
const MAX_INPUT_TIME: Duration = Duration::from_secs(60);
const READ_SIZE: usize = 4096;

/// The streams of a call whose tool has not started.
#[derive(Debug)]
pub struct HeldCall {
    pipes: ToolPipes,
    /// It is `None` once the input has ended.
    from_client: Option<OwnedFd>,
    to_tool: OwnedFd,
    input: Vec<u8>,
}

/// Why [`HeldCall::wait`] has returned.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HoldEnd {
    /// The descriptor that was waited for is readable, or the time has passed.
    AnswerOrTimeout,
    /// There is more input than the user was shown.
    MoreInput,
    /// The client has gone, or has been sent a signal.
    Cancelled,
}

impl HeldCall {
    /// Also returns the client's ends of the pipes.
    pub(super) fn open(call: &ToolCall) -> io::Result<(Self, Vec<OwnedFd>)> {
        let (from_client, client_input) = input_pipe()?;
        let (stdin, to_tool) = pipe()?;
        let mut pipes = ToolPipes::with_input(call, client_input, stdin)?;
        let client_pipes = std::mem::take(&mut pipes.client);
        let held = Self { pipes, from_client: Some(from_client), to_tool, input: Vec::new() };
        Ok((held, client_pipes))
    }

    /// Reads until the input ends or pauses, and returns all of it so far.
    pub fn read_input(&mut self) -> Result<&[u8], Refusal> {
        let start = Instant::now();
        while let Some(source) = &self.from_client
            && is_readable_within(source, PAUSE).map_err(Refusal::io("read the call's input"))?
        {
            self.read_more()?;
            if self.input.len() > MAX_INPUT || start.elapsed() > MAX_INPUT_TIME {
                let cause = "a call that the user must answer takes 16 MiB of input, in a minute";
                return Err(Refusal::new(Code::LimitExceeded, cause, "Give it less input."));
            }
        }
        Ok(&self.input)
    }

    /// Whether the caller has yet to close its input.
    pub fn is_input_open(&self) -> bool {
        self.from_client.is_some()
    }

    /// Waits until `answer` is readable, or something has changed about the call of `client`.
    pub fn wait(
        &mut self,
        client: &impl AsFd,
        answer: BorrowedFd<'_>,
        timeout: Duration,
    ) -> Result<HoldEnd, Refusal> {
        loop {
            let input = self.from_client.as_ref().and_then(readable);
            let [cancelled, answered, input] =
                poll([readable(client), readable(&answer), input], Some(timeout))
                    .map_err(Refusal::io("wait for the user"))?;
            if !cancelled.is_empty() {
                return Ok(HoldEnd::Cancelled);
            } else if !answered.is_empty() || input.is_empty() {
                return Ok(HoldEnd::AnswerOrTimeout);
            } else if self.read_more()? > 0 {
                return Ok(HoldEnd::MoreInput);
            }
        }
    }

    /// Returns how many bytes came. With none, the input has ended.
    fn read_more(&mut self) -> Result<usize, Refusal> {
        let Some(source) = &self.from_client else { return Ok(0) };
        self.input.reserve(READ_SIZE);
        let buffer = rustix::buffer::spare_capacity(&mut self.input);
        let length = rustix::io::read(source, buffer).map_err(Refusal::io("read the input"))?;
        if length == 0 {
            self.from_client = None;
        }
        Ok(length)
    }

    /// The pipes for the tool, whose input is what has been read.
    pub(super) fn into_pipes(self) -> io::Result<ToolPipes> {
        let Self { pipes, to_tool, input, .. } = self;
        // Nothing waits for this thread. It ends at the latest when the tool does.
        std::thread::Builder::new().name("relay".into()).spawn(move || {
            if let Err(error) = write_all(to_tool.as_fd(), &input) {
                tracing::trace!(%error, "a tool did not read all its input");
            }
        })?;
        Ok(pipes)
    }
}
