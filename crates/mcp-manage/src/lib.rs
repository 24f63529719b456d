//! The `airlock mcp` commands that start no server: proposes a sandbox for each MCP server, wraps
//! it in its client's config, accepts its changed definitions, and reports on it.
//!
//! **Invariant:** what takes effect is what the user was shown. A wrapped entry carries a hash of
//! the command and the grants that they approved, and [`check_hash`] refuses the server once either
//! differs. A client's entry is edited, and a definition is pinned, only as it was when shown.
//!
//! **Never knows:** a running session, or a running server.
//!
//! # Modules, in reading order
//!
//! | Module | Its job |
//! |---|---|
//! | `target`, `hash`, `template` | What a server runs, and the hash of that with its grants. |
//! | `wrap_record`, `stored` | What is remembered of each server, and where its pins are. |
//! | `check` | Checks the hash when a server starts. |
//! | `client_files` | Finds and reads the clients' config files. |
//! | `propose`, `describe` | Works out the grants that a server needs, and puts them into words. |
//! | `session` | What a server gets that an agent brings along unwrapped. |
//! | `wrap` | `mcp enable` and `mcp disable`. |
//! | `accept` | `mcp accept`. |
//! | `overview` | `mcp status`. |

#![forbid(unsafe_code)]

mod accept;
mod check;
mod client_files;
mod describe;
mod hash;
mod overview;
mod propose;
mod session;
mod stored;
mod target;
mod template;
mod wrap;
mod wrap_record;

pub use self::accept::Acceptance;
pub use self::check::check_hash;
pub use self::client_files::ClientSelection;
pub use self::overview::{HeldName, Overview, PinsState, ServerState, WrapState};
pub use self::propose::{Registry, RegistryQuery};
pub use self::session::ServerNeeds;
pub use self::stored::{pins_directory, server_id, unreadable_records};
pub use self::target::ServerTarget;
pub use self::wrap::WrapPlan;
pub use self::wrap_record::WrapRecord;
