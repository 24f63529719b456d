//! The arguments of the commands that steer a running session, and of `ask`.

use std::ffi::OsString;
use std::path::PathBuf;

use broker::{Reach, RequestId};
use clap::{ArgGroup, Args};
use config_layers::{PortRange, PublishedPort};

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("what").required(true).multiple(true))]
pub struct AllowArgs {
    /// Hosts, patterns, URLs or git addresses, or the ids of requests to say yes to
    #[arg(group = "what", value_name = "HOST[:PORT]|URL|ID")]
    pub hosts: Vec<String>,
    /// Let the agent read this path
    #[arg(long, group = "what", value_name = "PATH")]
    pub read: Vec<PathBuf>,
    /// Let the agent write this path
    #[arg(long, group = "what", value_name = "PATH")]
    pub write: Vec<PathBuf>,
    /// Make the sandbox's PORT answer on this machine, at the same port or at HOST
    #[arg(long, group = "what", value_name = "[HOST:]PORT")]
    pub publish: Vec<PublishedPort>,
    /// Let the agent reach this port of this machine, or a range such as 8000-8010
    #[arg(long, group = "what", value_name = "PORT")]
    pub host_port: Vec<PortRange>,
    /// Take back these hosts or ports instead, and end their connections
    #[arg(long)]
    pub revoke: bool,
    /// Only for this session [default: all of the project's]
    #[arg(long, value_name = "SESSION", conflicts_with_all = ["save", "global"])]
    pub session: Option<String>,
    #[command(flatten)]
    pub save: SaveArgs,
}

#[derive(Debug, Args)]
pub struct SaveArgs {
    /// Also save it in airlock.local.toml
    #[arg(long)]
    save: bool,
    /// Also save it in the global config, for every project
    #[arg(long, conflicts_with = "save")]
    global: bool,
}

impl SaveArgs {
    pub fn reach(&self) -> Reach {
        if self.global {
            Reach::Global
        } else if self.save {
            Reach::Project
        } else {
            Reach::Running
        }
    }
}

#[derive(Debug, Args)]
pub struct SessionArgs {
    /// Its id from `airlock status`, or the start of that [default: the project's only one]
    pub session: Option<String>,
}

#[derive(Debug, Args)]
pub struct ShellArgs {
    #[command(flatten)]
    pub session: SessionArgs,
    /// The command and its arguments [default: your shell]
    #[arg(last = true, value_name = "CMD")]
    pub command: Vec<OsString>,
}

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("what").required(true))]
pub struct AskArgs {
    /// A host to connect to, or a URL
    #[arg(group = "what", value_name = "HOST[:PORT]")]
    pub host: Option<String>,
    /// A path to read
    #[arg(long, group = "what", value_name = "PATH")]
    pub read: Option<PathBuf>,
    /// A path to write
    #[arg(long, group = "what", value_name = "PATH")]
    pub write: Option<PathBuf>,
    /// Why the task needs it, in one sentence
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub reason: OsString,
    /// Give up after this many seconds, if that is sooner than Airlock would
    #[arg(long, value_name = "SECONDS")]
    pub timeout: Option<u64>,
}

#[derive(Debug, Args)]
pub struct PendingArgs {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Wait for more. On a terminal, answer each with one key
    #[arg(long, short)]
    pub follow: bool,
    /// Print the whole body or input of this request
    #[arg(long, value_name = "ID", conflicts_with_all = ["json", "follow"])]
    pub body: Option<RequestId>,
}

#[derive(Debug, Args)]
pub struct RefuseArgs {
    /// The requests, as `airlock pending` lists them
    #[arg(required = true, value_name = "ID")]
    pub ids: Vec<RequestId>,
}
