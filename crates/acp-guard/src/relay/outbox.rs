//! The lines that wait to be written to one peer, in a bounded amount of memory.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// The other peer is not read any further while this many bytes are waiting.
const MAX_FORWARDED: usize = 256 << 10;
/// A peer that has left this many bytes of refusals unread gets no more of them.
const MAX_REPLIES: usize = 4 << 20;

/// A queue that the two reading threads fill, and one writing thread empties.
#[derive(Default)]
pub(super) struct Outbox {
    queue: Mutex<Queue>,
    changed: Condvar,
}

/// The peer has closed its input.
pub(super) struct PeerGone;

#[derive(Default)]
struct Queue {
    lines: VecDeque<(Origin, String)>,
    forwarded_bytes: usize,
    reply_bytes: usize,
    is_closed: bool,
}

#[derive(Clone, Copy)]
enum Origin {
    OtherPeer,
    Gate,
}

impl Outbox {
    /// Adds a line from the other peer, once there is room.
    pub(super) fn forward(&self, line: String) -> Result<(), PeerGone> {
        let mut queue = self.wait_while(|queue| queue.forwarded_bytes >= MAX_FORWARDED);
        if queue.is_closed {
            return Err(PeerGone);
        }
        queue.push(Origin::OtherPeer, line);
        self.changed.notify_all();
        Ok(())
    }

    /// Adds the gate's answer to this peer. It never waits, because the caller is the thread that
    /// reads this peer, and the peer may not read until it has finished writing.
    pub(super) fn reply(&self, line: String) {
        let mut queue = self.lock();
        if !queue.is_closed && queue.reply_bytes < MAX_REPLIES {
            queue.push(Origin::Gate, line);
            self.changed.notify_all();
        }
    }

    /// Takes no more lines. Those that are waiting are still written.
    pub(super) fn close(&self) {
        self.lock().is_closed = true;
        self.changed.notify_all();
    }

    /// Writes the lines to `stream`, until the outbox is closed and empty or the peer has gone.
    pub(super) fn write_to(&self, mut stream: File) {
        while let Some(line) = self.next_line() {
            if let Err(error) = stream.write_all(line.as_bytes()) {
                tracing::debug!(%error, "a peer has stopped taking lines");
                self.close();
                return;
            }
        }
    }

    fn next_line(&self) -> Option<String> {
        let mut queue = self.wait_while(|queue| queue.lines.is_empty());
        let (origin, line) = queue.lines.pop_front()?;
        *queue.bytes_from(origin) -= line.len();
        self.changed.notify_all();
        Some(line)
    }

    /// Waits until `must_wait` is false, or the outbox is closed.
    fn wait_while(&self, must_wait: impl Fn(&Queue) -> bool) -> MutexGuard<'_, Queue> {
        let waited =
            self.changed.wait_while(self.lock(), |queue| !queue.is_closed && must_wait(queue));
        waited.unwrap_or_else(PoisonError::into_inner)
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Queue {
    fn push(&mut self, origin: Origin, line: String) {
        *self.bytes_from(origin) += line.len();
        self.lines.push_back((origin, line));
    }

    fn bytes_from(&mut self, origin: Origin) -> &mut usize {
        match origin {
            Origin::OtherPeer => &mut self.forwarded_bytes,
            Origin::Gate => &mut self.reply_bytes,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_to_a_peer_that_does_not_read_are_bounded_and_never_wait() {
        let outbox = Outbox::default();
        assert!(outbox.forward("x".repeat(MAX_FORWARDED)).is_ok());
        for _ in 0..10 {
            outbox.reply("x".repeat(MAX_REPLIES / 2));
        }
        assert_eq!(outbox.lock().lines.len(), 3);

        outbox.close();
        assert!(outbox.forward("x".into()).is_err());
        assert_eq!(std::iter::from_fn(|| outbox.next_line()).count(), 3);
    }
}
