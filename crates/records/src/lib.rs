//! Typed records that Airlock's crates share. Nothing here does I/O.

#![forbid(unsafe_code)]

mod digest;
mod egress;
mod environment;
mod escape;
mod event;
mod filter;
mod host;
mod pattern;
mod refusal;
mod secret_names;
mod token;
mod wildcard;

pub use digest::{Digest, Digester};
pub use egress::{EgressPolicy, HostMapping, Unlisted};
pub use environment::Environment;
pub use escape::{ascii_json, escape, escape_bytes, shell_quote};
pub use event::Event;
pub use filter::Filter;
pub use host::{Host, HostError, Name};
pub use pattern::HostPattern;
pub use refusal::{Code, Refusal};
pub use secret_names::names_a_secret;
pub use token::Token;
pub use wildcard::wildcard_fits;

/// The release that this was built from. Airlock's programs work only with their own.
pub const VERSION: &str = env!("AIRLOCK_VERSION");
