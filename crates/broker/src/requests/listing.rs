//! A request as the user is shown it.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use records::{Digest, HostPattern, Refusal, escape, escape_bytes};
use serde::{Deserialize, Serialize};

use super::git_push;
use crate::policy::Access;

const ID_PREFIX: &str = "req-";
const ID_DIGITS: usize = 8;
/// How many characters of a reason are kept.
const MAX_REASON: usize = 300;
/// How much of a body a listing has, if it is text and if it is not.
const MAX_TEXT_SHOWN: usize = 16 << 10;
const MAX_BINARY_SHOWN: usize = 512;

/// Names one request, among those of all the user's sessions.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestId(String);

impl RequestId {
    pub(super) fn new() -> Result<Self, Refusal> {
        let number = u32::from_le_bytes(store::random_bytes()?);
        Ok(Self(format!("{ID_PREFIX}{number:0ID_DIGITS$x}")))
    }
}

impl FromStr for RequestId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_ascii_lowercase();
        let digits = text.strip_prefix(ID_PREFIX).unwrap_or_default();
        if digits.len() == ID_DIGITS && digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Ok(Self(text));
        }
        Err("a request's id looks like req-1a2b3c4d, and `airlock pending` lists them")
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What a request is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RequestKind {
    /// The agent asks for a host.
    Host,
    /// It asks to read a path.
    Read,
    /// It asks to write a path.
    Write,
    /// A connection to an unlisted host is on hold.
    Connection,
    /// A request that a route's `ask` matches is on hold.
    Request,
    /// A call that a tool's `ask_args` matches is on hold.
    Call,
}

impl RequestKind {
    /// Completes "the agent asks to ...".
    pub fn action(self) -> &'static str {
        match self {
            Self::Host | Self::Connection => "connect to a host",
            Self::Read => "read a path",
            Self::Write => "write a path",
            Self::Request => "send one request",
            Self::Call => "run a tool once",
        }
    }

    /// Whether a yes is for this one time, and so cannot be saved.
    pub fn is_single(self) -> bool {
        matches!(self, Self::Request | Self::Call)
    }
}

/// A request that waits for the user. All its text is escaped, and has no line break.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PendingRequest {
    /// What `allow` and `refuse` take.
    pub id: RequestId,
    /// The session that it comes from.
    pub session: String,
    /// That session's project.
    pub root: String,
    /// What it is for.
    pub kind: RequestKind,
    /// The host, the real path, the method and URL, or the command.
    pub subject: String,
    /// The rest of what would be sent, but for the body: headers, or the working directory.
    pub details: Vec<String>,
    /// The request's body, or the call's input.
    pub body: Option<BodyPreview>,
    /// What the agent says. Nothing has checked it.
    pub reason: Option<String>,
    /// What Airlock has to say about it.
    pub warnings: Vec<String>,
}

/// The start of a body.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BodyPreview {
    /// The size of all of it, in bytes.
    pub size: usize,
    /// The digest of all of it.
    pub sha256: String,
    /// Its first lines.
    pub lines: Vec<String>,
    /// How many bytes follow those.
    pub bytes_not_shown: usize,
}

impl BodyPreview {
    /// `shown` is `body` with its secrets masked.
    fn new(body: &[u8], shown: &[u8]) -> Self {
        if let Some((commands, pack)) = git_push::split(shown) {
            return Self::with_lines(body, commands.into_iter().map(show_exactly).collect(), pack);
        }
        let is_text = str::from_utf8(shown).is_ok() && !shown.contains(&0);
        let limit = if is_text { MAX_TEXT_SHOWN } else { MAX_BINARY_SHOWN };
        let (start, rest) = shown.split_at(shown.len().min(limit));
        let start = start.strip_suffix(b"\n").unwrap_or(start);
        Self::with_lines(body, start.split(|byte| *byte == b'\n').map(show_exactly).collect(), rest)
    }

