//! Assembles a session from an approved project, and serves its sockets.
//!
//! **Invariant:** no agent, tool or MCP server starts without an
//! [`ApprovedProject`](project::ApprovedProject), a proxy of its own and the git guard. A secret is
//! given only to the sandbox or route that the config binds it to.
//!
//! **Never knows:** command-line arguments, or how anything is printed.
//!
//! Start at `session/launch.rs`, which is the whole of `airlock run` from top to bottom. Each module
//! uses only those above it, which `cargo xtask tidy` checks:
//!
//! | Module | Its job |
//! |---|---|
//! | `briefing` | Words what an agent is told of its sandbox. |
//! | `secrets` | Fetches the config's secrets into a vault. |
//! | `events` | Writes and reads a project's log. |
//! | `policy` | Turns the config into the files and variables that a sandbox is given. |
//! | `requests` | Keeps what waits for the user's answer. |
//! | `guard` | Puts each sandbox under `git-guard`. |
//! | `history` | Puts each session on record, with its checkpoint and its draft. |
//! | `egress` | Gives each sandbox a proxy and certificates. |
//! | `workloads` | Plans and runs the sandboxes of the agent, each tool and each MCP server. |
//! | `steering` | Changes a session while it runs. |
//! | `control` | Serves the agent socket and the control socket, and has the latter's client. |
//! | `session` | Starts and ends `run`, the daemon and `mcp run`. |
//! | `commands` | Does the user's other commands, such as `why`, `allow` and `doctor`. |

#![forbid(unsafe_code)]

mod briefing;
mod commands;
mod control;
mod egress;
mod events;
mod guard;
mod history;
mod policy;
mod requests;
mod secrets;
mod session;
mod steering;
mod workloads;

pub use commands::agent::{Finding, briefing_for_hook, check_from_inside};
pub use commands::allow::{ChangedHosts, HostChange, Reach};
pub use commands::clean::{Storage, StoredItem};
pub use commands::daemon::{DaemonEnv, RemoteDaemon};
pub use commands::doctor::{Checkup, ResetRecord, install_apparmor_profile};
pub use commands::drafts::ListedDraft;
pub use commands::dry_run::dry_run;
pub use commands::follow::{FeedEvent, RequestFeed};
pub use commands::grants::{Changed, GrantScope};
pub use commands::history::ProjectHistory;
pub use commands::past_sessions::{RecordedSession, rfc3339};
pub use commands::pending::{Approved, Pending};
pub use commands::review::{find_review, settle_killed_session};
pub use commands::snapshot::{SnapshotRun, Snapshots};
pub use commands::steer::RemoteSession;
pub use commands::takeover::{open_takeover, run_takeover_role, takeover_request};
pub use commands::why::{question, why};
pub use control::{Kind, SecretStatus, Sessions, Status};
pub use events::{Entry, History};
pub use guard::{AskAbout, show_report};
pub use requests::{Attendance, BodyPreview, PendingRequest, RequestId, RequestKind};
pub use session::{
    Daemon, Ending, Request, ServerRequest, StdioProtocol, UserInterface, run_server, run_session,
};
pub use steering::{Grant, ListeningPort, Reloaded, Revocation};
pub use workloads::desktop_request_for;
