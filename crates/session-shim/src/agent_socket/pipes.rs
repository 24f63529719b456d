//! The pipes between a tool, the session and the client that has called it.

use std::io;
use std::os::fd::OwnedFd;

use super::messages::ToolCall;
use crate::fd::pipe;
use crate::relay::{Relay, input_pipe};
use crate::sandbox::Stream;

/// The pipes of one call. The tool and the client share none, or either could reopen it the other
/// way, past the filter.
#[derive(Debug)]
pub(super) struct ToolPipes {
    /// The tool's standard input, output and error.
    pub(super) tool: [Stream; 3],
    /// The client's ends: the input, the output, and the errors unless they are merged with that.
    pub(super) client: Vec<OwnedFd>,
    pub(super) outputs: Vec<FilteredOutput>,
    /// Our own way into the tool's standard error.
    pub(super) epilogue: OwnedFd,
}

/// The session's ends of the two pipes that one of the tool's outputs passes through.
#[derive(Debug)]
pub(super) struct FilteredOutput {
    pub(super) from_tool: OwnedFd,
    pub(super) to_client: OwnedFd,
}

impl ToolPipes {
    pub(super) fn open(call: &ToolCall) -> io::Result<Self> {
        let (from_client, client_input) = input_pipe()?;
        // Nothing waits for this relay. It ends by itself when either end closes.
        let (_, stdin) = Relay::input(from_client)?;
        Self::with_input(call, client_input, stdin)
    }

    /// The client writes to `client_input`, and the tool reads `stdin`.
    pub(super) fn with_input(
        call: &ToolCall,
        client_input: OwnedFd,
        stdin: OwnedFd,
    ) -> io::Result<Self> {
        let mut client = vec![client_input];
        let mut outputs = Vec::new();
        let mut open_output = || -> io::Result<OwnedFd> {
            let (from_tool, tool_end) = pipe()?;
            let (client_end, to_client) = pipe()?;
            client.push(client_end);
            outputs.push(FilteredOutput { from_tool, to_client });
            Ok(tool_end)
        };
        let stdout = open_output()?;
        let stderr = if call.merge_output { stdout.try_clone()? } else { open_output()? };
        let epilogue = stderr.try_clone()?;
        Ok(Self { tool: [stdin, stdout, stderr].map(Stream::Pipe), client, outputs, epilogue })
    }
}
