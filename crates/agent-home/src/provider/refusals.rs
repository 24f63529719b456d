//! The refusals for a provider that would not work in the sandbox as it does on the host.

use std::fmt::Display;

use records::{Code, Refusal};

/// The refusal for any such provider.
pub(super) fn unsupported(cause: impl Display, remedy: impl Display) -> Refusal {
    Refusal::new(Code::ProviderUnsupported, cause, remedy)
}

/// The refusal for a URL that may hold a credential. `named_by` is its variable or setting.
pub(super) fn credential_in_url(named_by: impl Display) -> Refusal {
    unsupported(
        format!(
            "{named_by} has an account, a query or a token in its URL, which the agent could read"
        ),
        "Take that out of the URL, and add a route for the host that injects it as a header.",
    )
}
