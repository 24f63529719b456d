//! The guardian restores the settings when the supervisor has died, or when it hangs while the
//! settings point at a dead proxy.

use std::time::Duration;

use records::Refusal;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::shutdown::restore_with_retries;
use crate::journal::{EndReason, Journal};
use crate::probe;
use crate::takeover::{Takeover, ignore_signal};

/// Longer than a running supervisor ever leaves between two heartbeats.
const HEARTBEAT_TIMEOUT: Timespec = Timespec { tv_sec: 1, tv_nsec: 100_000_000 };
/// The missed heartbeat counts as the first failure.
const MAX_FAILED_PROBES: u32 = probe::FAILURE_THRESHOLD - 1;
const RESTORE_TIMEOUT: Duration = Duration::from_secs(120);

/// What went wrong with the supervisor.
#[derive(Debug, PartialEq, Eq)]
enum Failure {
    Died,
    /// It sends no heartbeats, and its worker does not answer either.
    Hung,
}

/// Standard input is the heartbeat pipe, which only the supervisor writes.
pub(super) fn run(takeover: &Takeover, mut journal: Journal) -> Result<(), Refusal> {
    // At logout these reach every process at once, and this one must be the last to exit.
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        ignore_signal(signal);
    }
    let supervisor = rustix::process::getsid(None).map_err(Refusal::io("find the supervisor"))?;

    let failure = wait_for_failure(&journal);
    tracing::debug!(?failure, "the supervisor has failed");
    // A hung supervisor may be holding the lock.
    if failure == Failure::Hung
        && let Err(error) = rustix::process::kill_process(supervisor, Signal::KILL)
    {
        tracing::debug!(%error, "could not kill the supervisor");
    }
    // So may a hung worker, which also keeps its clients waiting.
    if !probe::worker_answers_promptly(&journal) {
        kill_worker(supervisor);
    }

    // A worker that answers is left to serve until the settings no longer point at it.
    restore_with_retries(takeover, &mut journal, Some(EndReason::Died), RESTORE_TIMEOUT);
    if journal.is_finished() {
        kill_worker(supervisor);
    }
    Ok(())
}

fn wait_for_failure(journal: &Journal) -> Failure {
    let heartbeats = rustix::stdio::stdin();
    let mut failed_probes = 0;
    while failed_probes < MAX_FAILED_PROBES {
        let timeout = if failed_probes == 0 { HEARTBEAT_TIMEOUT } else { Timespec::default() };
        let mut fds = [PollFd::new(&heartbeats, PollFlags::IN)];
        match rustix::event::poll(&mut fds, Some(&timeout)) {
            // No heartbeat came. That does no harm for as long as the worker answers.
            Ok(0) if probe::worker_answers(journal) => failed_probes = 0,
            Ok(0) => failed_probes += 1,
            Ok(_) => {
                let is_closed = rustix::io::read(heartbeats, &mut [0; 64]) == Ok(0);
                if is_closed {
                    return Failure::Died;
                }
                failed_probes = 0;
            }
            // A signal interrupted the wait.
            Err(_) => failed_probes = 0,
        }
    }
    Failure::Hung
}

/// Kills the supervisor's process group, which the worker is in.
fn kill_worker(supervisor: Pid) {
    if let Err(error) = rustix::process::kill_process_group(supervisor, Signal::KILL) {
        tracing::debug!(%error, "could not kill the worker, which may have exited");
    }
}
