//! Changes a session while it runs: its hosts, paths and ports, its config, and its end.
//!
//! Only the user's own commands lead here, through the control socket. The agent can only `ask`, which
//! grants nothing by itself. A grant passes the checks that it would at a launch, or is refused.

mod agent;
mod apply;
mod ask;
mod config_source;
mod grant;
mod granted_files;
pub(crate) mod hosts;
mod paths;
mod ports;
mod reload;
mod reloaded;
mod stop;

pub(crate) use self::agent::{AgentParts, RunningAgent};
pub(crate) use self::apply::{parse_host, revoke};
pub(crate) use self::ask::{approve, ask};
pub(crate) use self::config_source::ConfigSource;
pub use self::grant::{Grant, Revocation};
pub(crate) use self::grant::{Granted, Lifetime};
pub(crate) use self::paths::offered_paths;
pub use self::ports::ListeningPort;
pub use self::reloaded::Reloaded;
