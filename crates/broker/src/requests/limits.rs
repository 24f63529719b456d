//! How much a sandbox may ask of its user. It does no I/O.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const MINUTE: Duration = Duration::from_secs(60);

/// Allows something so many times in any one minute.
#[derive(Debug)]
pub(super) struct RateLimit {
    per_minute: usize,
    times: VecDeque<Instant>,
}

impl RateLimit {
    pub(super) fn per_minute(per_minute: usize) -> Self {
        Self { per_minute, times: VecDeque::new() }
    }

    /// Whether it may happen `now`. If so, that counts.
    pub(super) fn admit(&mut self, now: Instant) -> bool {
        self.times.retain(|time| now.saturating_duration_since(*time) < MINUTE);
        let has_room = self.times.len() < self.per_minute;
        if has_room {
            self.times.push_back(now);
        }
        has_room
    }
}

/// The limits on one source of requests. Each has its own, so that none can crowd out another.
#[derive(Debug)]
pub(super) struct Quota {
    max_waiting: usize,
    rate: RateLimit,
}

impl Quota {
    pub(super) fn new(max_waiting: usize, per_minute: usize) -> Self {
        Self { max_waiting, rate: RateLimit::per_minute(per_minute) }
    }

    /// Counts one more request, or says why there may be none.
    pub(super) fn admit(&mut self, waiting: usize, now: Instant) -> Result<(), String> {
        if waiting >= self.max_waiting {
            return Err(format!("too many requests: {waiting} are waiting for the user already"));
        }
        if !self.rate.admit(now) {
            return Err(format!("too many requests: {} in one minute", self.rate.per_minute));
        }
        Ok(())
    }
}

#[test]
fn a_quota_counts_what_waits_and_the_last_minute() {
    let start = Instant::now();
    let mut quota = Quota::new(2, 3);
    assert!(quota.admit(2, start).is_err());
    for second in [0, 10, 20] {
        assert!(quota.admit(1, start + Duration::from_secs(second)).is_ok());
    }
    assert!(quota.admit(0, start + Duration::from_secs(59)).is_err());
    assert!(quota.admit(0, start + Duration::from_secs(60)).is_ok());
    assert!(quota.admit(0, start + Duration::from_secs(61)).is_err());
}
