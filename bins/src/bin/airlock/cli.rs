//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use airlock::SelectionFlags;
use clap::{Args, Parser, Subcommand};
use config_layers::{Backend, Name, VarName};

/// Run coding agents without handing over your keys, home directory or network.
#[derive(Debug, Parser)]
#[command(name = "airlock", version = records::VERSION)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) selection: SelectionFlags,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Run a command in a sandbox
    Run(Run),
    /// Write a starter airlock.toml for this project
    Init,
    /// Review the project's config files, and approve them
    Trust(Trust),
    /// Show the merged config, and where each value came from
    Config(Config),
    /// Run one of the session's tools
    Exec {
        /// The tool and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "TOOL")]
        command: Vec<OsString>,
    },
    /// List the session's tools
    List(Json),
    /// Serve tools to an agent that runs under another harness
    #[command(subcommand)]
    Daemon(Daemon),
    /// Show the sessions that are running
    Status(Json),
    /// Open a host for this project's running sessions
    Allow {
        /// The host, or a pattern
        #[arg(value_name = "HOST[:PORT]")]
        host: String,
        /// Also add it to airlock.local.toml
        #[arg(long)]
        save: bool,
    },
    /// Say whether a path or host is allowed, and by which rule
    Why {
        /// With none, show the latest denials
        #[arg(value_name = "PATH|HOST")]
        subject: Option<OsString>,
    },
    /// Show the files that sessions set aside, and settle them
    Review(Review),
    /// Check the project of a session that has just been killed. Its shim runs this.
    #[command(hide = true)]
    SettleKilled { session: String, other_trees: Vec<PathBuf> },
    /// Make and check frozen copies of a tree
    #[command(subcommand)]
    Snapshot(Snapshot),
    /// Confine MCP servers, and pin what they say
    #[command(subcommand)]
    Mcp(Mcp),
    /// Show this project's events
    Log {
        /// Print JSON Lines
        #[arg(long)]
        json: bool,
        /// Wait for more
        #[arg(long, short)]
        follow: bool,
        /// Show what went through the system proxy instead
        #[arg(long)]
        takeover: bool,
    },
    /// Be the system proxy, to show and block what desktop agents reach
    #[command(subcommand)]
    Takeover(Takeover),
    /// Check this machine and this project, and say what to do about each fault
    Doctor(Doctor),
    /// Print completions for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Debug, Subcommand)]
pub(crate) enum Takeover {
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
    Status(Json),
    /// Restore the settings if a crash has left them. It runs at login
    Repair,
}

