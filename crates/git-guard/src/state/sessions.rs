//! Which sessions of a tree are alive, and when the others died.
//!
//! Each session has a directory, and holds its lock. Its shim holds the lock of a file there until
//! every sandbox is dead, and after a kill writes the time into that file.

use std::fs::File;
use std::io::Read;
use std::time::{Duration, Instant};

use records::Refusal;
use rustix::fs::FlockOperation;
use store::{Lock, PrivateDir, Time};

use super::tree::Tree;

/// The file in which a killed session's shim writes the time at which its sandboxes were dead.
const DEATH_TIME_FILE: &str = "died";
/// How often the lock of that file is tried.
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(2);
/// How long the sandboxes of a killed session may take to die.
const DEATH_TIMEOUT: Duration = Duration::from_secs(10);

/// The directory of a session that this process runs, or is finishing for one that was killed.
#[derive(Debug)]
pub(crate) struct SessionDir {
    pub(crate) directory: PrivateDir,
    _lock: Lock,
}

/// The sessions of a tree, other than the caller's own.
#[derive(Debug, Default)]
pub(crate) struct OtherSessions {
    pub(crate) running: Vec<PrivateDir>,
    pub(crate) killed: Vec<KilledSession>,
}

/// A session whose process and sandboxes are gone, and whose changes have not been checked.
#[derive(Debug)]
pub(crate) struct KilledSession {
    pub(crate) session: SessionDir,
    /// The time of death, if its shim wrote that down.
    pub(crate) died: Option<Time>,
}

/// Whether anything but the user can still write a tree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SandboxState {
    SomeRunning,
    AllDead,
}

impl SessionDir {
    /// Registers the session called `id`. It counts as running until the result is dropped.
    pub(crate) fn create(tree: &Tree, id: &str) -> Result<Self, Refusal> {
        let _tree_lock = tree.lock()?;
        let directory = all(tree)?.create_child(id)?;
        Ok(Self { _lock: directory.lock()?, directory })
    }

    /// Makes the file for the time of death, in this directory and in `others`, and locks it.
    pub(crate) fn create_death_time_file(&self, others: &[&Self]) -> Result<File, Refusal> {
        let file = self.directory.append(DEATH_TIME_FILE)?;
        let path = self.directory.path().join(DEATH_TIME_FILE);
        rustix::fs::flock(&file, FlockOperation::LockExclusive)
            .map_err(Refusal::io(format!("lock {path:?}")))?;
        for other in others {
            let link = other.directory.path().join(DEATH_TIME_FILE);
            std::fs::hard_link(&path, &link).map_err(Refusal::io(format!("create {link:?}")))?;
        }
        Ok(file)
    }

    pub(crate) fn remove(&self, tree: &Tree) -> Result<(), Refusal> {
        all(tree)?.remove(self.directory.path().file_name().unwrap_or_default())
    }
}

/// Waits until the process of the session called `id` has gone.
pub(crate) fn wait_for_end(tree: &Tree, id: &str) -> Result<(), Refusal> {
    if let Some(directory) = all(tree)?.child(id)? {
        drop(directory.lock()?);
    }
    Ok(())
}

/// When the sandboxes of the killed session called `id` died. It waits for that.
pub(crate) fn time_of_death(tree: &Tree, id: &str) -> Result<Option<Time>, Refusal> {
    let Some(directory) = all(tree)?.child(id)? else { return Ok(None) };
    match read_liveness(&directory)? {
        Liveness::Dead(died) => Ok(died),
        Liveness::Dying => Ok(None),
    }
}

/// Finds which of the tree's other sessions are running, and which were killed. Call it under the
/// tree's lock.
pub(crate) fn others(tree: &Tree, own: Option<&SessionDir>) -> Result<OtherSessions, Refusal> {
    let all = all(tree)?;
    let mut others = OtherSessions::default();
    for name in all.names()? {
        let Some(directory) = all.child(&name)? else { continue };
        if own.is_some_and(|own| own.directory.path() == directory.path()) {
            continue;
        }
        let Some(lock) = directory.try_lock()? else {
            others.running.push(directory);
            continue;
        };
        match read_liveness(&directory)? {
            Liveness::Dying => others.running.push(directory),
            Liveness::Dead(died) => {
                let session = SessionDir { directory, _lock: lock };
                others.killed.push(KilledSession { session, died });
            }
        }
    }
    Ok(others)
}

/// The directory of each session of the tree whose private state is in `data`.
pub(crate) fn all_in(data: &PrivateDir) -> Result<Vec<PrivateDir>, Refusal> {
    let mut sessions = Vec::new();
    if let Some(all) = data.child("git")? {
        for name in all.names()? {
            sessions.extend(all.child(name)?);
        }
    }
    Ok(sessions)
}

fn all(tree: &Tree) -> Result<PrivateDir, Refusal> {
    tree.data.create_child("git")
}

enum Liveness {
    /// Its shim is still there, and so its sandbox may be.
    Dying,
    Dead(Option<Time>),
}

fn read_liveness(directory: &PrivateDir) -> Result<Liveness, Refusal> {
    let path = directory.path().join(DEATH_TIME_FILE);
    let failed = || Refusal::io::<std::io::Error>(format!("read {path:?}"));
    let mut file = match File::open(&path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            return Ok(Liveness::Dead(None));
        }
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            return Err(store::unreadable_record(&path));
        }
        opened => opened.map_err(failed())?,
    };
    let start = Instant::now();
    // A lock cannot be waited for with a time limit.
    while rustix::fs::flock(&file, FlockOperation::NonBlockingLockShared).is_err() {
        if start.elapsed() > DEATH_TIMEOUT {
            return Ok(Liveness::Dying);
        }
        std::thread::sleep(LOCK_POLL_INTERVAL);
    }
    let mut text = String::new();
    file.read_to_string(&mut text).map_err(failed())?;
    let nanoseconds = text.strip_suffix('\n').and_then(|line| line.parse().ok());
    Ok(Liveness::Dead(nanoseconds.map(Duration::from_nanos).map(Time::since_epoch)))
}