    fn with_lines(body: &[u8], lines: Vec<String>, not_shown: &[u8]) -> Self {
        let sha256 = Digest::of(body).to_string();
        Self { size: body.len(), sha256, lines, bytes_not_shown: not_shown.len() }
    }
}

/// What a yes grants for the rest of the session.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum WantedGrant {
    Host(HostPattern),
    Path {
        /// As the agent spelled it.
        path: PathBuf,
        /// Where that led when the user was shown it.
        real: PathBuf,
        access: Access,
    },
}

/// A request that is about to be made. Its text is not yet masked or escaped.
pub(crate) struct Question {
    pub(crate) kind: RequestKind,
    pub(crate) subject: Vec<u8>,
    pub(crate) details: Vec<Vec<u8>>,
    pub(crate) body: Box<dyn AsRef<[u8]> + Send + Sync>,
    pub(crate) reason: Option<String>,
    pub(crate) warnings: Vec<String>,
    /// It is `None` if a yes is for one time.
    pub(crate) grant: Option<WantedGrant>,
}

impl Question {
    /// A request that has nothing but its subject.
    pub(crate) fn new(kind: RequestKind, subject: impl Into<Vec<u8>>) -> Self {
        Self {
            kind,
            subject: subject.into(),
            details: Vec::new(),
            body: Box::new([]),
            reason: None,
            warnings: Vec::new(),
            grant: None,
        }
    }

    pub(crate) fn for_host(kind: RequestKind, host: HostPattern) -> Self {
        let subject = host.to_string();
        Self { grant: Some(WantedGrant::Host(host)), ..Self::new(kind, subject) }
    }

    /// Its listing, which still lacks the session. `mask` hides the session's secrets.
    pub(super) fn listing(&self, id: RequestId, mask: impl Fn(&[u8]) -> Vec<u8>) -> PendingRequest {
        let show = |text: &[u8]| show_exactly(&mask(text));
        let body = (*self.body).as_ref();
        // Masking comes first, because it would not know a part of a secret.
        let reason = self.reason.as_ref().map(|reason| mask(reason.as_bytes()));
        PendingRequest {
            id,
            session: String::new(),
            root: String::new(),
            kind: self.kind,
            subject: show(&self.subject),
            details: self.details.iter().map(|detail| show(detail)).collect(),
            body: (!body.is_empty()).then(|| BodyPreview::new(body, &mask(body))),
            reason: reason.map(|reason| bounded_reason(&String::from_utf8_lossy(&reason))),
            warnings: self.warnings.iter().map(|warning| escape(warning)).collect(),
        }
    }
}

/// Escapes `text`, and doubles each backslash, so that no two texts look the same.
fn show_exactly(text: &[u8]) -> String {
    let parts: Vec<String> = text.split(|byte| *byte == b'\\').map(escape_bytes).collect();
    parts.join(r"\\")
}

/// One line, escaped, with no run of spaces by which it could push words to the start of the next.
fn bounded_reason(reason: &str) -> String {
    let words: Vec<&str> = reason.split_whitespace().take(MAX_REASON).collect();
    let escaped = escape(&words.join(" "));
    match escaped.char_indices().nth(MAX_REASON) {
        Some((end, _)) => format!("{} [cut short]", escaped.get(..end).unwrap_or_default()),
        None => escaped,
    }
}

#[test]
fn a_reason_is_one_short_line_that_does_nothing() {
    assert_eq!(
        bounded_reason("a\r\n\nwarning:    b \x1b[2J\u{202e}"),
        "a warning: b \\u{1b}[2J\\u{202e}"
    );
    for long in ["é".repeat(9000), "\x1b".repeat(9000), "a ".repeat(9000)] {
        assert!(bounded_reason(&long).chars().count() < MAX_REASON + 20);
    }
}

#[test]
fn an_escape_cannot_be_mistaken_for_what_it_stands_for() {
    assert_eq!([show_exactly(b"a\nb"), show_exactly(br"a\nb")], [r"a\nb", r"a\\nb"]);
}