#[derive(Debug, Args)]
pub(crate) struct Doctor {
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
    /// First end any takeover, and put the earlier proxy settings back
    #[arg(long)]
    pub(crate) reset_network: bool,
    /// Only rename this record of Airlock's, which cannot be read, and go on without it
    #[arg(long, value_name = "PATH", conflicts_with_all = ["json", "reset_network"])]
    pub(crate) reset_record: Option<PathBuf>,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Daemon {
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
pub(crate) enum Snapshot {
    /// Copy a tree, and print the copy's path
    Create(Tree),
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
        tree: Tree,
        /// The variable that gets the copy's path
        #[arg(long, value_name = "NAME", value_parser = |name: &str| VarName::try_from(name.to_owned()))]
        env: VarName,
        /// The command and its arguments
        #[arg(required = true, last = true, value_name = "CMD")]
        command: Vec<OsString>,
    },
}

#[derive(Debug, Args)]
pub(crate) struct Tree {
    /// The tree to copy
    #[arg(value_name = "DIR")]
    pub(crate) directory: PathBuf,
    /// Leave out what matches, as in .gitignore
    #[arg(long, value_name = "PATTERN")]
    pub(crate) exclude: Vec<String>,
}

#[derive(Debug, Args)]
pub(crate) struct Review {
    /// Put them back in the project
    #[arg(long, conflicts_with = "discard")]
    pub(crate) keep: bool,
    /// Delete them
    #[arg(long)]
    pub(crate) discard: bool,
    /// Only these files, or those beneath them
    #[arg(value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
}

#[derive(Debug, Args)]
pub(crate) struct Json {
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Run {
    /// claude, codex, gemini, opencode or none [default: by the command's name]
    #[arg(long, value_name = "NAME")]
    pub(crate) profile: Option<String>,
    /// Let the command read this path too
    #[arg(long, value_name = "PATH")]
    pub(crate) allow_read: Vec<PathBuf>,
    /// Let the command write this path too
    #[arg(long, value_name = "PATH")]
    pub(crate) allow_write: Vec<PathBuf>,
    /// Let the command connect to this host too
    #[arg(long, value_name = "HOST[:PORT]")]
    pub(crate) allow_host: Vec<String>,
    /// Let the command inherit this variable too
    #[arg(long, value_name = "NAME")]
    pub(crate) passthrough_env: Vec<String>,
    /// auto, namespaces, landlock or seatbelt
    #[arg(long, value_name = "NAME")]
    pub(crate) backend: Option<Backend>,
    /// Show the plan, and run nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    pub(crate) command: Vec<OsString>,
}

#[derive(Debug, Args)]
#[group(multiple = false)]
pub(crate) struct Trust {
    /// Approve without asking
    #[arg(long, short)]
    pub(crate) yes: bool,
    /// Only say whether everything is approved
    #[arg(long)]
    pub(crate) status: bool,
    /// Forget this project's approvals
    #[arg(long)]
    pub(crate) revoke: bool,
}

#[derive(Debug, Args)]
#[group(multiple = false)]
pub(crate) struct Config {
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
    /// Print a JSON Schema of config files, for editors
    #[arg(long)]
    pub(crate) schema: bool,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Mcp {
    /// Relay one server on standard input and output, confined and pinned
    Run(McpRun),
    /// Make your clients start their servers through Airlock
    Enable(Rewrap),
    /// Put your clients' configs back
    Disable(Rewrap),
    /// Show each client's servers, and the pins
    Status(Json),
    /// Review what a server has changed, and pin it
    Accept {
        /// The server
        #[arg(value_parser = name)]
        name: Name,
        /// Accept without asking
        #[arg(long, short)]
        yes: bool,
        /// Delete its pins instead, so that its next use is its first
        #[arg(long)]
        forget: bool,
    },
}

#[derive(Debug, Args)]
pub(crate) struct McpRun {
    /// The server's name, as in [mcp.NAME]
    #[arg(value_parser = name)]
    pub(crate) name: Name,
    /// The hash of its command and policy, as you approved them
    #[arg(long, value_name = "H")]
    pub(crate) profile_hash: Option<String>,
    /// A remote server, over streamable HTTP
    #[arg(long, conflicts_with = "command")]
    pub(crate) url: Option<String>,
    /// A header for it, in which {NAME} stands for a variable
    #[arg(long, requires = "url", value_name = "NAME: VALUE")]
    pub(crate) header: Vec<String>,
    /// The server's command [default: the one that is declared]
    #[arg(last = true, value_name = "CMD")]
    pub(crate) command: Vec<OsString>,
}

#[derive(Debug, Args)]
pub(crate) struct Rewrap {
    /// Only this client: claude-code, claude-desktop, cursor, vscode, windsurf, gemini, codex, zed or opencode
    #[arg(long, value_name = "C")]
    pub(crate) client: Vec<mcp_guard::Client>,
    /// Also this project's checked-in files, such as .mcp.json
    #[arg(long)]
    pub(crate) project: bool,
    /// Show the changes, and make none
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Go ahead without asking
    #[arg(long, short)]
    pub(crate) yes: bool,
}

fn name(text: &str) -> Result<Name, String> {
    text.to_owned().try_into()
}
