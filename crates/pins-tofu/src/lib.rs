//! Trust on first use for MCP servers: records the tools, prompts and instructions that a server
//! first described, and finds what it has changed since.
//!
//! A [`Definition`] is the canonical form of one of those. [`Pins`] decides which may be used, and
//! does no I/O. A [`PinFile`] stores one server's pins.
//!
//! **Invariant:** after first use, a new or changed definition is held until the user accepts
//! exactly that text. One with hidden characters is held even on first use. A file of pins that is
//! damaged or edited is an error, and never counts as empty.
//!
//! **Never knows:** transports, JSON-RPC or sandboxes.

#![forbid(unsafe_code)]

mod definition;
mod file;
mod hidden;
mod pins;

pub use self::definition::Definition;
pub use self::file::{PinFile, Scope, ServerId};
pub use self::pins::{DefinitionKind, HeldDefinition, Page, PinStatus, Pins};
