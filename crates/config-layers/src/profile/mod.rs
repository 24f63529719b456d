//! What an agent needs from its sandbox, and which parts of the user's set-up come along.
//!
//! The built-in profiles are in `profiles/`, and the user's own are `[profiles]` in the global
//! config. Both have the same keys. The doc comments here are the JSON Schema's descriptions.

mod files;
mod home_path;
mod login;
mod provider;
mod registry;
mod settings;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use records::HostPattern;
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::files::{ConversationLayout, Conversations, Plugins, RuleFiles};
pub use self::login::{LoginFile, OAuth, UrlPattern};
pub use self::provider::{
    ApiKey, HeaderVariable, OwnVariables, Provider, ProviderTable, StoredKey, Switch, TokenCommand,
};
pub(crate) use self::registry::UserProfiles;
pub use self::settings::{Expansion, FixedSetting, ServerFormat, SettingsFile};
use crate::schema::Parsed;
use crate::values::RequestRule;
use crate::{Name, VarName};

/// One agent's profile. Its paths are relative to the home directory.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Profile {
    /// The profile's name. It is empty for a command that has no profile.
    #[serde(skip)]
    pub name: String,
    /// The profile that this one adds to, or "none". The default is the built-in one of this name.
    extends: Option<Name>,
    /// What `run --profile NAME` starts when it is given no command.
    pub command: Vec<String>,
    /// Arguments to put before the user's own, when the command is the agent itself.
    pub args: Vec<String>,
    /// The hosts that the agent needs.
    hosts: Vec<Parsed<HostPattern>>,
    /// Hosts of which it needs only these requests, unless the config allows them.
    limited_hosts: BTreeMap<Parsed<HostPattern>, Vec<RequestRule>>,
    /// Hosts that the agent tries unasked. They stay closed, and their refusal is not reported.
    expected_hosts: Vec<Parsed<HostPattern>>,
    /// Ports inside that a browser on the host calls back to, to finish signing in.
    pub callback_ports: Vec<u16>,

    /// Variables that the agent inherits.
    pub passthrough_env: Vec<VarName>,
    /// Variables to set, unless the config sets them. `{briefing}` stands for the lines that tell
    /// the model of its sandbox.
    pub env: BTreeMap<VarName, String>,
    /// The variables that configure the agent.
    pub variables: OwnVariables,
    /// The agent's API keys. It gets a stand-in for each one that the user has.
    pub keys: Vec<ApiKey>,
    /// What else chooses where the agent's requests go.
    pub provider: Provider,

    /// Variables that move one of the agent's directories out of the home.
    pub moved_by: BTreeMap<VarName, PathBuf>,
    /// Skills and commands, which are shown read-only. Here and below, a path may have a `*`.
    #[serde(deserialize_with = "home_path::list")]
    pub read: Vec<PathBuf>,
    /// Directories of scripts and packages, which are shown read-only.
    #[serde(deserialize_with = "home_path::list")]
    pub scripts: Vec<PathBuf>,
    /// Instruction files, or directories of them. They are shown with the files that they import.
    #[serde(deserialize_with = "home_path::list")]
    pub instructions: Vec<PathBuf>,
    /// The instruction files that the agent reads in each directory above the project.
    #[serde(deserialize_with = "home_path::list")]
    pub instructions_above: Vec<PathBuf>,
    /// Whether the agent ignores instructions that are links out of its own directory. Where they
    /// cannot be mounted in place, it then gets copies.
    pub refuses_links: bool,
    /// Files of rules that allow and forbid commands.
    pub rules: Vec<RuleFiles>,
    /// The agent's plugins.
    pub plugins: Plugins,
    /// Where the agent keeps its conversations and its memory.
    pub conversations: Vec<Conversations>,
    /// Files that cannot come along, each with a sentence on what to do instead.
    #[serde(deserialize_with = "home_path::keys")]
    pub stays_outside: BTreeMap<PathBuf, String>,
    /// Files to write in the private home, each with its text, which may have `{briefing}`.
    #[serde(deserialize_with = "home_path::keys")]
    pub files: BTreeMap<PathBuf, String>,
    /// The agent's options whose values are more directories to work in.
    pub directory_options: Vec<String>,
    /// The agent's options whose values are files or directories to read.
    pub file_options: Vec<String>,
    /// Where the agent keeps its own state. The last part of each path may have a `*`.
    #[serde(deserialize_with = "home_path::list")]
    pub state: Vec<PathBuf>,

    /// Settings files, of which the private home gets a writable copy.
    pub settings: Vec<SettingsFile>,
    /// Keys of those files to copy as they are, though they may hold a secret.
    pub bring: Vec<String>,
    /// Keys of those files to leave outside, with no notice.
    pub skip: Vec<String>,
    /// Keys of hooks that guard against the agent, and that may fail inside. The launch goes on.
    pub optional_guards: Vec<String>,
    /// The ways in which those files refer to a variable or a file.
    pub expansions: Vec<Expansion>,
    /// How the agent's MCP servers are written.
    pub servers: ServerFormat,

    /// Files of the private home that hold the agent's login, which follows it to other projects.
    pub login: Vec<LoginFile>,
    /// The first arguments of each command with which the user signs in or out.
    pub sign_in: Vec<Vec<String>>,
    /// How the agent gets and uses that login's tokens. With this, they stay outside the sandbox.
    pub oauth: Option<OAuth>,
}

impl Profile {
    /// The hosts that the agent needs.
    pub fn hosts(&self) -> impl Iterator<Item = &HostPattern> {
        self.hosts.iter().map(|host| &host.0)
    }

    /// The hosts of which the agent needs only some requests, each with the rules for those.
    pub fn limited_hosts(&self) -> impl Iterator<Item = (&HostPattern, Vec<String>)> {
        let texts = |rules: &[RequestRule]| rules.iter().map(ToString::to_string).collect();
        self.limited_hosts.iter().map(move |(host, rules)| (&host.0, texts(rules)))
    }

    /// The hosts that the agent tries unasked, and does without.
    pub fn expected_hosts(&self) -> impl Iterator<Item = &HostPattern> {
        self.expected_hosts.iter().map(|host| &host.0)
    }

    /// The agent's program, as the profile spells it.
    pub fn program(&self) -> &str {
        self.command.first().map_or(&self.name, String::as_str)
    }

    /// Whether a program with this file name is the agent itself, and no other under its profile.
    pub fn is_for_program(&self, file_name: &str) -> bool {
        Path::new(self.program()).file_name().is_some_and(|own| own == file_name)
    }
}
