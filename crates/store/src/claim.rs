//! Directories that belong to one living process.

use std::ffi::OsStr;

use records::Refusal;

use crate::{Lock, PrivateDir};

/// A directory that is removed when this is dropped, or by the next claim if its owner was killed.
///
/// The owner holds the directory's lock, so no process id is ever needed to tell that it is alive.
#[derive(Debug)]
pub struct ClaimedDir {
    parent: PrivateDir,
    name: String,
    directory: PrivateDir,
    _lock: Lock,
}

impl PrivateDir {
    /// Clears out what dead owners left in this directory, then claims `name` unless it is taken.
    ///
    /// `populate` fills the new directory. It runs under this directory's lock, so
    /// [`claims`](Self::claims) never returns a directory that is half filled.
    pub fn claim<T>(
        self,
        name: &str,
        populate: impl FnOnce(&Self) -> Result<T, Refusal>,
    ) -> Result<Option<(ClaimedDir, T)>, Refusal> {
        let parent_lock = self.lock()?;
        if self.live_claims()?.iter().any(|directory| directory.path().ends_with(name)) {
            return Ok(None);
        }

        let directory = self.create_child(name)?;
        let lock = directory.lock()?;
        let populated = populate(&directory)?;
        drop(parent_lock);

        let claim = ClaimedDir { parent: self, name: name.into(), directory, _lock: lock };
        Ok(Some((claim, populated)))
    }

    /// The directories that living processes have claimed in this one. The rest are cleared out.
    pub fn claims(&self) -> Result<Vec<Self>, Refusal> {
        let _lock = self.lock()?;
        self.live_claims()
    }

    /// Does the work of [`claims`](Self::claims). The caller holds the lock.
    fn live_claims(&self) -> Result<Vec<Self>, Refusal> {
        let mut alive = Vec::new();
        for name in self.names()? {
            match self.child(&name) {
                Ok(Some(directory)) if directory.try_lock()?.is_none() => alive.push(directory),
                _ => self.remove_claim(&name),
            }
        }
        Ok(alive)
    }

    /// Removes a claimed directory if it can. One that stays only blocks a claim to the same name.
    fn remove_claim(&self, name: &OsStr) {
        if let Err(refusal) = self.remove(name) {
            tracing::debug!(cause = %refusal.cause(), "could not remove a claimed directory");
        }
    }
}

impl ClaimedDir {
    /// The claimed directory.
    pub fn directory(&self) -> &PrivateDir {
        &self.directory
    }
}

impl Drop for ClaimedDir {
    fn drop(&mut self) {
        self.parent.remove_claim(self.name.as_ref());
    }
}
