//! Plans and runs the sandboxes of the agent, of each tool and of each MCP server.
//!
//! Each is planned from the same [`Assembly`] when its session starts, so that a mistake in the
//! config refuses the launch. A tool's or a server's sandbox is then built anew for each use.

mod agent;
mod assembly;
mod desktop;
pub(crate) mod mcp;
mod remote_git;
mod scratch;
mod ssh;
mod tools;

pub(crate) use self::agent::{Agent, AgentCommand, AgentSocket, AgentVariables, GUIDE, GUIDE_PATH};
pub(crate) use self::assembly::Assembly;
pub use self::desktop::request_for as desktop_request_for;
pub(crate) use self::desktop::{Desktop, notifier};
pub(crate) use self::remote_git::{RemoteGit, RemoteGitSandbox};
pub(crate) use self::scratch::claim_scratch_directory;
pub(crate) use self::tools::{SharedTmp, Tools};
