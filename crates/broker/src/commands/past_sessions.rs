//! `airlock status --all`.

use checkpoint::{History, Session};
use host_context::HostContext;
use records::Refusal;
use serde::Serialize;
use store::Time;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

/// A session that is on record, in any project.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct RecordedSession {
    /// Its id.
    pub id: String,
    /// Its project.
    pub root: String,
    /// Its command and arguments, with secrets masked.
    pub command: Vec<String>,
    /// The command on one line, escaped, and cut short if it is long.
    #[serde(skip)]
    pub short_command: String,
    /// When it began, in RFC 3339.
    pub started: String,
    /// When it ended, if it has, and that is known.
    pub ended: Option<String>,
    /// Its exit status. One that is running, or was killed, has none.
    pub status: Option<u8>,
    /// Whether it is running.
    pub running: bool,
    /// Whether it can be undone.
    pub checkpoint: bool,
    /// The draft that it worked on.
    pub draft: Option<String>,
}

impl RecordedSession {
    /// Every one, the oldest first. The refusals are for the projects whose records cannot be read.
    pub fn all(host: &HostContext) -> Result<(Vec<Self>, Vec<Refusal>), Refusal> {
        let mut found: Vec<(Time, Self)> = Vec::new();
        let mut unreadable = Vec::new();
        for history in History::all(&host.app_dirs)? {
            match history.sessions() {
                Ok(sessions) => {
                    found.extend(
                        sessions.past.iter().map(|session| (session.started, Self::of(session))),
                    );
                    for session in &sessions.running {
                        found.push((session.started, Self { running: true, ..Self::of(session) }));
                    }
                }
                Err(refusal) => unreadable.push(refusal),
            }
        }
        found.sort_by_key(|(started, _)| *started);
        Ok((found.into_iter().map(|(_, session)| session).collect(), unreadable))
    }

    fn of(session: &Session) -> Self {
        Self {
            id: session.id.to_string(),
            root: session.root.0.to_string_lossy().into(),
            command: session.command.clone(),
            short_command: session.short_command(),
            started: rfc3339(session.started),
            ended: session.ended.map(rfc3339),
            status: session.status,
            running: false,
            checkpoint: session.has_checkpoint(),
            draft: session.draft.as_ref().map(ToString::to_string),
        }
    }
}

/// A time in UTC, as the log has its times. One that RFC 3339 cannot write is empty.
pub fn rfc3339(Time(seconds, nanoseconds): Time) -> String {
    let since_epoch = i128::from(seconds) * 1_000_000_000 + i128::from(nanoseconds);
    let time = OffsetDateTime::from_unix_timestamp_nanos(since_epoch).ok();
    time.and_then(|time| time.format(&Rfc3339).ok()).unwrap_or_default()
}
