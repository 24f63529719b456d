//! What the `airlock takeover` commands do. Each also repairs what a crash has left.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::process::{Child, Stdio};

use records::Refusal;
use rustix::process::Signal;
use serde::Serialize;

use crate::desktop::DesktopKind;
use crate::error::settings_unreadable;
use crate::journal::{EndReason, Journal, SlotState};
use crate::reconcile::Health;
use crate::request::{Outcome, Reply, Request};
use crate::role::Role;
use crate::takeover::{LockedTakeover, Pids, Takeover};
use crate::{probe, recovery};

/// Whether a takeover is in effect.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// The system's proxy is Airlock.
    On,
    /// The earlier settings are back until the worker has recovered.
    Paused,
    /// There is no takeover.
    Off,
    /// The takeover has ended, and the settings may still point at its port.
    Dangling,
}

/// What `airlock takeover status` shows.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// Whether the takeover is in effect.
    pub state: State,
    /// Its port, unless it is off.
    pub port: Option<u16>,
    /// The desktop whose settings it changes, unless it is off.
    pub desktop: Option<DesktopKind>,
    /// The id of each of its processes.
    pub pids: BTreeMap<Role, u32>,
    /// Why the last takeover ended, unless the user ended it.
    pub reason: Option<&'static str>,
}

/// The result of [`Takeover::turn_on`].
#[derive(Debug)]
pub struct TurnedOn {
    /// The takeover's status afterwards.
    pub status: Status,
    /// Whether this call started the takeover, rather than finding it running.
    pub is_new: bool,
}

impl Takeover {
    /// Starts a supervisor, and returns once the settings point at its proxy.
    pub fn turn_on(&self, request: &Request) -> Result<TurnedOn, Refusal> {
        const ACTION: &str = "start airlockd";
        let _span = tracing::debug_span!("turn the takeover on").entered();
        let request = serde_json::to_vec(request).map_err(Refusal::io(ACTION))?;

        let mut command = self.command_for(Role::Supervisor);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut supervisor = command.spawn().map_err(Refusal::io(ACTION))?;
        let reply = exchange(&mut supervisor, &request)
            .unwrap_or_else(|| Err(Refusal::io(ACTION)("it ended without a word")));

        let is_new = matches!(reply, Ok(Outcome::Started));
        if !is_new && let Err(error) = supervisor.wait() {
            tracing::debug!(%error, "could not wait for the supervisor");
        }
        // This runs even after a refusal: if the supervisor died halfway, it restores the settings.
        let status = self.status();
        reply?;
        Ok(TurnedOn { status: status?, is_new })
    }

    /// Restores the settings, and returns once the takeover's processes have exited.
    pub fn turn_off(&self) -> Result<(), Refusal> {
        self.end_at_users_request()?;
        self.refuse_unreadable_journal(&self.lock()?)
    }

    /// Turns the takeover off, and also takes a dead port of Airlock's out of settings that no
    /// journal covers. Returns whether there were such settings.
    pub fn reset(&self) -> Result<bool, Refusal> {
        self.end_at_users_request()?;
        self.clear_orphaned_settings(&self.lock()?)
    }

    /// What the login entry runs. It also ends a takeover that is still running from an earlier
    /// login, since that one can no longer reach the settings through its session bus.
    pub fn repair(&self) -> Result<(), Refusal> {
        if self.has_supervisor()
            && let Some(journal) = self.readable_journal()
            && journal.wanted
            && journal.bus != self.tools.bus_addresses().next()
        {
            tracing::debug!("the running takeover belongs to an earlier login");
            return self.turn_off();
        }
        self.status()?;
        Ok(())
    }

