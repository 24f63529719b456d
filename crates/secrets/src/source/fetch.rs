//! What all kinds of source share: whether a fetch may prompt, how much it reads, and how it fails.

use records::Code;

use crate::value::MAX_SIZE;

/// The most that is read from a source. The largest secret fits, even in UTF-16 with CRLF.
pub(super) const MAX_RAW_SIZE: usize = 4 * MAX_SIZE;

/// Whether a source may ask the user for something, such as a password that unlocks it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Prompting {
    /// The session is starting, and the user is waiting for it.
    Allowed,
    /// This is a refresh in the background, and the terminal belongs to the agent.
    Forbidden,
}

/// Why a source gave no value. It never holds any of the source's output.
#[derive(Debug, Clone)]
pub(crate) struct FetchError {
    pub(crate) code: Code,
    /// Completes the sentence "the secret NAME is unavailable: ...".
    pub(crate) cause: String,
}

impl FetchError {
    pub(super) fn too_large() -> Self {
        Self { code: Code::LimitExceeded, cause: "its value is larger than 64 KiB".into() }
    }
}

impl<T: Into<String>> From<T> for FetchError {
    fn from(cause: T) -> Self {
        Self { code: Code::SecretUnavailable, cause: cause.into() }
    }
}
