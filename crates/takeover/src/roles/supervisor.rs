//! The supervisor owns the listening socket. It points the settings at that socket while the
//! worker answers, and restores them while it does not.
//!
//! Restarts and probes have threads of their own, so that a slow desktop tool delays neither.
//! They report to the main thread through one channel of [`Event`]s.

use std::fs::File;
use std::io::{self, PipeWriter, Write};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use records::Refusal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::restarter::Restarter;
use super::shutdown::restore_with_retries;
use super::startup::{self, Prepared};
use crate::desktop;
use crate::error::unavailable;
use crate::journal::{EndReason, Journal};
use crate::probe::{self, FAILURE_THRESHOLD};
use crate::reconcile::Health;
use crate::request::{Outcome, Reply};
use crate::role::Role;
use crate::takeover::{Pids, Takeover};

const PROBE_INTERVAL: Duration = Duration::from_millis(400);
const PROBE_INTERVAL_AFTER_FAILURE: Duration = Duration::from_millis(50);
/// A worker that has failed this many probes in a row is replaced.
const RESTART_THRESHOLD: u32 = 2 * FAILURE_THRESHOLD;
/// After a failure, this many probes must pass in a row before the settings are taken over again.
const RECOVERY_THRESHOLD: u32 = 4;
/// How often to look for changes that others have made to the settings.
const SETTINGS_CHECK_INTERVAL: Duration = Duration::from_secs(3);
/// How long the first worker has to answer its first probe.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(10);
const RESTORE_TIMEOUT: Duration = Duration::from_secs(1);

/// What the other threads report.
enum Event {
    ChildStarted {
        role: Role,
        pid: u32,
    },
    /// A child will not be started again.
    GaveUpOnChild,
    ProbePassed,
    ProbeFailed,
    /// A signal has asked the supervisor to exit.
    Terminated,
}

struct Supervisor<'a> {
    takeover: &'a Takeover,
    journal: Journal,
    events: Receiver<Event>,
    pids: Pids,
    worker: Arc<Restarter>,
    guardian: Arc<Restarter>,
    /// Nothing is written to this pipe. When it closes, the worker knows that the supervisor died.
    _liveness_pipe: PipeWriter,
}

/// Reads a request from standard input, replies on standard output, and then supervises.
pub(super) fn run(takeover: &Takeover) -> Result<(), Refusal> {
    rustix::process::setsid().map_err(Refusal::io("leave the terminal"))?;
    let request = serde_json::from_reader(io::stdin()).map_err(Refusal::io("read the request"))?;

    let Prepared { journal, listener, supervisor_lock } = match startup::prepare(takeover, &request)
    {
        Ok(Some(prepared)) => prepared,
        Ok(None) => return send_reply(&Ok(Outcome::AlreadyRunning)),
        Err(refusal) => return send_reply(&Err(refusal)),
    };
    let mut supervisor = match Supervisor::start(takeover, journal, listener) {
        Ok(supervisor) => supervisor,
        Err(error) => {
            return send_reply(&Err(Refusal::io("start the takeover's processes")(error)));
        }
    };

    let result = supervisor.supervise();
    // Other processes take this lock to mean that a supervisor is running, so it is held until now.
    drop(supervisor_lock);
    result
}

/// Writes the reply, and closes the pipe so that the command that reads it can return.
fn send_reply(reply: &Reply) -> Result<(), Refusal> {
    let send = || -> io::Result<()> {
        let mut output = io::stdout();
        output.write_all(&serde_json::to_vec(reply)?)?;
        output.flush()?;
        rustix::stdio::dup2_stdout(File::create("/dev/null")?)?;
        Ok(())
    };
    send().map_err(Refusal::io("answer"))
}

