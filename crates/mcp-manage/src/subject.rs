//! What an MCP server is: a command or a URL.

use std::ffi::OsString;

/// What a server is.
#[derive(Debug, Clone)]
pub enum Subject {
    /// A program and its arguments.
    Command(Vec<OsString>),
    /// A remote server.
    Url {
        /// Where it is.
        url: String,
        /// Each as `Name: value`, in which `{NAME}` stands for a variable.
        headers: Vec<String>,
    },
    /// Whatever its `command` says.
    Declared,
}
