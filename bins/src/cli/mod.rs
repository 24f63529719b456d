//! The command line of `airlock`. The man pages are made from it too.

#![allow(missing_docs, reason = "clap turns each doc comment into help text")]

mod history;
mod steering;

use std::ffi::OsString;
use std::path::PathBuf;

use checkpoint::DraftName;
use clap::{Args, Parser, Subcommand, ValueEnum};
use config_layers::{Backend, Name, PortRange, PublishedPort, VarName};

pub use self::history::{
    ApplyArgs, CleanArgs, DiffArgs, DiffFormatArgs, DiscardArgs, DraftCommand, StatusArgs, UndoArgs,
};
pub use self::steering::{
    AllowArgs, AskArgs, PendingArgs, RefuseArgs, SaveArgs, SessionArgs, ShellArgs,
};
pub use crate::flags::FormatArgs;
use crate::flags::{SelectionFlags, VerbosityFlags};

/// Run coding agents without handing over your keys, home directory or network.
#[derive(Debug, Parser)]
#[command(name = "airlock", version = records::VERSION)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub selection: SelectionFlags,
    #[command(flatten)]
    pub verbosity: VerbosityFlags,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run a command in a sandbox
    Run(RunArgs),
    /// Write a starter airlock.toml for this project
    Init(InitArgs),
    /// Review the project's config files, and approve them
    Trust(TrustArgs),
    /// Show the merged config, and where each value came from
    Config(ConfigArgs),
    /// Run one of the session's tools
    Exec {
        /// The tool and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "TOOL")]
        command: Vec<OsString>,
    },
    /// List the session's tools
    List(FormatArgs),
    /// Serve tools to an agent that runs under another harness
    #[command(subcommand)]
    Daemon(DaemonCommand),
    /// Show the sessions that are running
    Status(StatusArgs),
    /// Show what a session changed
    Diff(DiffArgs),
    /// Put back what a session changed
    Undo(UndoArgs),
    /// Look at, take or drop the copies that `run --draft` works on
    #[command(subcommand)]
    Draft(DraftCommand),
    /// Show what Airlock stores, and free what belongs to nothing any more
    Clean(CleanArgs),
    /// Open hosts, paths or ports for this project's running sessions, or say yes to a request
    Allow(AllowArgs),
    /// Close hosts for this project's running sessions, and hear no more of them
    Deny(HostArgs),
    /// From inside a sandbox, ask the user for a host or a path, and wait
    Ask(AskArgs),
    /// Show what is waiting for your answer
    Pending(PendingArgs),
    /// Say no to a request
    Refuse(RefuseArgs),
    /// Apply newly approved config to a running session
    Reload(SessionArgs),
    /// Run a shell or a command in a running session's sandbox
    Shell(ShellArgs),
    /// End a running session, as an exit of its command would
    Stop(SessionArgs),
    /// Tell an agent where it is, or test what it can reach
    #[command(subcommand)]
    Agent(AgentCommand),
    /// Say whether a path, a host or a variable is allowed, and by which rule
    Why {
        /// With none, show the latest denials
        #[arg(value_name = "PATH|HOST|env:NAME")]
        subject: Option<OsString>,
    },
    /// Show the files that sessions set aside, and settle them
    Review(ReviewArgs),
    /// Check the project of a session that has just been killed. Its shim runs this.
    #[command(hide = true)]
    SettleKilled { session: String, other_trees: Vec<PathBuf> },
    /// Make and check frozen copies of a tree
    #[command(subcommand)]
    Snapshot(SnapshotCommand),
    /// Confine MCP servers, and pin what they say
    #[command(subcommand)]
    Mcp(McpCommand),
    /// Show this project's events
    Log(LogArgs),
    /// Be the system proxy, to show and block what desktop agents reach
    #[command(subcommand)]
    Takeover(TakeoverCommand),
    /// Check this machine and this project, and say what to do about each fault
    Doctor(DoctorArgs),
    /// Print completions for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Debug, Args)]
pub struct HostArgs {
    /// Hosts, patterns, URLs or git addresses
    #[arg(required = true, value_name = "HOST[:PORT]|URL")]
    pub hosts: Vec<String>,
    #[command(flatten)]
    pub save: SaveArgs,
}