impl<'a> Supervisor<'a> {
    /// Starts the worker, the guardian, and the threads that report events.
    fn start(takeover: &'a Takeover, journal: Journal, listener: TcpListener) -> io::Result<Self> {
        let (sender, events) = mpsc::channel();
        let (liveness_reader, liveness_writer) = io::pipe()?;
        let (heartbeat_reader, heartbeat_writer) = io::pipe()?;

        let mut worker = takeover.command_for(Role::Worker);
        worker.stdin(OwnedFd::from(listener)).stdout(liveness_reader);
        let mut guardian = takeover.command_for(Role::Guardian);
        guardian.stdin(heartbeat_reader).stdout(Stdio::null()).process_group(0);

        spawn_signal_thread(sender.clone())?;
        let worker = spawn_restarter(Role::Worker, worker, sender.clone())?;
        let guardian = spawn_restarter(Role::Guardian, guardian, sender.clone())?;
        spawn_probe_thread(journal.clone(), heartbeat_writer, sender)?;

        let pids = Pids::from([(Role::Supervisor, std::process::id())]);
        Ok(Self {
            takeover,
            journal,
            events,
            pids,
            worker,
            guardian,
            _liveness_pipe: liveness_writer,
        })
    }

    /// Takes the settings over, replies, and returns when the takeover has ended.
    fn supervise(&mut self) -> Result<(), Refusal> {
        if let Err(refusal) = self.take_over_settings() {
            self.shut_down(None);
            return send_reply(&Err(refusal));
        }
        if let Err(refusal) = send_reply(&Ok(Outcome::Started)) {
            // The command was interrupted. The takeover is in effect all the same.
            tracing::debug!(cause = refusal.cause(), "could not reply");
        }
        let reason = self.monitor();
        self.shut_down(reason);
        Ok(())
    }

    /// Changes the settings, but only once the worker has answered and the guardian is running.
    fn take_over_settings(&mut self) -> Result<(), Refusal> {
        let _span = tracing::debug_span!("take the settings over").entered();
        let deadline = Instant::now() + STARTUP_TIMEOUT;
        let mut worker_answers = false;
        while !worker_answers || self.pids.len() != Role::ALL.len() {
            match self.events.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(Event::ChildStarted { role, pid }) => self.record_child(role, pid),
                Ok(Event::ProbePassed) => worker_answers = true,
                Ok(Event::ProbeFailed) => worker_answers = false,
                // This is no error. The `on` command then reports that the takeover is off.
                Ok(Event::Terminated) => {
                    return self.takeover.end_and_restore(&mut self.journal, None);
                }
                Ok(Event::GaveUpOnChild) | Err(_) => {
                    return Err(unavailable(
                        "the proxy did not start",
                        "Nothing was changed. Run `airlock doctor`.",
                    ));
                }
            }
        }
        self.takeover.reconcile(&mut self.journal, Health::Serving)
    }

    /// Keeps the settings in line with the worker's health. Returns when the takeover should end,
    /// with the reason unless the user ended it.
    fn monitor(&mut self) -> Option<EndReason> {
        let mut probes = ProbeHistory::new();
        let mut last_check = Instant::now();
        let mut last_modified = None;
        let mut last_reconcile_failed = false;

        while !self.journal.is_finished() {
            let previous_health = probes.health;
            match self.events.recv() {
                Ok(Event::ChildStarted { role, pid }) => self.record_child(role, pid),
                Ok(Event::ProbePassed) => probes.record_pass(),
                Ok(Event::ProbeFailed) => {
                    probes.record_failure();
                    if probes.failures.is_multiple_of(RESTART_THRESHOLD) {
                        tracing::debug!(probes.failures, "replacing the worker");
                        self.worker.restart();
                    }
                }
                Ok(Event::Terminated) => return None,
                // The probe thread never ends, so the channel is never closed.
                Ok(Event::GaveUpOnChild) | Err(_) => return Some(EndReason::GaveUp),
            }

            let health = probes.health;
            if health != previous_health {
                tracing::debug!(?health, "the worker's health has changed");
            }
            let is_urgent = health != previous_health
                || (health == Health::Failing && self.journal.has_unreleased_slots());
            if !is_urgent && last_check.elapsed() < SETTINGS_CHECK_INTERVAL {
                continue;
            }

            // Reading the settings starts programs, so it is skipped if nothing has changed.
            let modified = self.settings_modified();
            let may_have_changed = modified.is_none() || modified != last_modified;
            if is_urgent || last_reconcile_failed || may_have_changed || self.journal_differs() {
                let result = self.takeover.reconcile(&mut self.journal, health);
                if let Err(refusal) = &result {
                    tracing::debug!(cause = refusal.cause(), "could not reconcile the settings");
                }
                last_reconcile_failed = result.is_err();
            }
            last_check = Instant::now();
            last_modified = modified;
        }
        None
    }

    /// Restores the settings and stops the children. If the settings cannot be restored, the
    /// children are left running: the worker serves on, and both keep trying.
    fn shut_down(&mut self, reason: Option<EndReason>) {
        restore_with_retries(self.takeover, &mut self.journal, reason, RESTORE_TIMEOUT);
        if self.journal.is_finished() {
            self.worker.stop();
            self.guardian.stop();
        }
    }

    fn record_child(&mut self, role: Role, pid: u32) {
        tracing::debug!(%role, pid, "started a process");
        self.pids.insert(role, pid);
        if let Err(refusal) = self.takeover.record_pids(&self.pids, self.journal.port) {
            tracing::debug!(cause = refusal.cause(), "could not record the process ids");
        }
    }

    /// Whether another process has changed or removed the journal on the disk.
    fn journal_differs(&self) -> bool {
        self.takeover.readable_journal().as_ref() != Some(&self.journal)
    }

    /// When the settings last changed, if a file's time tells that.
    fn settings_modified(&self) -> Option<SystemTime> {
        let file = desktop::open(self.journal.desktop, &self.takeover.tools).settings_file()?;
        file.metadata().and_then(|metadata| metadata.modified()).ok()
    }
}

