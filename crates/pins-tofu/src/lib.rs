//! What an MCP server told its client when it was first used, and what it has changed since.
//!
//! [`Pins`] decides, and does no I/O. A [`PinFile`] keeps one server's pins in one atomic file.

#![forbid(unsafe_code)]

mod definition;
mod file;
mod hidden;
mod pins;

pub use definition::Definition;
pub use file::{PinFile, Scope, ServerId};
pub use pins::{Held, Kind, Page, Pins, Standing};
