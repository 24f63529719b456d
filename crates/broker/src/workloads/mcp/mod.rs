//! MCP servers: each in a sandbox of its own, behind a relay that pins what it says.
//!
//! `mcp-guard` is the relay, and `mcp-manage` keeps the records of wrapped servers.

mod brought;
mod entry;
mod relay;
mod remote;
mod server;
mod servers;

pub(crate) use self::relay::{DuplexPipe, mask_for, relay_settings};
pub(crate) use self::remote::{PreparedRemote, RemoteSpec};
pub(crate) use self::server::{Server, ServerRun, ServerSpec, nothing_to_run};
pub(crate) use self::servers::{Servers, Undeclared};
