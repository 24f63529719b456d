//! What one server's entry in a client's config says.

use std::path::{Path, PathBuf};

use super::edit::CommandNodes;
use super::tree::Node;

const HASH_FLAG: &str = "--profile-hash";

/// The keys that lead from the top of a config file to a value.
pub type KeyPath = Vec<String>;

/// One server in a client's config.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerEntry {
    /// Where the entry is in the file. The last key is the client's name for the server.
    pub key_path: KeyPath,
    /// The project that it is for, if the file says so.
    pub project: Option<PathBuf>,
    /// The local program that it starts, or why it cannot be wrapped.
    pub command: Result<ServerCommand, &'static str>,
}

/// A local program that an entry starts.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerCommand {
    /// The server's own program and arguments, without any wrapping.
    pub argv: Vec<String>,
    /// The call of Airlock that stands before them, if the entry is wrapped.
    pub wrapping: Option<Wrapping>,
    /// The names of the environment variables that the client sets for it.
    pub variables: Vec<String>,
    /// Those variables whose values are written in the entry, each with its value.
    pub values: Vec<(String, String)>,
    /// Whether the client reads more variables from a file.
    pub has_env_file: bool,
    /// The working directory that the entry names.
    pub directory: Option<String>,
    /// Whether the entry has a list of arguments, if only an empty one.
    pub has_args: bool,
}

/// The words that make an entry start its server through Airlock:
/// `PROGRAM mcp run NAME [--profile-hash HASH] --`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wrapping {
    /// Airlock's path.
    pub program: String,
    /// Airlock's name for the server.
    pub name: String,
    /// The hash of the server's command and policy.
    pub hash: Option<String>,
}

impl ServerEntry {
    /// The client's name for the server.
    pub fn label(&self) -> &str {
        self.key_path.last().map_or("", String::as_str)
    }

    pub(super) fn read(key_path: KeyPath, node: &Node) -> Self {
        // Only Claude Code's `projects.PATH.mcpServers.NAME` has four keys.
        let project = match key_path.as_slice() {
            [_, project, _, _] => Some(PathBuf::from(project)),
            _ => None,
        };
        Self { key_path, project, command: ServerCommand::read(node) }
    }
}

impl ServerCommand {
    /// The command that an entry spells with these words, or why it cannot be wrapped. It has no
    /// variables and no working directory.
    pub fn from_words(mut argv: Vec<String>) -> Result<Self, &'static str> {
        if argv.first().is_none_or(String::is_empty) {
            return Err("its command is not a list of words");
        }
        let wrapping = Wrapping::at_start_of(&argv);
        if let Some(wrapping) = &wrapping {
            argv.drain(..wrapping.argv().len());
        }
        if argv.first().is_some_and(|program| is_airlock(program)) {
            return Err("it starts Airlock in a way of its own");
        }
        Ok(Self {
            has_args: argv.len() > 1,
            argv,
            wrapping,
            variables: Vec::new(),
            values: Vec::new(),
            has_env_file: false,
            directory: None,
        })
    }

    pub(super) fn read(entry: &Node) -> Result<Self, &'static str> {
        let command = CommandNodes::of(entry).ok_or("it is a remote server")?;
        let bare = Self::from_words(command.argv().unwrap_or_default())?;

        let mut variables = Vec::new();
        let mut values = Vec::new();
        for key in ["env", "environment"] {
            let Some(table) = command.table.get(key) else { continue };
            for member in table.members() {
                variables.push(member.key.clone());
                if let Some(value) = member.node.as_str() {
                    values.push((member.key.clone(), value.to_owned()));
                }
            }
        }
        // Codex lists the variables that it forwards, each as a name or as a table with a `name`.
        for item in entry.get("env_vars").and_then(Node::as_array).unwrap_or_default() {
            if let Some(name) = item.get("name").unwrap_or(item).as_str() {
                variables.push(name.to_owned());
            }
        }

        Ok(Self {
            variables,
            values,
            has_env_file: entry.get("envFile").is_some(),
            directory: entry.get("cwd").and_then(Node::as_str).map(str::to_owned),
            has_args: command.args.is_some(),
            ..bare
        })
    }
}

impl Wrapping {
    pub(super) fn argv(&self) -> Vec<String> {
        let mut argv = vec![self.program.as_str(), "mcp", "run", &self.name];
        if let Some(hash) = &self.hash {
            argv.extend([HASH_FLAG, hash]);
        }
        argv.push("--");
        argv.into_iter().map(str::to_owned).collect()
    }

    /// The wrapping that `argv` starts with, if a command follows it.
    fn at_start_of(argv: &[String]) -> Option<Self> {
        let argv: Vec<&str> = argv.iter().map(String::as_str).collect();
        let [program, "mcp", "run", name, rest @ ..] = argv.as_slice() else { return None };
        if !is_airlock(program) {
            return None;
        }
        let hash = match rest {
            [HASH_FLAG, hash, "--", _, ..] => Some((*hash).to_owned()),
            ["--", _, ..] => None,
            _ => return None,
        };
        Some(Self { program: (*program).to_owned(), name: (*name).to_owned(), hash })
    }
}

fn is_airlock(program: &str) -> bool {
    Path::new(program).ends_with("airlock")
}
