//! What an MCP server runs: a command, or a connection to a URL.

use std::ffi::OsString;

/// What `airlock mcp run` is to start or connect to.
#[derive(Debug, Clone)]
pub enum ServerTarget {
    /// A program and its arguments.
    Command(Vec<OsString>),
    /// A remote server.
    Url {
        /// Where it is.
        url: String,
        /// Each as `Name: value`, in which `{NAME}` stands for a variable.
        headers: Vec<String>,
    },
    /// The `command` that the server's table in the config declares.
    Declared,
}

impl ServerTarget {
    /// The command that a client's entry spells with these words.
    pub(crate) fn from_words(words: &[String]) -> Self {
        Self::Command(words.iter().map(OsString::from).collect())
    }
}
