//! Stands between an MCP client and a server, and puts itself there by editing the client's config.
//!
//! A [`Relay`] passes each message on byte for byte, unless pins, redaction or a limit say otherwise.
//! It is given pipes: whoever starts it confines the server, or has a [`Remote`] serve them.

#![forbid(unsafe_code)]

mod clients;
mod json;
mod relay;
mod remote;

pub use clients::{Client, ConfigFile, Entry, Launch, Place, Wrapping};
pub use relay::{Ended, Ends, Mask, Relay, Reporter, Settings, relay_diagnostics};
pub use remote::Remote;

/// The largest message, in bytes.
const MAX_MESSAGE: usize = 64 << 20;
