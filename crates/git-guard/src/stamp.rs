//! Timestamps, and the parts of a file's status that show whether it has changed.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::Stat;
use serde::{Deserialize, Serialize};

const NANOSECONDS_PER_SECOND: i128 = 1_000_000_000;
/// The most by which a file's time lags where the file system keeps only whole seconds.
const COARSE_CLOCK_MARGIN: i128 = 2 * NANOSECONDS_PER_SECOND;
/// The most by which it lags elsewhere.
const FINE_CLOCK_MARGIN: i128 = 20_000_000;

/// Seconds and nanoseconds since 1970.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct Time(pub(crate) i64, pub(crate) i64);

impl Time {
    pub(crate) fn now() -> Self {
        Self::of(SystemTime::now())
    }

    pub(crate) fn of(time: SystemTime) -> Self {
        Self::since_epoch(time.duration_since(UNIX_EPOCH).unwrap_or_default())
    }

    pub(crate) fn since_epoch(duration: Duration) -> Self {
        Self(duration.as_secs().cast_signed(), duration.subsec_nanos().into())
    }

    /// When a file's inode last changed. No process can set this time.
    pub(crate) fn changed(stat: &Stat) -> Self {
        let (seconds, nanoseconds) = platform::changed_at(stat);
        Self(seconds, nanoseconds)
    }

    /// Whether what bears this time surely happened before `later`. Most file systems use a clock
    /// that moves every few milliseconds, and some keep whole seconds, or every second one.
    pub(crate) fn is_surely_before(self, later: Self) -> bool {
        let margin = if self.is_whole_second() { COARSE_CLOCK_MARGIN } else { FINE_CLOCK_MARGIN };
        self.nanoseconds() + margin < later.nanoseconds()
    }

    /// Whether what bears this time may have happened at or after `start`, by the same clock.
    pub(crate) fn may_be_since(self, start: Self) -> bool {
        self >= start || (self.is_whole_second() && self.0 == start.0)
    }

    /// Whether this time may come from a file system that keeps no fractions of a second.
    fn is_whole_second(self) -> bool {
        self.1 == 0
    }

    fn nanoseconds(self) -> i128 {
        i128::from(self.0) * NANOSECONDS_PER_SECOND + i128::from(self.1)
    }
}

/// A file's inode, time of change and size. While it stays the same, so does the file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct FileStamp(u64, Time, i64);

impl FileStamp {
    pub(crate) fn of(stat: &Stat) -> Self {
        Self(stat.st_ino, Time::changed(stat), stat.st_size)
    }

    /// The stamp, unless the file is so new that one more write might not change it.
    pub(crate) fn if_stable(stat: &Stat, now: Time) -> Option<Self> {
        if Time::changed(stat).is_surely_before(now) { Some(Self::of(stat)) } else { None }
    }
}
