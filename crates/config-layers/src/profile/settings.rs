//! An agent's settings files, and what is known of their keys.

use std::path::PathBuf;

use records::HostPattern;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::home_path;
use crate::schema::Parsed;

/// A JSON, TOML or YAML settings file, and the keys of it that are copied. No other key is.
///
/// A key is written with dots. `*` stands for any text within one part, and a last `**` for all
/// that is beneath. A part `{project}` stands for a path of this project, and `{above}` for such a
/// path or a directory above it.
#[derive(Debug, Default, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SettingsFile {
    /// The file. Its name may have a `*`.
    #[serde(deserialize_with = "home_path::one")]
    pub path: PathBuf,
    /// Other files that the agent reads in the same way.
    #[serde(deserialize_with = "home_path::list")]
    pub also: Vec<PathBuf>,
    /// Options of the agent's whose value names a second file of this kind.
    pub layer_options: Vec<String>,
    /// That file, with `{layer}` in place of the name.
    #[serde(deserialize_with = "home_path::one")]
    pub layer_path: PathBuf,

    /// Keys that are copied if they are on or off.
    pub switches: Vec<String>,
    /// Keys that are copied if they are numbers.
    pub numbers: Vec<String>,
    /// Keys for names and prose.
    pub values: Vec<String>,
    /// Keys for URLs, which are copied if they have no account and no query.
    pub addresses: Vec<String>,
    /// Keys that are copied if they only name a variable.
    pub references: Vec<String>,
    /// Keys that may name instructions, skills or code. What they name is shown read-only.
    pub paths: Vec<String>,
    /// Keys that name a plugin's directory, which is shown read-only.
    pub plugins: Vec<String>,
    /// Keys that name more directories to work in. The user is told of one that is not granted.
    pub directories: Vec<String>,
    /// Keys that name a project. A table in which one names another project is not copied.
    pub owners: Vec<String>,
    /// Lists with the last characters of API keys. The stand-in's take the place of its key's.
    pub key_endings: Vec<String>,
    /// Tables whose keys start with the path of one of the agent's own files.
    pub keyed_by_path: Vec<String>,

    /// Hooks, or lists of them. Each is copied whole unless it may quote a secret, and its scripts
    /// are shown read-only.
    pub hooks: Vec<String>,
    /// Keys that guard against the agent. If a part of one cannot come, the launch is refused.
    pub guards: Vec<String>,
    /// Tables of MCP servers.
    pub servers: Vec<String>,

    /// Lists of rules that allow. A rule that may quote a secret is left out.
    pub grants: Vec<String>,
    /// Lists of rules that forbid or ask. A rule that may quote a secret is widened.
    pub prohibitions: Vec<String>,
    /// Rules of both kinds in one table, in which the last that matches counts.
    pub rule_tables: Vec<String>,
    /// The keys of the agent's own sandbox. What they forbid, Airlock's sandbox does.
    pub sandbox: Option<OwnSandbox>,
    /// A setting under which the agent may write nothing. With it, the launch is refused.
    pub read_only_mode: Option<ReadOnlyMode>,
    /// Keys that are copied again at each start, as hooks, servers and prohibitions are.
    pub restored: Vec<String>,
    /// Keys that mean nothing in a sandbox, so that the user need not hear of them.
    pub ignored: Vec<String>,
    /// What is set in the copy, whatever the user has.
    pub set: Vec<FixedSetting>,
}

/// The keys of an agent's own sandbox.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct OwnSandbox {
    /// The switch that turns it on.
    pub enabled_by: String,
    /// The list of the paths that cannot be read in it.
    pub unreadable: String,
    /// The list of the paths that cannot be written in it.
    pub read_only: String,
    /// The list of the hosts that cannot be reached from it.
    pub denied_hosts: String,
}

/// A setting under which an agent may write nothing.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ReadOnlyMode {
    /// Its key.
    pub key: String,
    /// The value that means so.
    pub value: String,
    /// The agent's arguments that outrank it.
    pub lifted_by: Vec<String>,
}

/// A value that an agent needs in a sandbox.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct FixedSetting {
    /// The key.
    pub key: String,
    /// Its value. A list is added to the user's, and so is text with `{briefing}` in it.
    pub value: Value,
    /// It is not set if the user's file has this key.
    pub unless: Option<String>,
    /// The hosts that the agent then tries unasked.
    #[serde(default)]
    otherwise_expects: Vec<Parsed<HostPattern>>,
}

impl FixedSetting {
    /// The hosts that the agent tries unasked if this is not set.
    pub fn hosts_expected_without(&self) -> impl Iterator<Item = &HostPattern> {
        self.otherwise_expects.iter().map(|host| &host.0)
    }
}

/// A way in which a setting takes its value from elsewhere.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Expansion {
    /// A variable, perhaps with a default after `:-`.
    #[serde(rename = "${NAME}")]
    Braces,
    /// A variable.
    #[serde(rename = "$NAME")]
    Dollar,
    /// A variable.
    #[serde(rename = "{env:NAME}")]
    Env,
    /// A file's contents.
    #[serde(rename = "{file:PATH}")]
    File,
    /// The output of the rest of the value, as a shell command.
    #[serde(rename = "!COMMAND")]
    Command,
}

/// How an agent's MCP servers are written.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ServerFormat {
    /// The files of servers that the agent reads in each directory above the project. They are named.
    #[serde(deserialize_with = "home_path::list")]
    pub above: Vec<PathBuf>,
    /// The entry with which the agent reaches a server through the session. `{name}` stands for
    /// Airlock's name for it. The default has `command` and `args`.
    pub relay: Map<String, Value>,
    /// The keys of an entry that are copied, such as those that restrict its tools.
    pub kept: Vec<String>,
    /// Types of entry that are parts of the agent itself, and are copied as they are.
    pub own_types: Vec<String>,
    /// Files in which the agent keeps its sign-ins to remote servers.
    #[serde(deserialize_with = "home_path::list")]
    pub sign_ins: Vec<PathBuf>,
}