/// Judges the worker's health by runs of probes, so that a single one changes nothing.
struct ProbeHistory {
    health: Health,
    /// How many probes in a row have failed.
    failures: u32,
    /// How many probes in a row have passed.
    passes: u32,
}

impl ProbeHistory {
    fn new() -> Self {
        Self { health: Health::Serving, failures: 0, passes: 0 }
    }

    fn record_pass(&mut self) {
        if self.failures > 0 {
            tracing::debug!(self.failures, "probes have begun to pass again");
        }
        self.failures = 0;
        self.passes = self.passes.saturating_add(1);
        if self.passes >= RECOVERY_THRESHOLD {
            self.health = Health::Serving;
        }
    }

    fn record_failure(&mut self) {
        if self.failures == 0 {
            tracing::debug!("probes have begun to fail");
        }
        self.failures += 1;
        self.passes = 0;
        if self.failures >= FAILURE_THRESHOLD {
            self.health = Health::Failing;
        }
    }
}

fn spawn_signal_thread(events: Sender<Event>) -> io::Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    thread::Builder::new().spawn(move || {
        for signal in signals.forever() {
            tracing::debug!(signal, "asked to exit");
            report(&events, Event::Terminated);
        }
    })?;
    Ok(())
}

fn spawn_restarter(
    role: Role,
    command: Command,
    events: Sender<Event>,
) -> io::Result<Arc<Restarter>> {
    let restarter = Arc::new(Restarter::new(role));
    let in_thread = Arc::clone(&restarter);
    thread::Builder::new().spawn(move || {
        in_thread.run(command, |pid| report(&events, Event::ChildStarted { role, pid }));
        report(&events, Event::GaveUpOnChild);
    })?;
    Ok(restarter)
}

/// Probes the worker for ever, and sends the guardian a heartbeat after each probe.
fn spawn_probe_thread(
    journal: Journal,
    mut heartbeats: PipeWriter,
    events: Sender<Event>,
) -> io::Result<()> {
    // A guardian that has stopped reading must not hold up the probes.
    rustix::io::ioctl_fionbio(&heartbeats, true)?;
    thread::Builder::new().spawn(move || {
        loop {
            let passed = probe::worker_answers(&journal);
            report(&events, if passed { Event::ProbePassed } else { Event::ProbeFailed });
            if let Err(error) = heartbeats.write_all(&[0]) {
                tracing::trace!(%error, "could not send the guardian a heartbeat");
            }
            thread::sleep(if passed { PROBE_INTERVAL } else { PROBE_INTERVAL_AFTER_FAILURE });
        }
    })?;
    Ok(())
}

fn report(events: &Sender<Event>, event: Event) {
    #[expect(clippy::let_underscore_must_use, reason = "the receiver is gone only during exit")]
    let _ = events.send(event);
}
