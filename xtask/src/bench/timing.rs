//! Times commands, and prints each result beside its baseline.

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::scratch::Scratch;
use crate::workspace;

/// The arguments of the bubblewrap sandbox that start-up is compared with.
pub(super) const BWRAP_ARGS: &str = "--ro-bind / / --dev /dev --proc /proc --unshare-all true";

/// How many times to run something that takes milliseconds.
pub(super) const ROUNDS: usize = 300;

/// Two times that were measured in the same run.
pub(super) struct Comparison {
    pub(super) ours: Duration,
    pub(super) baseline: Duration,
}

impl Comparison {
    /// Runs the two commands in turn, and takes each one's median.
    pub(super) fn of_commands(
        baseline: &mut Command,
        ours: &mut Command,
        rounds: usize,
    ) -> Result<Self> {
        Self::measure(|| time(baseline), || time(ours), rounds)
    }

    /// Takes the two measurements in turn, and then each one's median.
    pub(super) fn measure(
        mut baseline: impl FnMut() -> Result<Duration>,
        mut ours: impl FnMut() -> Result<Duration>,
        rounds: usize,
    ) -> Result<Self> {
        let mut baseline_times = Vec::new();
        let mut our_times = Vec::new();
        for _ in 0..rounds {
            baseline_times.push(baseline()?);
            our_times.push(ours()?);
        }
        Ok(Self { ours: median(our_times)?, baseline: median(baseline_times)? })
    }

    pub(super) fn report(&self, what: &str, goal: &str) {
        let Self { ours, baseline } = *self;
        let ratio = ours.div_duration_f64(baseline);
        println!("  {what:<34} {ours:>8.2?} against {baseline:>8.2?}: {ratio:.2}x (goal: {goal})");
    }
}

pub(super) fn bwrap(scratch: &Scratch) -> Command {
    let mut command = scratch.command("bwrap");
    command.args(BWRAP_ARGS.split(' '));
    command
}

pub(super) fn time(command: &mut Command) -> Result<Duration> {
    let start = Instant::now();
    workspace::run(command)?;
    Ok(start.elapsed())
}

pub(super) fn median(mut times: Vec<Duration>) -> Result<Duration> {
    times.sort();
    times.get(times.len() / 2).copied().context("nothing was timed")
}

pub(super) struct Phases {
    /// The time until the command's first byte.
    pub(super) start: Duration,
    /// The time from then until the session's end.
    pub(super) exit: Duration,
}

pub(super) fn time_phases(session: &mut Command) -> Result<Phases> {
    let began = Instant::now();
    let mut child = session.stdout(Stdio::piped()).spawn()?;
    child.stdout.as_mut().context("no output")?.read_exact(&mut [0])?;
    let start = began.elapsed();
    ensure!(child.wait()?.success(), "the session failed");
    Ok(Phases { start, exit: began.elapsed() - start })
}
