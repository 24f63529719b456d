//! Starts and ends the three kinds of process that have sandboxes: `run`, the daemon and `mcp run`.

mod acp;
pub(crate) mod daemon;
mod ending;
mod launch;
mod mcp;
mod plan;
mod user_interface;

pub use self::daemon::Daemon;
pub use self::ending::Ending;
pub use self::launch::run_session;
pub use self::mcp::{ServerRequest, run_server};
pub(crate) use self::plan::SessionPlan;
pub use self::plan::{Request, StdioProtocol};
pub use self::user_interface::UserInterface;
