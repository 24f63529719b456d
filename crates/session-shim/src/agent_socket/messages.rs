//! What a client and its session say to each other on the agent socket.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use records::Refusal;
use serde::{Deserialize, Serialize};

/// A client's first message.
#[derive(Serialize, Deserialize)]
pub(super) struct Hello {
    pub(super) version: String,
    pub(super) token: Vec<u8>,
}

/// What a client wants. All of it is hostile.
#[derive(Debug, Serialize, Deserialize)]
pub enum AgentRequest {
    /// To list the session's tools.
    List,
    /// To run a tool.
    Call(ToolCall),
    /// To be told what is allowed, and why.
    Why(WhyQuery),
    /// To be joined to the MCP server of this name.
    Server(String),
    /// To be told in a few lines where it is.
    Briefing {
        /// Where the client finds the guide for agents.
        guide: String,
    },
    /// To be told what must be out of its reach, so that it can test that.
    Probes,
    /// To have something done on the user's desktop.
    Desktop(DesktopRequest),
    /// To have the user asked for a grant.
    Ask(Ask),
}

/// What `airlock ask` asks for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ask {
    /// The grant.
    pub wanted: Wanted,
    /// Why, in the agent's words.
    pub reason: String,
    /// How many seconds to wait at most, if the agent has a limit of its own.
    pub timeout: Option<u64>,
}

/// A grant that the agent wants.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Wanted {
    /// A host, with perhaps a port.
    Host(String),
    /// To read this absolute path.
    Read(OsString),
    /// To write this absolute path.
    Write(OsString),
}

/// What a sandbox may ask of the user's desktop.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum DesktopRequest {
    /// The media types of the image on the clipboard, each on a line.
    ImageTypes,
    /// The image on the clipboard, in this media type.
    Image(String),
    /// To open this address in the browser.
    Open(String),
    /// Nothing. A profiler has been started, so the user may want to know why it fails.
    Profile,
}

/// The answer to [`AgentRequest::Probes`]. It has names, and no secret.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Probes {
    /// What the agent must not be able to write.
    pub anchors: Vec<HostFile>,
    /// The variables from which secrets are taken.
    pub secret_variables: Vec<String>,
    /// The files from which secrets are taken.
    pub secret_files: Vec<HostFile>,
    /// The well-known places of credentials that the user has.
    pub credentials: Vec<HostFile>,
}

/// A file or directory of the host. A sandbox may have another of its own at the same path.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostFile {
    /// Its path.
    pub path: OsString,
    device: u64,
    inode: u64,
}

impl HostFile {
    /// What is at `path` for this process, if anything is.
    pub fn at(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        Some(Self { path: path.into(), device: metadata.dev(), inode: metadata.ino() })
    }

    /// Whether this process finds the very same file at its path.
    pub fn is_in_sight(&self) -> bool {
        Self::at(self.path.as_ref()).as_ref() == Some(self)
    }
}

/// What `airlock why` is about.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum WhyQuery {
    /// The latest denials.
    Latest,
    /// A path, with no link left in it.
    Path(OsString),
    /// A host, with perhaps a port, or a URL.
    Host(String),
    /// The path of a Unix socket.
    Socket(OsString),
    /// The name of an environment variable.
    Variable(String),
}

/// A call of a tool.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// The tool's name.
    pub tool: OsString,
    /// The caller's arguments.
    pub args: Vec<OsString>,
    /// The caller's working directory.
    pub directory: OsString,
    /// Whether the caller's output and errors go to one file. One pipe then keeps them in order.
    pub(super) merge_output: bool,
}

/// The answer to [`AgentRequest::List`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ToolListing {
    /// Each tool, by name.
    pub tools: Vec<ListedTool>,
    /// The path of the guide for agents.
    pub guide: String,
}

/// What the agent may know of a tool.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ListedTool {
    /// What it is called.
    pub name: String,
    /// What the config says of it.
    pub description: Option<String>,
    /// The arguments that it takes. Empty means all that are not denied.
    pub allow_args: Vec<String>,
    /// The arguments that it refuses.
    pub deny_args: Vec<String>,
    /// The arguments with which a call waits for the user's yes.
    pub ask_args: Vec<String>,
    /// The hosts that it reaches.
    pub network: Vec<String>,
    /// How many seconds a call may take. Zero is no limit.
    pub timeout: u64,
}

/// The session's answer. A refusal is encoded the same way whatever `T` is, so a client of any
/// release can read one.
pub(super) type Answer<T> = Result<T, Refusal>;
