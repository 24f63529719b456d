//! Finds the sessions that were killed before they could record their changes.

use std::io;
use std::time::SystemTime;

use records::Refusal;
use store::{Lock, PrivateDir, Time};

use crate::history::{History, RUNNING, WITH_CHECKPOINT, read_running};
use crate::recording::{ENDED, PROGRESS_FILE, Recording, STARTED};

/// Killed sessions that this process is to finish. Another that looks for them waits meanwhile.
#[derive(Debug, Default)]
pub struct KilledSessions {
    /// For each, call [`Recording::set_time_of_death`], and then go on as for any that has ended.
    pub recordings: Vec<Recording>,
    _lock: Option<Lock>,
}

impl History {
    /// Takes over each session whose process is gone. One whose command never started is forgotten.
    pub fn killed_sessions(&self) -> Result<KilledSessions, Refusal> {
        let Some(running) = self.directory.child(RUNNING)? else {
            return Ok(KilledSessions::default());
        };
        let running_lock = running.lock()?;
        let mut recordings = Vec::new();
        for name in running.names()? {
            let Some(directory) = running.child(&name)? else { continue };
            let Some(lock) = directory.try_lock()? else { continue };
            match self.take_over(directory, lock)? {
                Some(recording) => recordings.push(recording),
                None => running.remove(name)?,
            }
        }
        let lock = if recordings.is_empty() { None } else { Some(running_lock) };
        Ok(KilledSessions { recordings, _lock: lock })
    }

    /// Waits until the process of the session `id` has gone.
    pub fn wait_for_end(&self, id: &str) -> Result<(), Refusal> {
        let mut directories = self.running_directories()?.into_iter();
        match directories.find(|directory| directory.path().ends_with(id)) {
            Some(directory) => directory.lock().map(drop),
            None => Ok(()),
        }
    }

    /// It returns `None` if there is nothing left to record.
    fn take_over(&self, directory: PrivateDir, lock: Lock) -> Result<Option<Recording>, Refusal> {
        let Some(mut session) = read_running(&directory)? else { return Ok(None) };
        let is_finished = self.path().join(WITH_CHECKPOINT).join(session.id.file_name()).exists();
        // One that never started is forgotten, so an error here must not pass for that.
        let path = directory.path().join(PROGRESS_FILE);
        let progress = match path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            found => Some(found.map_err(Refusal::io(format!("examine {path:?}")))?),
        };
        let stage = progress.as_ref().map_or(0, |progress| progress.len());
        // After a power cut, the mark of its start may not have reached the disk.
        let has_started = stage >= STARTED || session.boot != platform::boot_id();
        if is_finished || !has_started {
            return Ok(None);
        }
        if stage == ENDED {
            session.ended = progress.and_then(|progress| progress.modified().ok()).map(Time::of);
        }
        let mut recording = Recording::new(self.try_clone()?, session, directory, lock)?;
        recording.has_started = true;
        Ok(Some(recording))
    }
}

impl Recording {
    /// For a killed session: gives the time at which its sandboxes were dead, if that was noted.
    pub fn set_time_of_death(&mut self, died: Option<SystemTime>) -> Result<(), Refusal> {
        if self.session.ended.is_some() {
            return Ok(());
        }
        if let Some(died) = died {
            self.session.ended = Some(Time::of(died));
            return self.set_progress(ENDED, died);
        }
        let mut latest = SystemTime::now();
        if self.session.boot != platform::boot_id() {
            // The machine has been started again since.
            latest =
                platform::uptime().and_then(|uptime| latest.checked_sub(uptime)).unwrap_or(latest);
        }
        self.session.ended = Some(Time::of(latest));
        // Nobody but its sessions writes a draft.
        self.session.is_end_known = self.session.draft.is_some();
        Ok(())
    }
}
