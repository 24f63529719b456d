//! The refusals that several modules share.

use std::fmt::Display;

use records::{Code, Refusal};

pub(crate) fn unavailable(cause: impl Display, remedy: &str) -> Refusal {
    Refusal::new(Code::TakeoverUnavailable, cause, remedy)
}

/// The desktop's settings cannot be reached at all.
pub(crate) fn settings_unusable(cause: impl Display) -> Refusal {
    unavailable(
        format!("the system's proxy settings cannot be used: {cause}"),
        "Run this in your desktop's own session, with its settings tools installed.",
    )
}

/// The desktop's tools answered, but some of the answer could not be understood.
pub(crate) fn settings_unreadable() -> Refusal {
    unavailable(
        "some of the system's proxy settings cannot be read, so they were left as they are",
        "Check them in your desktop's network settings, and run this again.",
    )
}
