//! Stands between an MCP client and a server, and puts itself there by editing the client's config.
//!
//! A [`Relay`] is given pipes. Whoever starts it confines the server behind them, or has a
//! [`RemoteServer`] serve them. A [`ConfigFile`] makes a client start its servers through Airlock.
//!
//! **Invariant:** a message passes byte for byte, unless pins, masking or a limit say otherwise.
//! The client never sees or calls a definition that differs from its pin, and neither side gets a
//! message that two parsers could read differently.
//!
//! **Never knows:** how a server is confined, Airlock's own config, or which secrets it masks.
//!
//! The modules, in reading order:
//!
//! | Module | Its job |
//! |---|---|
//! | `json`, `lines`, `message` | Read JSON-RPC without re-encoding it |
//! | `relay::pinning` | Applies pins to listings and calls |
//! | `relay::gate` | Decides what becomes of each line |
//! | `relay`, `pipes`, `stderr` | Move the bytes |
//! | `remote` | Adapts a server that speaks streamable HTTP to pipes |
//! | `clients` | Wraps and unwraps the servers in a client's config |

#![forbid(unsafe_code)]

mod clients;
mod json;
mod lines;
mod message;
mod pipes;
mod relay;
mod remote;
mod settings;
mod stderr;

pub use self::clients::{
    Client, ConfigFile, EmptyArgs, KeyPath, ServerCommand, ServerEntry, Wrapping,
};
pub use self::pipes::{PeerStreams, wait_for_events};
pub use self::relay::{Ended, Relay};
pub use self::remote::RemoteServer;
pub use self::settings::{Mask, RelaySettings, Reporter};
pub use self::stderr::relay_stderr;

/// The parsers and the relay's decisions, without threads or pipes. They are public for the fuzz
/// targets, and for `acp-guard`, which reads the same kind of lines.
pub mod protocol {
    pub use crate::json::{Object, ambiguity, array_items, mask_values, quote};
    pub use crate::lines::{LineReader, ReadLine};
    pub use crate::message::{
        Line, MAX_MESSAGE, Message, RequestId, Side, error_response, id_at_either_end,
        id_of_broken_response, too_large,
    };
    pub use crate::relay::gate::{Gate, Output};
    pub use crate::remote::events::EventParser;
}
