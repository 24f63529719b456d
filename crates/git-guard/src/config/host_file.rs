//! Changes one of the host's git configs, under git's own lock.
//!
//! Other files are replaced through `store`'s temporary files. A config cannot be, because git's protocol
//! fixes the temporary file's name: whoever creates `config.lock` holds the lock, and renaming that file
//! over the config both commits and unlocks. Only by following it do we exclude the user's own git.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use records::Refusal;
use serde::{Deserialize, Serialize};
use store::{Contents, FileId, NoFollowPath, StoredPath, Versioned};

use crate::state::tree::Tree;

pub(crate) const MAX_SIZE: usize = 16 << 20;
/// How long git may hold a config's lock.
const LOCK_WAIT: Duration = Duration::from_secs(3);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(5);
const HELD_LOCK: &str = "config-lock.json";

/// The lock file that this process has made, so that it can be removed if the process is killed.
#[derive(Serialize, Deserialize)]
struct HeldLock {
    path: StoredPath,
    identity: FileId,
}

impl Versioned for HeldLock {
    const VERSION: u32 = 1;
}

/// `config.lock`. It becomes the config, or is removed.
pub(crate) struct ConfigLock<'a> {
    tree: &'a Tree,
    config: PathBuf,
    path: PathBuf,
    file: Option<File>,
    is_committed: bool,
}

impl<'a> ConfigLock<'a> {
    /// Call it under the tree's lock.
    pub(crate) fn take(tree: &'a Tree, config: &Path) -> Result<Self, Refusal> {
        let path = lock_path(config);
        let failed = || Refusal::io(format!("lock {config:?}"));
        if store::real_path(config) != config {
            return Err(failed()(io::Error::other("a link leads to it now")));
        }
        let file = create_when_free(&path).map_err(failed())?;
        let identity = file.metadata().map(|metadata| FileId::of(&metadata));
        let lock =
            Self { tree, config: config.to_owned(), path, file: Some(file), is_committed: false };
        let held =
            HeldLock { path: StoredPath(lock.path.clone()), identity: identity.map_err(failed())? };
        tree.records.save_without_sync(HELD_LOCK, &held)?;
        Ok(lock)
    }

    pub(crate) fn read(&self) -> Result<Option<Contents>, Refusal> {
        read(&self.config)
    }

    /// Replaces the config, as git does.
    pub(crate) fn commit(mut self, contents: &Contents) -> Result<(), Refusal> {
        let written = match self.file.take() {
            Some(file) => write_and_sync(file, contents),
            None => Err(io::ErrorKind::NotFound.into()),
        };
        let renamed = written.and_then(|()| std::fs::rename(&self.path, &self.config));
        self.is_committed = renamed.is_ok();
        renamed.map_err(Refusal::io(format!("write {:?}", self.config)))
    }

    /// Writes over the config where it is. Unlike a rename, this leaves a sandbox's mount on it.
    pub(crate) fn overwrite(self, bytes: &[u8]) -> Result<(), Refusal> {
        let write = || {
            let flags = rustix::fs::OFlags::WRONLY
                | rustix::fs::OFlags::NONBLOCK
                | rustix::fs::OFlags::CLOEXEC;
            let file =
                File::from(platform::open_without_links(rustix::fs::CWD, &self.config, flags)?);
            // Blank lines fill out a shorter text, so that one write makes the whole change.
            let mut padded = bytes.to_vec();
            padded.resize(bytes.len().max(file.metadata()?.len() as usize), b'\n');
            file.write_all_at(&padded, 0)?;
            file.set_len(bytes.len() as u64)?;
            file.sync_all()
        };
        write().map_err(Refusal::io(format!("write {:?}", self.config)))
    }
}

impl Drop for ConfigLock<'_> {
    fn drop(&mut self) {
        drop(self.file.take());
        if !self.is_committed
            && let Err(error) = std::fs::remove_file(&self.path)
        {
            // The lock's record stays, so the next check tries again.
            tracing::debug!(path = ?self.path, %error, "could not remove git's lock file");
            return;
        }
        if let Err(refusal) = self.tree.records.remove(HELD_LOCK) {
            tracing::debug!(cause = refusal.cause(), "could not remove the record of a lock");
        }
    }
}

fn write_and_sync(mut file: File, contents: &Contents) -> io::Result<()> {
    rustix::fs::fchmod(&file, platform::permissions(contents.mode & 0o777))?;
    file.write_all(&contents.bytes)?;
    file.sync_all()
}

/// Removes the lock that a killed Airlock held. Call it under the tree's lock.
pub(crate) fn remove_abandoned_lock(tree: &Tree) -> Result<(), Refusal> {
    let Some(held) = tree.records.read_record::<HeldLock>(HELD_LOCK)? else { return Ok(()) };
    let path = &held.path.0;
    if FileId::at(path) == Some(held.identity) {
        let removed = NoFollowPath::open(path).and_then(|place| place.remove());
        removed.map_err(Refusal::io(format!("remove {path:?}")))?;
    }
    tree.records.remove(HELD_LOCK)
}

pub(crate) fn read(config: &Path) -> Result<Option<Contents>, Refusal> {
    NoFollowPath::read_at(config, MAX_SIZE).map_err(Refusal::io(format!("read {config:?}")))
}

pub(crate) fn lock_path(config: &Path) -> PathBuf {
    config.with_added_extension("lock")
}

fn create_when_free(path: &Path) -> io::Result<File> {
    let start = Instant::now();
    loop {
        match File::options().write(true).create_new(true).mode(0o600).open(path) {
            Err(error)
                if error.kind() == io::ErrorKind::AlreadyExists && start.elapsed() < LOCK_WAIT =>
            {
                std::thread::sleep(LOCK_POLL_INTERVAL);
            }
            created => return created,
        }
    }
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<HeldLock>("*/config-lock.json");
}
