//! Stands between a session and a sandboxed command: launching, the terminal, signals and the
//! standard streams.
//!
//! **Invariant:** a sandbox descends from a freshly executed `airlock-shim`, never from a copy of
//! the session, which holds secrets. It gets none of the host's own descriptors, the user's terminal
//! least of all, and it dies whole when its session does.
//!
//! **Never knows:** where secrets come from, config files, or why a policy grants what it does.
//!
//! The modules, in reading order:
//!
//! - `protocol` and `channel`: the messages between a session and its shim, and how they travel.
//! - `sandbox` and `control`: the session's side. It starts a [`Shim`], and controls the [`Sandbox`].
//! - `launcher` and `requests`: the shim's side. [`serve`] builds the sandbox with `confine`.
//! - `jobs`: which of the processes that outlive a command are background jobs.
//! - `console`: the session stands in for the command on the user's side ([`Console`]).
//! - `join`: runs one more command in a sandbox that is running.
//! - `relay`, `filtered_copy` and `clipboard`: carry the command's streams, and filter them.
//! - `agent_socket`: inside a sandbox, the shim is a [`Client`] of the session, which runs tools for
//!   it on a [`Connection`].
//! - `after_kill` and `orphans`: what the shim does when the session, or the sandbox's init, is killed.
//! - `unconfined` and `reaper`: run a command of the user's with no sandbox.

#![forbid(unsafe_code)]

mod after_kill;
mod agent_socket;
mod channel;
mod clipboard;
mod command_handle;
mod console;
mod control;
mod fd;
mod filtered_copy;
mod interrupts;
mod jobs;
mod join;
mod launcher;
mod orphans;
mod outcome;
mod protocol;
mod reaper;
mod refusals;
mod relay;
mod relocate;
mod requests;
mod sandbox;
mod signals;
mod terminal_guard;
mod unconfined;

pub use after_kill::{AfterKill, KillWatch};
pub use agent_socket::{
    AgentRequest, Ask, Client, Connection, DesktopRequest, HeldCall, HoldEnd, HostFile, ListedTool,
    Probes, RelayedServer, ServerStdio, ToolCall, ToolLaunch, ToolListing, Wanted, WhyQuery,
};
pub use clipboard::TerminalFilter;
pub use console::{Console, Notice, ScreenModes, TerminalNotifier};
pub use control::SandboxControl;
pub use interrupts::Interrupts;
pub use join::{JOIN_FLAG, JoiningCommand, become_joined_command, join};
pub use launcher::serve;
pub use outcome::{CommandOutcome, Interrupt};
pub use protocol::JobPosition;
pub use reaper::run_and_reap;
pub use records::SHIM_NAME;
pub use refusals::refusal_for;
pub use sandbox::{Launch, PendingSandbox, Sandbox, Shim, Stream};
pub use unconfined::{EXEC_FLAG, end_group, exec};
