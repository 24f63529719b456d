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
pub struct Time(pub i64, pub i64);

impl Time {
    /// The present, by the system's clock.
    pub fn now() -> Self {
        Self::of(SystemTime::now())
    }

    /// A time before 1970 counts as the start of that year.
    pub fn of(time: SystemTime) -> Self {
        Self::since_epoch(time.duration_since(UNIX_EPOCH).unwrap_or_default())
    }

    /// The time that lies `duration` after the start of 1970.
    pub fn since_epoch(duration: Duration) -> Self {
        Self(duration.as_secs().cast_signed(), duration.subsec_nanos().into())
    }

    /// When a file's inode last changed. No process can set this time.
    pub fn changed(stat: &Stat) -> Self {
        let (seconds, nanoseconds) = platform::changed_at(stat);
        Self(seconds, nanoseconds)
    }

    /// When a file's contents last changed. Its owner can set this to any time.
    pub fn modified(stat: &Stat) -> Self {
        let time = platform::times_of(stat).last_modification;
        Self(time.tv_sec, time.tv_nsec)
    }

    /// Whether what bears this time surely happened before `later`. Most file systems use a clock
    /// that moves every few milliseconds, and some keep whole seconds, or every second one.
    pub fn is_surely_before(self, later: Self) -> bool {
        let margin = if self.is_whole_second() { COARSE_CLOCK_MARGIN } else { FINE_CLOCK_MARGIN };
        self.nanoseconds() + margin < later.nanoseconds()
    }

    /// Whether what bears this time may have happened at or after `start`, by the same clock.
    pub fn may_be_since(self, start: Self) -> bool {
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

/// A time before 1970, or one that the system cannot hold, becomes the start of 1970.
impl From<Time> for SystemTime {
    fn from(time: Time) -> Self {
        let nanoseconds = u64::try_from(time.nanoseconds()).unwrap_or_default();
        UNIX_EPOCH + Duration::from_nanos(nanoseconds)
    }
}

/// A file's inode, time of change and size. While it stays the same, so does the file.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct FileStamp(u64, Time, i64);

impl FileStamp {
    /// The stamp of the file that has this status.
    pub fn of(stat: &Stat) -> Self {
        Self(stat.st_ino, Time::changed(stat), stat.st_size)
    }

    /// When the file's inode last changed.
    pub fn changed(self) -> Time {
        self.1
    }

    /// The file's size, in bytes.
    pub fn size(self) -> u64 {
        self.2.unsigned_abs()
    }

    /// The stamp, unless the file is so new that one more write might not change it.
    pub fn if_stable(stat: &Stat, now: Time) -> Option<Self> {
        if Time::changed(stat).is_surely_before(now) { Some(Self::of(stat)) } else { None }
    }
}
