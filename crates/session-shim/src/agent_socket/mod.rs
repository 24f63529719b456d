//! The agent socket: how a sandbox asks its session to run a tool, or to relay an MCP server.
//!
//! The client sends a `Hello`, then one request. For a call, it gets the ends of new pipes, may send
//! signals, and last gets the exit status. None of its own descriptors is ever used.

mod client;
mod held;
mod mcp;
mod messages;
mod pipes;
mod server;

pub use self::client::Client;
pub use self::held::{HeldCall, HoldEnd};
pub use self::mcp::{RelayedServer, ServerStdio};
pub use self::messages::{
    AgentRequest, Ask, DesktopRequest, HostFile, ListedTool, Probes, ToolCall, ToolListing, Wanted,
    WhyQuery,
};
pub use self::server::{Connection, ToolLaunch};
