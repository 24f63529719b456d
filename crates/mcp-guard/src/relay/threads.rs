//! The work of the relay's three threads, and the state that they share.
//!
//! One thread reads the client and one reads the server. The one that reads the server never
//! writes to it, so that a full pipe cannot stop both. The third writes what the server's
//! responses have released from the gate's queue.

use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::gate::{Gate, Output};
use crate::lines::{LineReader, ReadLine};
use crate::message::{self, MAX_MESSAGE, Side};
use crate::pipes::BlockingStream;

/// After the client has gone, how long the server has to answer what it was sent.
pub(super) const DRAIN_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct Shared {
    /// It is `None` once the relay has finished.
    gate: Mutex<Option<Gate>>,
    /// Notified when the gate has lines waiting, and when it has released some.
    queue_changed: Condvar,
    /// Locked before the gate, so that lines are written in the order in which they were decided.
    /// It is `None` once the server's input has been closed.
    to_server: Mutex<Option<File>>,
    to_client: Mutex<BlockingStream>,
}

impl Shared {
    pub(super) fn new(gate: Gate, to_client: OwnedFd, to_server: OwnedFd) -> Self {
        Self {
            gate: Mutex::new(Some(gate)),
            queue_changed: Condvar::new(),
            to_server: Mutex::new(Some(to_server.into())),
            to_client: Mutex::new(BlockingStream::new(to_client)),
        }
    }

    /// Relays the client's lines until they end, and then closes the server's input.
    pub(super) fn read_client(&self, from_client: OwnedFd) {
        let mut lines = LineReader::new(BlockingStream::new(from_client), MAX_MESSAGE);
        loop {
            let next = lines.next_line();
            let to_server = lock(&self.to_server);
            let output = match next {
                ReadLine::Line(line) if line.trim_ascii().is_empty() => continue,
                ReadLine::Line(line) => self.with_gate(|gate| gate.on_client_line(line)),
                ReadLine::TooLong { head, tail } => self.with_gate(|gate| {
                    let id = message::id_at_either_end(&head, &tail);
                    gate.refuse_client_line(id.as_deref(), &message::too_large(Side::Client))
                }),
                ReadLine::End => break,
            };
            let Some(output) = output else { break };
            self.write_output(to_server, output);
        }
        tracing::debug!("the client's output has ended");

        // Lines that are still queued must reach the server before its input ends.
        let has_queue =
            |gate: &mut Option<Gate>| gate.as_ref().and_then(Gate::next_resume).is_some();
        let gate =
            self.queue_changed.wait_timeout_while(lock(&self.gate), DRAIN_TIMEOUT, has_queue);
        drop(gate);
        *lock(&self.to_server) = None;
    }

    /// Relays the server's lines until they end.
    pub(super) fn read_server(&self, from_server: OwnedFd) {
        let mut lines = LineReader::new(File::from(from_server), MAX_MESSAGE);
        loop {
            let verdict = match lines.next_line() {
                ReadLine::Line(line) if line.trim_ascii().is_empty() => continue,
                ReadLine::Line(line) => self.with_gate(|gate| gate.on_server_line(line)),
                ReadLine::TooLong { head, tail } => self.with_gate(|gate| {
                    let id = message::id_at_either_end(&head, &tail);
                    let refusal = message::too_large(Side::Server);
                    gate.report_refusal(None, &refusal);
                    Some(gate.fail_requests(id.as_deref(), &refusal).into())
                }),
                ReadLine::End => break,
            };
            let Some(for_client) = verdict else { break };
            if let Some(line) = for_client {
                self.write_to_client(&line);
            }
        }
        tracing::debug!("the server's output has ended");
    }

    /// Calls [`Gate::resume`] whenever that is due, until the relay has finished.
    pub(super) fn drain_queue(&self) {
        loop {
            let gate = lock(&self.gate);
            let Some(next_resume) = gate.as_ref().map(Gate::next_resume) else { return };
            // After a wait, the lock is released and the gate is looked at afresh.
            let Some(due) = next_resume else {
                drop(self.queue_changed.wait(gate));
                continue;
            };
            let time_left = due.saturating_duration_since(Instant::now());
            if !time_left.is_zero() {
                drop(self.queue_changed.wait_timeout(gate, time_left));
                continue;
            }

            // The server's stream has to be locked before the gate.
            drop(gate);
            let to_server = lock(&self.to_server);
            let Some(output) = self.with_gate(Gate::resume) else { return };
            self.queue_changed.notify_all();
            self.write_output(to_server, output);
        }
    }

    pub(super) fn owes_response(&self) -> bool {
        self.with_gate(|gate| gate.owes_response()) == Some(true)
    }

    /// Takes the gate away from the threads, which then stop at their next line.
    pub(super) fn take_gate(&self) -> Option<Gate> {
        let gate = lock(&self.gate).take();
        self.queue_changed.notify_all();
        gate
    }

    /// A failure is no error here, since [`Relay::wait`](super::Relay::wait) sees that the client has gone.
    pub(super) fn write_to_client(&self, line: &[u8]) {
        if let Err(error) = lock(&self.to_client).write_all(line) {
            tracing::debug!(%error, "could not write to the client");
        }
    }

    /// A failure is no error here: a server that has stopped reading is noticed when it exits.
    fn write_output(&self, mut to_server: MutexGuard<'_, Option<File>>, output: Output<'_>) {
        if let Some(server) = to_server.as_mut() {
            for line in &output.to_server {
                if let Err(error) = server.write_all(line) {
                    tracing::debug!(%error, "could not write to the server");
                }
            }
        }
        drop(to_server);
        for line in &output.to_client {
            self.write_to_client(line);
        }
    }

    /// Runs `work` on the gate, or returns `None` if the relay has finished.
    fn with_gate<T>(&self, work: impl FnOnce(&mut Gate) -> T) -> Option<T> {
        let mut guard = lock(&self.gate);
        let gate = guard.as_mut()?;
        let result = work(gate);
        if gate.next_resume().is_some() {
            self.queue_changed.notify_all();
        }
        Some(result)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
