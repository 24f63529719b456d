//! The client's side of an MCP server that is asked for over the agent socket.
//!
//! The session relays it, and gives the client pipes: its input, output and errors. For a server
//! that the session does not start itself, two more follow: the server's own input and output.

use std::os::fd::OwnedFd;

use records::Refusal;
use rustix::stdio::stdin;

use super::client::Client;
use super::messages::AgentRequest;
use crate::relay::Relay;

/// A client's connection to a server that its session relays.
#[derive(Debug)]
pub struct RelayedServer {
    client: Client,
    outputs: Vec<Relay>,
    /// The standard input and output for a server that the client is to start itself.
    pub own_server: Option<ServerStdio>,
}

/// The standard streams of an MCP server that the relay is connected to.
#[derive(Debug)]
pub struct ServerStdio {
    /// What the server reads.
    pub input: OwnedFd,
    /// What the server writes.
    pub output: OwnedFd,
}

impl Client {
    /// Joins this process's streams to the server `name`. Returns `None` if the session will not
    /// relay it.
    pub fn open_server(self, name: &str) -> Result<Option<RelayedServer>, Refusal> {
        const WHAT: &str = "relay the server's streams";

        self.send(&AgentRequest::Server(name.into()));
        let mut pipes = self.receive_pipes()?.into_iter();
        let Some(input) = pipes.next() else {
            tracing::debug!(server = name, "the session does not relay this server");
            return Ok(None);
        };
        let outputs = self.relay_outputs(&mut pipes).map_err(Refusal::io(WHAT))?;
        // Nothing waits for this relay, because our own input may never end.
        Relay::bulk_input_to(stdin(), input).map_err(Refusal::io(WHAT))?;

        let server_input = pipes.next();
        let server_output = pipes.next();
        Ok(Some(RelayedServer {
            client: self,
            outputs,
            own_server: server_input
                .zip(server_output)
                .map(|(input, output)| ServerStdio { input, output }),
        }))
    }
}

impl RelayedServer {
    /// Waits until the session has finished with the server, and returns the status to exit with.
    pub fn wait(self) -> Result<u8, Refusal> {
        let status = self.client.receive();
        for relay in self.outputs {
            if let Err(error) = relay.finish() {
                tracing::debug!(%error, "could not write the last of the server's output");
            }
        }
        status
    }
}
