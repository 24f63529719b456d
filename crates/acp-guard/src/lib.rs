//! Stands between an editor and a sandboxed agent that speak the Agent Client Protocol (ACP).
//!
//! The protocol lets an agent ask the editor to read files, write them and run commands, which the
//! editor does with no sandbox. It also has the editor send its MCP servers' secrets to the agent.
//! A [`Gate`] decides what becomes of each line, and [`start_relay`] runs one between pipes.
//!
//! **Invariant:** no line passes as it came. Each message is written anew from the methods and
//! fields that `protocol` lists, so what the protocol gains later stays out until it is listed.
//!
//! **Never knows:** Airlock's config files, how the agent is confined, or how a server is run.
//!
//! The modules, in reading order:
//!
//! | Module | Its job |
//! |---|---|
//! | `shape` | Copies the listed fields of a JSON value |
//! | `protocol` | Lists the methods and fields that may pass |
//! | `message` | Reads and writes JSON-RPC's envelope, with `mcp-guard`'s parser |
//! | `servers` | Decides what becomes of each of the editor's MCP servers |
//! | `gate` | Decides what becomes of each line |
//! | `relay` | Moves the bytes |

#![forbid(unsafe_code)]

mod gate;
mod message;
mod protocol;
mod relay;
mod servers;
mod shape;

pub use self::gate::{Gate, Report, Verdict};
pub use self::message::Side;
pub use self::relay::{Reporter, start_relay};
pub use self::servers::SessionServers;