#[derive(Debug, Subcommand)]
pub enum AgentCommand {
    /// Test that the session answers, and that Airlock's files and your secrets are out of reach
    Check,
    /// Print a few lines that tell the agent its tools and hosts
    Hook {
        /// What reads them
        #[arg(value_enum)]
        format: HookFormat,
        /// Print the entry for the agent's settings instead
        #[arg(long)]
        print_settings: bool,
    },
    /// Stand in for one of the desktop's commands. The sandbox's scripts run this.
    #[command(hide = true, disable_help_flag = true)]
    Desktop {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true, required = true)]
        command: Vec<String>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum HookFormat {
    /// JSON for Claude Code's SessionStart hook
    ClaudeCode,
    /// Plain text
    Text,
}

#[derive(Debug, Args)]
pub struct LogArgs {
    /// Print JSON Lines
    #[arg(long)]
    pub json: bool,
    /// Wait for more
    #[arg(long, short)]
    pub follow: bool,
    /// Show what went through the system proxy instead
    #[arg(long)]
    pub takeover: bool,
}

#[derive(Debug, Subcommand)]
pub enum TakeoverCommand {
    /// Point the system's proxy settings at Airlock
    On {
        /// The port on loopback; 0 for any [default: 18431]
        #[arg(long, value_name = "N")]
        port: Option<u16>,
        /// gnome, kde, macos or windows [default: this session's]
        #[arg(long, value_name = "NAME")]
        desktop: Option<takeover::DesktopKind>,
    },
    /// Put the earlier settings back, and stop
    Off,
    /// Say how it stands
    Status(FormatArgs),
    /// Restore the settings if a crash has left them. It runs at login
    Repair,
}

#[derive(Debug, Args)]
pub struct DoctorArgs {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// First end any takeover, and put the earlier proxy settings back
    #[arg(long)]
    pub reset_network: bool,
    /// First install the AppArmor profile that lets Airlock use namespaces. It runs sudo
    #[arg(long, conflicts_with_all = ["json", "reset_record"])]
    pub install_apparmor: bool,
    /// Only rename this record of Airlock's, which cannot be read, and go on without it
    #[arg(long, value_name = "PATH", conflicts_with_all = ["json", "reset_network"])]
    pub reset_record: Option<PathBuf>,
}

#[derive(Debug, Subcommand)]
pub enum DaemonCommand {
    /// Start this project's daemon, and return once it serves
    Start,
    /// Be the daemon, in the foreground
    Run,
    /// Stop it, and return once it has exited
    Stop,
    /// Stop it and start it, with the config as it is now
    Restart,
    /// Print the `export` lines that lead an agent to it
    Env,
}

