//! Init's list of the processes that have joined its sandbox. Nothing here allocates.

use rustix::io::{Errno, Result};
use rustix::process::Pid;

use super::event::JoinId;

/// How many processes may have joined one sandbox at a time.
const MAX_JOINED: usize = 32;

#[derive(Debug, Default)]
pub(super) struct Joined([Option<(JoinId, Pid)>; MAX_JOINED]);

impl Joined {
    pub(super) fn check_room(&self) -> Result<()> {
        if self.0.contains(&None) { Ok(()) } else { Err(Errno::USERS) }
    }

    /// Call [`check_room`](Self::check_room) first.
    pub(super) fn add(&mut self, id: JoinId, pid: Pid) {
        if let Some(slot) = self.0.iter_mut().find(|slot| slot.is_none()) {
            *slot = Some((id, pid));
        }
    }

    pub(super) fn pid_of(&self, id: JoinId) -> Result<Pid> {
        let found = self.0.iter().flatten().find(|(its_id, _)| *its_id == id);
        found.map(|(_, pid)| *pid).ok_or(Errno::SRCH)
    }

    /// Forgets a process that has exited, and returns its id if it had joined.
    pub(super) fn remove(&mut self, pid: Pid) -> Option<JoinId> {
        let mut slots = self.0.iter_mut();
        let (id, _) = slots.find_map(|slot| slot.take_if(|(_, its_pid)| *its_pid == pid))?;
        Some(id)
    }
}
