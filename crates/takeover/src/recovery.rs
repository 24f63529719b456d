//! Cleans up after a takeover: stops its supervisor, and restores what a crash has left behind.
//!
//! Settings are *orphaned* if they point at a dead port of Airlock's and no journal covers them.

use std::time::{Duration, Instant};

use records::Refusal;
use rustix::process::{Pid, Signal};

use crate::desktop::{self, DesktopKind};
use crate::journal::{EndReason, Journal};
use crate::probe::{self, Response};
use crate::reconcile::{self, Health};
use crate::role::Role;
use crate::takeover::{LockedTakeover, Pids, Takeover};

/// How long a supervisor has to exit after each signal.
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Ends a takeover that has no supervisor. If another program answers on its port, the settings
/// stay as they are: that may be the user's own proxy by now.
pub(crate) fn end_abandoned(
    locked: &LockedTakeover<'_>,
    journal: &mut Journal,
) -> Result<(), Refusal> {
    locked.end(journal, Some(EndReason::Died));
    if journal.has_unreleased_slots() && is_port_reused(journal) {
        tracing::debug!(journal.port, "another program has the port, so the settings stay");
        return Ok(());
    }
    locked.reconcile(journal, Health::Failing)
}

fn is_port_reused(journal: &Journal) -> bool {
    match probe::probe_port(journal.port) {
        Response::Other => true,
        Response::Airlock(instance) => instance != journal.instance,
        Response::Silent | Response::Refused => false,
    }
}

impl Takeover {
    /// Takes Airlock's port out of orphaned settings. Returns whether there were any.
    pub(crate) fn clear_orphaned_settings(
        &self,
        locked: &LockedTakeover<'_>,
    ) -> Result<bool, Refusal> {
        let last_journal = self.readable_journal();
        if last_journal.as_ref().is_some_and(|journal| !journal.is_finished()) {
            return Ok(false);
        }
        let port = self.last_port(last_journal.as_ref());
        if probe::probe_port(port) != Response::Refused {
            return Ok(false);
        }
        for desktop in self.candidate_desktops(last_journal.as_ref()) {
            if self.clear_settings_pointing_at(locked, desktop, port)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Takes `port` out of a desktop's settings, with no journal to say what they were before.
    /// Returns whether any pointed at it.
    pub(crate) fn clear_settings_pointing_at(
        &self,
        locked: &LockedTakeover<'_>,
        desktop: DesktopKind,
        port: u16,
    ) -> Result<bool, Refusal> {
        let live = match desktop::open(desktop, &self.tools).read() {
            Ok(live) => live,
            Err(refusal) => {
                tracing::debug!(%desktop, cause = refusal.cause(), "could not look for orphaned settings");
                return Ok(false);
            }
        };

        let mut journal = Journal::empty(desktop, &self.tools, port);
        let proxy = journal.proxy();
        for (name, settings) in live {
            if let Some(settings) = settings
                && settings.points_at(&proxy)
            {
                tracing::debug!(slot = name, port, "found orphaned settings");
                journal.slots.insert(name, reconcile::guess_slot(&settings, &proxy));
            }
        }
        if !journal.has_unreleased_slots() {
            return Ok(false);
        }
        locked.reconcile(&mut journal, Health::Failing)?;
        Ok(true)
    }

    /// The journal's desktop, and this session's if that is another.
    pub(crate) fn candidate_desktops(&self, journal: Option<&Journal>) -> Vec<DesktopKind> {
        let mut desktops = Vec::new();
        if let Some(journal) = journal {
            desktops.push(journal.desktop);
        }
        // Detection fails only where there is no desktop, and so no settings to look at.
        if let Ok(detected) = desktop::detect(&self.tools)
            && !desktops.contains(&detected)
        {
            desktops.push(detected);
        }
        desktops
    }

    /// Ends the supervisor that is in `pids`, by force if need be, and waits for it to exit.
    pub(crate) fn stop_supervisor(&self, pids: &Pids) {
        self.signal_supervisor(pids, Signal::TERM);
        // A stopped process handles no signal until it is continued.
        self.signal_supervisor(pids, Signal::CONT);
        self.wait_for_supervisor(pids);

        self.signal_supervisor(pids, Signal::KILL);
        self.wait_for_supervisor(pids);
    }

    /// Signals the supervisor that is in `pids`, if it is still running.
    pub(crate) fn signal_supervisor(&self, pids: &Pids, signal: Signal) {
        let Some(pid) = self.live_supervisor(pids) else { return };
        tracing::debug!(?pid, ?signal, "signalling the supervisor");
        if let Err(error) = rustix::process::kill_process(pid, signal) {
            tracing::debug!(%error, "could not signal the supervisor");
        }
    }

    fn wait_for_supervisor(&self, pids: &Pids) {
        let started = Instant::now();
        while self.live_supervisor(pids).is_some() && started.elapsed() < EXIT_TIMEOUT {
            std::thread::sleep(EXIT_POLL_INTERVAL);
        }
    }

    /// The supervisor's id in `pids`. Ids are reused, so it counts only while that process still
    /// holds the supervisor's lock.
    fn live_supervisor(&self, pids: &Pids) -> Option<Pid> {
        let id = pids.get(&Role::Supervisor)?;
        if self.pids().get(&Role::Supervisor) != Some(id) {
            return None;
        }
        Pid::from_raw(id.cast_signed())
    }
}
