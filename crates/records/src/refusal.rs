//! The error that Airlock shows its user: a stable code, a cause and a remedy.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::escape::escape;

/// Defines [`Code`] from one list, so that a code is displayed and serialised under the same name.
macro_rules! codes {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// Identifies the check that refused. The names are stable.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Code { $($(#[$doc])* #[serde(rename = $name)] $variant,)* }

        impl Code {
            /// Every code.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];
        }

        impl fmt::Display for Code {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$variant => $name,)* })
            }
        }
    };
}

codes! {
    /// The command line is wrong.
    Usage = "usage",
    /// A config file, a flag's value or the project's location is wrong.
    ConfigInvalid = "config-invalid",
    /// A project file differs from what the user approved.
    TrustUnapproved = "trust-unapproved",
    /// A sandbox could write or redirect something that Airlock trusts.
    AnchorUnsafe = "anchor-unsafe",
    /// The command is for the user, and was run inside a sandbox.
    InsideSandbox = "inside-sandbox",
    /// This host cannot enforce the policy.
    ConfineUnavailable = "confine-unavailable",
    /// An MCP server's command or policy is not what the user approved.
    ConfineHashMismatch = "confine-hash-mismatch",
    /// A configured command would run something that a sandbox can write.
    ProgramUntrusted = "program-untrusted",
    /// An agent's setting chooses a provider in a way that would not hold in the sandbox.
    ProviderUnsupported = "provider-unsupported",
    /// A hook or a rule with which the user guards against the agent would not hold in the sandbox.
    ProhibitionUnsupported = "prohibition-unsupported",
    /// A secret's source gave no usable value.
    SecretUnavailable = "secret-unavailable",
    /// A secret's last refresh failed.
    SecretStale = "secret-stale",
    /// There is no such session, or the token is not its own.
    SessionInvalid = "session-invalid",
    /// The session has no tool of that name.
    ToolUnknown = "tool-unknown",
    /// The tool may not be called in that way.
    ToolDenied = "tool-denied",
    /// The network policy does not allow a host.
    HostDenied = "host-denied",
    /// A route does not allow a request.
    RouteDenied = "route-denied",
    /// An MCP server's pins are damaged, or have been edited.
    PinsReadError = "pins-read-error",
    /// An MCP server's tool or prompt is not as it was pinned.
    PinsDrift = "pins-drift",
    /// An MCP message is not JSON-RPC, or could be read in two ways.
    MessageInvalid = "message-invalid",
    /// An MCP server ended, or could not be reached, before it answered.
    ServerFailed = "server-failed",
    /// A quarantined file cannot be put back, because its original path has changed since.
    ReviewConflict = "review-conflict",
    /// A path has changed since the session that is being undone, or a session is still running.
    UndoConflict = "undo-conflict",
    /// A draft and the project have changed the same thing, or the draft is in use.
    DraftConflict = "draft-conflict",
    /// The command asks before it changes anything, and was not told yes.
    NotConfirmed = "not-confirmed",
    /// A tree cannot be copied, or a path is not a snapshot.
    SnapshotInvalid = "snapshot-invalid",
    /// A snapshot differs from its manifest.
    SnapshotDrift = "snapshot-drift",
    /// The system's proxy is a port on this machine that does not serve.
    DanglingSystemProxy = "dangling-system-proxy",
    /// The system's proxy settings cannot be taken over, or read.
    TakeoverUnavailable = "takeover-unavailable",
    /// A takeover has ended or paused by itself.
    TakeoverStopped = "takeover-stopped",
    /// A session does not answer, has an older config, or was killed.
    SessionStale = "session-stale",
    /// A quarantined file is waiting for the user's review.
    ReviewPending = "review-pending",
    /// A client's entry for an MCP server names an Airlock that is not there.
    McpWrapBroken = "mcp-wrap-broken",
    /// One of Airlock's own records is damaged, or was written by a later release.
    StateUnreadable = "state-unreadable",
    /// An input is larger than its stated limit.
    LimitExceeded = "limit-exceeded",
    /// The command does not exist.
    CommandNotFound = "command-not-found",
    /// The command exists and cannot be executed.
    CommandNotExecutable = "command-not-executable",
    /// The command ran out of time.
    Timeout = "timeout",
    /// The system failed an operation, as on a full disk.
    IoFailed = "io-failed",
    /// The sandbox may not use the clipboard, the browser or a profiler in that way.
    DesktopDenied = "desktop-denied",
    /// The user has said no to the agent's request, or nobody has answered it.
    RequestRefused = "request-refused",
}

impl Code {
    /// The exit status of a process that ends with this code. The numbers follow the conventions
    /// of the shell, `env` and `timeout`.
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Usage => 2,
            Self::Timeout => 124,
            Self::CommandNotExecutable => 126,
            Self::CommandNotFound => 127,
            _ => 125,
        }
    }
}

/// Why Airlock will not go on, and what to do about it. Its text is escaped when displayed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    code: Code,
    cause: String,
    detail: Vec<String>,
    remedy: String,
}

impl Refusal {
    /// A refusal with one line of cause and one of remedy.
    pub fn new(code: Code, cause: impl fmt::Display, remedy: impl fmt::Display) -> Self {
        Self { code, cause: cause.to_string(), detail: Vec::new(), remedy: remedy.to_string() }
    }

    /// For `map_err`: the system failed while Airlock tried to do `what`.
    pub fn io<E: fmt::Display>(what: impl fmt::Display) -> impl FnOnce(E) -> Self {
        move |error| {
            let remedy = "Check free space, permissions and resource limits, then try again.";
            Self::new(Code::IoFailed, format!("could not {what}: {error}"), remedy)
        }
    }

    /// Adds lines between the cause and the remedy.
    #[must_use]
    pub fn with_detail(mut self, lines: impl IntoIterator<Item = String>) -> Self {
        self.detail.extend(lines);
        self
    }

    /// The code of the check that refused.
    pub fn code(&self) -> Code {
        self.code
    }

    /// Its text, to be shown in another form.
    pub fn into_text(self) -> RefusalText {
        RefusalText { cause: self.cause, detail: self.detail, remedy: self.remedy }
    }

    /// The cause alone, escaped.
    pub fn cause(&self) -> String {
        escape(&self.cause)
    }
}

/// The text of a [`Refusal`]. None of it is escaped.
#[derive(Debug)]
pub struct RefusalText {
    /// What went wrong.
    pub cause: String,
    /// The lines between the cause and the remedy.
    pub detail: Vec<String>,
    /// What the user can do about it.
    pub remedy: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error[{}]: {}", self.code, self.cause())?;
        for line in self.detail.iter().chain([&self.remedy]) {
            let indent = if line.is_empty() { "" } else { "  " };
            write!(f, "\n{indent}{}", escape(line))?;
        }
        Ok(())
    }
}

impl std::error::Error for Refusal {}
