//! The agent's files that are more than settings: its rules, its plugins and its conversations.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::home_path;

/// Files of rules that allow and forbid commands. They are copied at each start.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RuleFiles {
    /// The files. A part of the path may have a `*`.
    #[serde(deserialize_with = "home_path::one")]
    pub path: PathBuf,
    /// The text with which the first line of each rule begins.
    pub starts: String,
    /// A rule that has one of these in quotes is a prohibition. Any other only allows.
    pub forbids: Vec<String>,
    /// The quoted words in a rule that are the agent's own, and no part of a command.
    #[serde(default)]
    pub keywords: Vec<String>,
}

/// The agent's plugins, which are shown read-only.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Plugins {
    /// Each plugin's directory. A part of a path may have a `*`.
    #[serde(deserialize_with = "home_path::list")]
    pub paths: Vec<PathBuf>,
    /// The key of the table in the settings that turns each plugin on or off, by its name.
    pub enabled_by: Option<String>,
    /// The JSON files in a plugin that define MCP servers.
    #[serde(deserialize_with = "home_path::list")]
    pub server_files: Vec<PathBuf>,
    /// The JSON files in a plugin that define hooks, by event, under the key `hooks`.
    #[serde(deserialize_with = "home_path::list")]
    pub hook_files: Vec<PathBuf>,
    /// The keys, in those files and in the project's settings, whose hooks can stop the agent.
    pub guards: Vec<String>,
    /// In those files, the variables that stand for the plugin's directory.
    pub root_variables: Vec<String>,
}

/// One kind of conversation or memory. Those of this project are copied into the private home.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Conversations {
    /// The file or directory of each. A part may have a `*`. `{dashed}` stands for the project's
    /// path with a dash for each symbol, `{dashed_main}` for that of its main checkout, and
    /// `{sha256}` for the digest of its path.
    #[serde(deserialize_with = "home_path::one")]
    pub path: PathBuf,
    /// The file in such a directory that says which project it belongs to.
    pub owner_file: Option<PathBuf>,
    /// The key whose value is the project's directory. With none, that is the whole of the file.
    pub owner_key: Option<String>,
    /// The parts of such a directory that are copied. With none, all of it is.
    pub parts: Vec<String>,
    /// How the agent stores them.
    pub layout: ConversationLayout,
    /// Indexes that the agent builds again if they are missing, and would not add a copy to.
    #[serde(deserialize_with = "home_path::list")]
    pub indexes: Vec<PathBuf>,
}

/// How an agent stores its conversations.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ConversationLayout {
    /// Each has a file or a directory of its own.
    #[default]
    Separate,
    /// Each project has one directory, whose name differs from one home to another.
    ByProject,
    /// All projects share one file, and each line says which it belongs to.
    Lines,
}
