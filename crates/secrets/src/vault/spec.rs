//! How one secret is fetched, and how often.

use std::collections::BTreeSet;
use std::time::Duration;

use records::Code;

use crate::source::Source;

/// The wait after the first of a run of failures.
const FIRST_RETRY: Duration = Duration::from_secs(1);

/// One secret to keep.
#[derive(Debug)]
pub struct SecretSpec {
    /// What it is called in messages and in masked output.
    pub label: String,
    /// Where it comes from.
    pub source: Source,
    /// The JSON pointers that will be asked for.
    pub fields: BTreeSet<String>,
    /// When to fetch it again.
    pub refresh: Option<RefreshSchedule>,
    /// How to refuse if it cannot be fetched at first, where the user would not know its label.
    pub failure: Option<FailureWording>,
}

/// The refusal for a secret that the user has not declared themselves.
#[derive(Debug)]
pub struct FailureWording {
    /// Its code.
    pub code: Code,
    /// Completes the sentence "… is unavailable".
    pub subject: String,
}

/// When to fetch a secret again.
#[derive(Debug, Clone, Copy)]
pub struct RefreshSchedule {
    /// The wait after a success.
    pub every: Duration,
    /// After a failure the wait starts at a second, and doubles up to this.
    pub max_backoff: Duration,
}

impl RefreshSchedule {
    /// How long to wait before the next fetch, if the last `failures` in a row have failed.
    pub(super) fn wait_after(self, failures: u32) -> Duration {
        let Some(doublings) = failures.checked_sub(1) else {
            return self.every;
        };
        let backoff = FIRST_RETRY.saturating_mul(2u32.saturating_pow(doublings));
        backoff.min(self.max_backoff)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_back_off_to_their_limit() {
        let refresh = RefreshSchedule {
            every: Duration::from_secs(3000),
            max_backoff: Duration::from_secs(5),
        };
        let waits =
            [0, 1, 2, 3, 4, u32::MAX].map(|failures| refresh.wait_after(failures).as_secs());
        assert_eq!(waits, [3000, 1, 2, 4, 5, 5]);
    }
}
