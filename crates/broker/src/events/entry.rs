//! One line of the log.

use std::fmt;

use records::Event;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

const VERSION: u32 = 1;

/// One line of the log.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    version: u32,
    /// When it happened, in RFC 3339.
    pub time: String,
    /// The session's id. It is empty for one that never started.
    pub session: String,
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
}

impl Entry {
    /// An entry for something that has just happened.
    pub(super) fn now(session: String, event: Event) -> Self {
        // Formatting fails only for a year that RFC 3339 cannot write.
        let time = OffsetDateTime::now_utc().format(&Rfc3339).unwrap_or_default();
        Self { version: VERSION, time, session, event }
    }

    /// Reads a line. It is `None` for one that is damaged, or of another version.
    pub(super) fn parse(line: &[u8]) -> Option<Self> {
        serde_json::from_slice::<Self>(line).ok().filter(|entry| entry.version == VERSION)
    }

    /// The entry as one line of ASCII, with its line break.
    pub fn to_json(&self) -> String {
        // Every field is text or a number, so this cannot fail.
        let json = serde_json::to_string(self).unwrap_or_default();
        records::ascii_json(&json) + "\n"
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The first 19 characters are the time to the second.
        write!(f, "{:.19}Z  {}", records::escape(&self.time), self.event)
    }
}