    /// Restores the settings if the proxy is dead, and then reports the takeover's state.
    pub fn status(&self) -> Result<Status, Refusal> {
        // Probing takes time, so do it before taking the lock, which the supervisor may need.
        let failing_instance = self.failing_instance();

        let locked = self.lock()?;
        self.refuse_unreadable_journal(&locked)?;
        let mut journal = self.read_journal()?;
        let pids = self.pids();
        if let Some(journal) = &mut journal {
            // While a worker answers, the settings are left to the supervisor, since this shell
            // may see them differently.
            if !self.has_supervisor() {
                recovery::end_abandoned(&locked, journal)?;
            } else if failing_instance.as_ref() == Some(&journal.instance)
                && let Err(refusal) = locked.reconcile(journal, Health::Failing)
            {
                // This is no error here, because the supervisor tries again.
                tracing::debug!(cause = refusal.cause(), "could not pause the takeover");
            }
        }
        Ok(Status::new(journal.as_ref(), pids))
    }

    /// The instance id of the running takeover, if its worker does not answer.
    fn failing_instance(&self) -> Option<String> {
        let journal = self.readable_journal()?;
        if self.has_supervisor() && probe::worker_is_down(&journal) {
            tracing::debug!(journal.port, "the worker does not answer");
            return Some(journal.instance);
        }
        None
    }

    /// Refuses if the journal cannot be read, but first makes sure that the user is not left offline.
    fn refuse_unreadable_journal(&self, locked: &LockedTakeover<'_>) -> Result<(), Refusal> {
        let Err(refusal) = self.check_journal() else { return Ok(()) };
        if self.clear_orphaned_settings(locked)? {
            let note = "The system's proxy was a dead port of Airlock's, so now none is set.";
            return Err(refusal.with_detail([note.to_owned()]));
        }
        Err(refusal)
    }

    fn end_at_users_request(&self) -> Result<(), Refusal> {
        let _span = tracing::debug_span!("turn the takeover off").entered();
        // A supervisor that has been stopped may be holding the lock.
        self.signal_supervisor(&self.pids(), Signal::CONT);
        let locked = self.lock()?;

        if let Some(mut journal) = self.readable_journal() {
            journal.wanted = false;
            journal.end_reason = None;
            // Failures matter only if the settings are not restored. The proxy then keeps serving,
            // and its supervisor tries again.
            let saved = locked.save(&journal);
            let restored = locked.reconcile(&mut journal, Health::Failing);
            if !journal.is_finished() {
                restored?;
                saved?;
                return Err(settings_unreadable());
            }
            if let Err(refusal) = restored.and(saved) {
                tracing::debug!(
                    cause = refusal.cause(),
                    "restored, but could not save the journal"
                );
            }
        }

        // The supervisor needs the lock in order to exit.
        let pids = self.pids();
        drop(locked);
        self.stop_supervisor(&pids);
        Ok(())
    }
}

impl Status {
    fn new(journal: Option<&Journal>, pids: Pids) -> Self {
        let mut status = Self { state: State::Off, port: None, desktop: None, pids, reason: None };
        let Some(journal) = journal else { return status };

        status.reason = journal.end_reason.map(EndReason::description);
        if journal.is_finished() {
            return status;
        }
        status.port = Some(journal.port);
        status.desktop = Some(journal.desktop);
        status.state = if !journal.wanted {
            State::Dangling
        } else if journal.has_slot_in(SlotState::TakenOver) {
            State::On
        } else {
            State::Paused
        };
        status
    }
}

/// Sends a new supervisor its request, and reads the reply. It is `None` if the supervisor died first.
fn exchange(supervisor: &mut Child, request: &[u8]) -> Option<Reply> {
    // Dropping the pipe closes it, which marks the end of the request.
    if let Some(mut input) = supervisor.stdin.take()
        && let Err(error) = input.write_all(request)
    {
        tracing::debug!(%error, "could not send the supervisor its request");
    }
    let mut reply = Vec::new();
    if let Some(mut output) = supervisor.stdout.take()
        && let Err(error) = output.read_to_end(&mut reply)
    {
        tracing::debug!(%error, "could not read the supervisor's reply");
    }
    serde_json::from_slice(&reply).ok()
}
