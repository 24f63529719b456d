//! The MCP clients, and where each keeps its servers.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, io};

use records::Environment;

/// In the path to a table of servers, this stands for every key.
pub(super) const ANY_KEY: &str = "*";

/// A program that starts MCP servers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Client(&'static ClientSpec);

#[derive(Debug, PartialEq, Eq)]
struct ClientSpec {
    /// What `--client` accepts. The first is the name that is shown.
    names: &'static [&'static str],
    /// The user's config files, relative to the home directory. `CONFIG/` stands for the user's
    /// config directory, and `*` for every directory at that level.
    user_files: &'static [&'static str],
    /// A variable that names another directory for the first of `user_files`.
    directory_variable: Option<&'static str>,
    /// The config files that a project may have, relative to its root.
    project_files: &'static [&'static str],
    /// The keys that lead to each table of servers.
    server_tables: &'static [&'static [&'static str]],
}

const USUAL_TABLES: &[&[&str]] = &[&["mcpServers"]];

const CLIENTS: &[ClientSpec] = &[
    ClientSpec {
        names: &["claude-code", "claude"],
        user_files: &[".claude.json"],
        directory_variable: Some("CLAUDE_CONFIG_DIR"),
        project_files: &[".mcp.json"],
        server_tables: &[&["mcpServers"], &["projects", ANY_KEY, "mcpServers"]],
    },
    ClientSpec {
        names: &["claude-desktop"],
        user_files: &[
            "CONFIG/Claude/claude_desktop_config.json",
            "Library/Application Support/Claude/claude_desktop_config.json",
        ],
        directory_variable: None,
        project_files: &[],
        server_tables: USUAL_TABLES,
    },
    ClientSpec {
        names: &["cursor"],
        user_files: &[".cursor/mcp.json"],
        directory_variable: None,
        project_files: &[".cursor/mcp.json"],
        server_tables: USUAL_TABLES,
    },
    ClientSpec {
        names: &["vscode", "code"],
        user_files: &[
            "CONFIG/Code/User/mcp.json",
            "CONFIG/Code/User/profiles/*/mcp.json",
            "CONFIG/Code - Insiders/User/mcp.json",
            "CONFIG/Code - Insiders/User/profiles/*/mcp.json",
            "Library/Application Support/Code/User/mcp.json",
            "Library/Application Support/Code/User/profiles/*/mcp.json",
            "Library/Application Support/Code - Insiders/User/mcp.json",
        ],
        directory_variable: None,
        project_files: &[".vscode/mcp.json"],
        server_tables: &[&["servers"]],
    },
    ClientSpec {
        names: &["windsurf"],
        user_files: &[".codeium/windsurf/mcp_config.json", ".codeium/mcp_config.json"],
        directory_variable: None,
        project_files: &[],
        server_tables: USUAL_TABLES,
    },
    ClientSpec {
        names: &["gemini", "gemini-cli"],
        user_files: &[".gemini/settings.json"],
        directory_variable: None,
        project_files: &[".gemini/settings.json"],
        server_tables: USUAL_TABLES,
    },
    ClientSpec {
        names: &["codex"],
        user_files: &[".codex/config.toml"],
        directory_variable: Some("CODEX_HOME"),
        project_files: &[".codex/config.toml"],
        server_tables: &[&["mcp_servers"]],
    },
    ClientSpec {
        names: &["zed"],
        user_files: &["CONFIG/zed/settings.json"],
        directory_variable: None,
        project_files: &[".zed/settings.json"],
        server_tables: &[&["context_servers"]],
    },
    ClientSpec {
        names: &["opencode"],
        user_files: &["CONFIG/opencode/opencode.json", "CONFIG/opencode/opencode.jsonc"],
        directory_variable: None,
        project_files: &[
            "opencode.json",
            "opencode.jsonc",
            ".opencode/opencode.json",
            ".opencode/opencode.jsonc",
        ],
        server_tables: &[&["mcp"], &["mcp", "servers"]],
    },
];

impl Client {
    /// Every client.
    pub fn all() -> impl Iterator<Item = Self> {
        CLIENTS.iter().map(Self)
    }

    /// Where the user's own config files would be. They need not exist.
    pub fn user_files(self, home: &Path, env: &Environment) -> Vec<PathBuf> {
        let directory_in =
            |variable| env.non_empty(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        let config_home = directory_in("XDG_CONFIG_HOME").unwrap_or(home.join(".config"));
        let resolve = |pattern: &str| match pattern.strip_prefix("CONFIG/") {
            Some(rest) => config_home.join(rest),
            None => home.join(pattern),
        };

        let mut files = Vec::new();
        for pattern in self.0.user_files {
            let Some((parent, rest)) = pattern.split_once("/*/") else {
                files.push(resolve(pattern));
                continue;
            };
            let parent = resolve(parent);
            match list_directory(&parent) {
                Ok(children) => files.extend(children.iter().map(|child| child.join(rest))),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => {
                    tracing::debug!(?parent, %error, "could not list a client's profiles")
                }
            }
        }

        if let Some(directory) = self.0.directory_variable.and_then(directory_in)
            && let Some(name) = files.first().and_then(|file| file.file_name())
        {
            files.push(directory.join(name));
        }
        files
    }

    /// Where a project's checked-in config files would be. They need not exist.
    pub fn project_files(self, root: &Path) -> Vec<PathBuf> {
        self.0.project_files.iter().map(|name| root.join(name)).collect()
    }

    pub(super) fn server_tables(self) -> &'static [&'static [&'static str]] {
        self.0.server_tables
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.names.first().unwrap_or(&""))
    }
}

impl FromStr for Client {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        if let Some(client) = Self::all().find(|client| client.0.names.contains(&name)) {
            return Ok(client);
        }
        let names: Vec<_> = Self::all().map(|client| client.to_string()).collect();
        Err(format!("use one of {}", names.join(", ")))
    }
}

fn list_directory(directory: &Path) -> io::Result<Vec<PathBuf>> {
    directory.read_dir()?.map(|entry| Ok(entry?.path())).collect()
}
