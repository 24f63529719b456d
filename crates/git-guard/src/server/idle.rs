//! Notes the times in which none of a server's processes ran.

use std::collections::BTreeMap;
use std::io::{PipeReader, PipeWriter};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use records::Refusal;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::Pid;
use serde::{Deserialize, Serialize};
use store::{Loaded, PrivateDir, Time, Versioned};

const FILE: &str = "idle.json";

/// How long to wait between two looks at the server: just after it has run, and at the most.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// The most idle time that a kill may take off the record.
const LONGEST_UNSAVED: Duration = Duration::from_secs(30);

/// The start and end of each time in which none of the server's processes ran, the oldest first.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct IdlePeriods {
    periods: Vec<(Time, Time)>,
}

impl Versioned for IdlePeriods {
    const VERSION: u32 = 1;
}

impl IdlePeriods {
    /// A record that is damaged proves nothing, so the files that it would have explained are
    /// reviewed.
    pub(super) fn load(directory: &PrivateDir) -> Self {
        match directory.load(FILE) {
            Loaded::Found(periods) => periods,
            Loaded::Missing | Loaded::Unreadable => Self::default(),
        }
    }

    fn add(&mut self, start: Time, end: Time) {
        match self.periods.last_mut() {
            Some((_, last_end)) if *last_end == start => *last_end = end,
            _ => self.periods.push((start, end)),
        }
    }

    /// The clocks of files and of processes both move in steps, so a period's very end does not
    /// count.
    pub(super) fn contain(&self, time: Time) -> bool {
        let started = self.periods.partition_point(|(start, _)| *start < time);
        let latest = started.checked_sub(1).and_then(|index| self.periods.get(index));
        latest.is_some_and(|(_, end)| time.is_surely_before(*end))
    }
}

/// A thread that notes when a server's sandbox is idle.
#[derive(Debug)]
pub(crate) struct IdleWatch {
    /// Closing it stops the thread.
    running: PipeWriter,
    thread: JoinHandle<Result<(), Refusal>>,
}

impl IdleWatch {
    /// Follows the processes beneath `shim`, and keeps what it sees in `directory`.
    pub(crate) fn start(shim: u32, directory: Arc<PrivateDir>) -> Result<Self, Refusal> {
        let (stop, running) = std::io::pipe().map_err(Refusal::io("open a pipe"))?;
        let thread = std::thread::Builder::new().name("idle".into());
        let thread = thread.spawn(move || follow(shim, &directory, &stop));
        Ok(Self { running, thread: thread.map_err(Refusal::io("start a thread"))? })
    }

    /// Returns once all that it has seen is on record.
    pub(crate) fn finish(self) -> Result<(), Refusal> {
        drop(self.running);
        let joined = self.thread.join().or(Err("its thread failed"));
        joined.map_err(Refusal::io("note when the server ran"))?
    }
}

fn follow(shim: u32, directory: &PrivateDir, stop: &PipeReader) -> Result<(), Refusal> {
    let mut idle = IdlePeriods::default();
    let mut saved_at = Instant::now();
    let mut ran_at = Instant::now();
    let mut pause = SHORTEST_PAUSE;
    let mut last_times = None;
    let mut last_sample = Time::now();
    while !is_closed_within(stop, pause) {
        let before = Time::now();
        let times = processor_times(shim);
        if times.is_some() && times == last_times {
            idle.add(last_sample, before);
            last_sample = before;
            pause = LONGEST_PAUSE.min(pause * 5 / 4);
            // The longer the server has been idle, the less often the record is saved.
            if saved_at.elapsed() > LONGEST_UNSAVED.min(ran_at.elapsed() / 2) {
                directory.save_without_sync(FILE, &idle)?;
                saved_at = Instant::now();
            }
        } else {
            last_sample = Time::now();
            ran_at = Instant::now();
            pause = if times.is_some() { SHORTEST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
        }
        last_times = times;
    }
    directory.save_without_sync(FILE, &idle)
}

/// The processor time of each of the sandbox's processes, by its id. It is `None` before the server
/// has started, and while processes come and go.
fn processor_times(shim: u32) -> Option<BTreeMap<i32, Duration>> {
    // The sandbox's init has children. The shim's other child, which puts mounts back when the user
    // saves a file, has none.
    let mut pending = platform::children_of(Pid::from_raw(shim.cast_signed())?);
    pending.retain(|child| !platform::children_of(*child).is_empty());
    let mut times = BTreeMap::new();
    while let Some(process) = pending.pop() {
        if times.insert(process.as_raw_pid(), platform::processor_time_of(process)?).is_none() {
            pending.extend(platform::children_of(process));
        }
    }
    if times.is_empty() { None } else { Some(times) }
}

/// Waits up to `time` for `pipe` to be closed. An error counts as closed, so that nothing more is
/// taken for idle time.
fn is_closed_within(pipe: &PipeReader, time: Duration) -> bool {
    let timeout = Timespec::try_from(time).unwrap_or_default();
    let wait = || rustix::event::poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&timeout));
    rustix::io::retry_on_intr(wait) != Ok(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_idle_only_well_within_a_period() {
        let mut idle = IdlePeriods::default();
        for (start, end) in [(10, 20), (20, 30), (50, 60)] {
            idle.add(Time(start, 5), Time(end, 5));
        }
        assert_eq!(idle.periods.len(), 2);
        for (seconds, is_idle) in [(9, false), (20, true), (30, false), (40, false), (59, true)] {
            assert_eq!(idle.contain(Time(seconds, 1)), is_idle, "{seconds}");
        }
    }
}