#[derive(Debug, Subcommand)]
pub enum SnapshotCommand {
    /// Copy a tree, and print the copy's path
    Create(TreeArgs),
    /// Check a copy against its manifest
    Verify {
        /// The path that `create` printed
        #[arg(value_name = "SNAP")]
        copy: PathBuf,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Delete a copy
    Remove {
        /// The path that `create` printed
        #[arg(value_name = "SNAP")]
        copy: PathBuf,
    },
    /// Run a command, unconfined, with a copy that is checked when all its processes have exited
    Run {
        #[command(flatten)]
        tree: TreeArgs,
        /// The variable that gets the copy's path
        #[arg(long, value_name = "NAME", value_parser = parse_variable_name)]
        env: VarName,
        /// The command and its arguments
        #[arg(required = true, last = true, value_name = "CMD")]
        command: Vec<OsString>,
    },
}

#[derive(Debug, Args)]
pub struct TreeArgs {
    /// The tree to copy
    #[arg(value_name = "DIR")]
    pub directory: PathBuf,
    /// Leave out what matches, as in .gitignore
    #[arg(long, value_name = "PATTERN")]
    pub exclude: Vec<String>,
}

#[derive(Debug, Args)]
pub struct ReviewArgs {
    /// Put them back in the project
    #[arg(long, conflicts_with = "discard")]
    pub keep: bool,
    /// Delete them
    #[arg(long)]
    pub discard: bool,
    /// Only these files, or those beneath them
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
}

/// The arguments of `init`.
#[derive(Debug, Args)]
pub struct InitArgs {
    /// Write no airlock.toml, and only offer your package registries, with routes for their tokens
    #[arg(long)]
    pub mirrors: bool,
}

#[derive(Debug, Args)]
pub struct RunArgs {
    /// claude, codex, gemini, opencode, copilot, aider, goose, pi, one of your `[profiles]`, or none [default: by the command's name]
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// Let the command read this path too
    #[arg(long, value_name = "PATH")]
    pub allow_read: Vec<PathBuf>,
    /// Let the command write this path too
    #[arg(long, value_name = "PATH")]
    pub allow_write: Vec<PathBuf>,
    /// Let the command connect to this host too
    #[arg(long, value_name = "HOST[:PORT]")]
    pub allow_host: Vec<String>,
    /// Make the sandbox's PORT answer on this machine, at the same port or at HOST
    #[arg(long, value_name = "[HOST:]PORT")]
    pub publish: Vec<PublishedPort>,
    /// Let the command reach this port of this machine, or a range such as 8000-8010
    #[arg(long, value_name = "PORT")]
    pub host_port: Vec<PortRange>,
    /// Let the command inherit this variable too
    #[arg(long, value_name = "NAME")]
    pub passthrough_env: Vec<String>,
    /// auto, namespaces, landlock or seatbelt
    #[arg(long, value_name = "NAME")]
    pub backend: Option<Backend>,
    /// Save the project first, so that `airlock undo` works [default: under an agent's profile]
    #[arg(long, overrides_with = "no_checkpoint")]
    pub checkpoint: bool,
    /// Do not save the project first
    #[arg(long, overrides_with = "checkpoint")]
    pub no_checkpoint: bool,
    /// Work on a copy of the project, or go on with the copy of this name
    #[arg(long, value_name = "NAME")]
    pub draft: Option<DraftName>,
    /// Serve an editor that speaks the Agent Client Protocol on standard input and output
    #[arg(long)]
    pub acp: bool,
    /// Show the plan, and run nothing
    #[arg(long)]
    pub dry_run: bool,
    /// The command and its arguments [default: the agent that --profile names]
    #[arg(required_unless_present = "profile", trailing_var_arg = true, value_name = "CMD")]
    pub command: Vec<OsString>,
}

#[derive(Debug, Args)]
#[group(multiple = false)]
pub struct TrustArgs {
    /// Approve without asking
    #[arg(long, short)]
    pub yes: bool,
    /// Only say whether everything is approved
    #[arg(long)]
    pub status: bool,
    /// Forget this project's approvals
    #[arg(long)]
    pub revoke: bool,
}

#[derive(Debug, Args)]
#[group(multiple = false)]
pub struct ConfigArgs {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Print a JSON Schema of config files, for editors
    #[arg(long)]
    pub schema: bool,
}

#[derive(Debug, Subcommand)]
pub enum McpCommand {
    /// Relay one server on standard input and output, confined and pinned
    Run(McpRunArgs),
    /// Make your clients start their servers through Airlock
    Enable(RewrapArgs),
    /// Put your clients' configs back
    Disable(RewrapArgs),
    /// Show each client's servers, and the pins
    Status(FormatArgs),
    /// Review what a server has changed, and pin it
    Accept(AcceptArgs),
}

#[derive(Debug, Args)]
pub struct McpRunArgs {
    /// The server's name, as in [mcp.NAME]
    #[arg(value_parser = parse_server_name)]
    pub name: Name,
    /// The hash of its command and policy, as you approved them
    #[arg(long, value_name = "H")]
    pub profile_hash: Option<String>,
    /// A remote server, over streamable HTTP
    #[arg(long, conflicts_with = "command")]
    pub url: Option<String>,
    /// A header for it, in which {NAME} stands for a variable
    #[arg(long, requires = "url", value_name = "NAME: VALUE")]
    pub header: Vec<String>,
    /// The server's command [default: the one that is declared]
    #[arg(last = true, value_name = "CMD")]
    pub command: Vec<OsString>,
}

#[derive(Debug, Args)]
pub struct RewrapArgs {
    /// Only this client: claude-code, claude-desktop, cursor, vscode, windsurf, gemini, codex, zed or opencode
    #[arg(long, value_name = "C")]
    pub client: Vec<mcp_guard::Client>,
    /// Also this project's checked-in files, such as .mcp.json
    #[arg(long)]
    pub project: bool,
    /// Show the changes, and make none
    #[arg(long)]
    pub dry_run: bool,
    /// Go ahead without asking
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Debug, Args)]
pub struct AcceptArgs {
    /// The server
    #[arg(value_parser = parse_server_name)]
    pub name: Name,
    /// Accept without asking
    #[arg(long, short)]
    pub yes: bool,
    /// Delete its pins instead, so that its next use is its first
    #[arg(long)]
    pub forget: bool,
}

fn parse_variable_name(text: &str) -> Result<VarName, String> {
    text.to_owned().try_into()
}

fn parse_server_name(text: &str) -> Result<Name, String> {
    text.to_owned().try_into()
}
