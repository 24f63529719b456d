//! The types and text rules that Airlock's crates share: hosts and host patterns, network policy,
//! coded refusals, log events, digests, escaping, a shell command's words, and tests for whether text may hold a secret.
//!
//! **Invariant:** a value that exists has been checked. A [`Host`] has one canonical spelling, a
//! [`Refusal`] or [`Event`] is escaped when it is displayed, and `Debug` shows neither a [`Token`]
//! nor the values in an [`Environment`].
//!
//! **Never knows:** I/O. Nothing here reads a file, the network, the clock or the process's
//! environment, and nothing here logs.

#![forbid(unsafe_code)]

mod case;
mod digest;
mod egress;
mod environment;
mod escape;
mod event;
mod filter;
mod host;
mod pattern;
mod plain_text;
mod quoted_secrets;
mod refusal;
mod secret_names;
mod secret_shapes;
pub mod shell;
mod size;
pub mod surrogates;
mod token;
mod wildcard;

pub use case::fold_case;
pub use digest::{Digest, Digester};
pub use egress::{EgressPolicy, HostMapping, Unlisted};
pub use environment::Environment;
pub use escape::{ascii_json, escape, escape_bytes, shell_quote};
pub use event::Event;
pub use filter::StreamFilter;
pub use host::{Host, HostError, Name};
pub use pattern::HostPattern;
pub use plain_text::{is_made_of_words, is_plain_command, is_plain_text, plain_start_of_command};
pub use quoted_secrets::{may_hold_secret, may_quote_secret};
pub use refusal::{Code, Refusal, RefusalText};
pub use secret_names::{is_login_name, is_secret_name, to_kebab_case};
pub use secret_shapes::{has_obvious_secret, has_written_secret};
pub use size::ByteSize;
pub use token::Token;
pub use wildcard::wildcard_matches;

/// The file name of the program that builds sandboxes. It is installed beside `airlock`.
pub const SHIM_NAME: &str = "airlock-shim";

/// The file name of the daemon, which is installed beside `airlock`.
pub const DAEMON_NAME: &str = "airlockd";

/// The release that this was built from. Airlock's programs refuse to work with those of
/// another release.
pub const VERSION: &str = env!("AIRLOCK_VERSION");
