//! How each of the three processes ends a takeover.

use std::time::{Duration, Instant};

use crate::journal::{EndReason, Journal};
use crate::takeover::Takeover;

const FIRST_RETRY_DELAY: Duration = Duration::from_millis(50);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(5);

/// Ends the takeover, and keeps trying to restore the settings until `timeout` has passed.
/// Afterwards [`Journal::is_finished`] tells whether that succeeded.
pub(super) fn restore_with_retries(
    takeover: &Takeover,
    journal: &mut Journal,
    reason: Option<EndReason>,
    timeout: Duration,
) {
    let _span = tracing::debug_span!("restore the settings").entered();
    let started = Instant::now();
    let mut delay = FIRST_RETRY_DELAY;
    loop {
        if let Err(refusal) = takeover.end_and_restore(journal, reason) {
            tracing::debug!(cause = refusal.cause(), "could not restore the settings");
        }
        // If the home directory is gone, so are the settings and the user who would be offline.
        if journal.is_finished() || started.elapsed() >= timeout || !takeover.tools.home.exists() {
            return;
        }
        std::thread::sleep(delay);
        delay = (delay * 2).min(MAX_RETRY_DELAY);
    }
}
