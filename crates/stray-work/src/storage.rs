//! Where sessions' temporary directories are on the host, and for how long.
//!
//! | Path | Holds |
//! |---|---|
//! | `DATA/run/ID/` | `tmp` and `var-tmp` while the session runs. It is short, for Unix sockets' sake. |
//! | `PROJECT/sessions/ID/` | The session holds this directory's lock for as long as it lives. |
//! | `PROJECT/sessions/ID/unreported.json` | Is there until the session's work has been named. |
//! | `PROJECT/sessions/ID/files/` | `DATA/run/ID/`, once the session has ended. |

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use records::Refusal;
use serde::{Deserialize, Serialize};
use store::{AppDirs, Lock, PrivateDir, ProjectState, StoredPath, Versioned, real_path};

use crate::area::{Area, AreaKind};
use crate::rules::Umask;
use crate::tree::{self, Timestamp};

pub(crate) const TMP: &str = "tmp";
pub(crate) const VAR_TMP: &str = "var-tmp";
/// How long the work from a session's temporary directories is kept, once it has been named.
pub(crate) const KEPT_DAYS: u64 = 30;

const SESSIONS: &str = "sessions";
const RECORD: &str = "unreported.json";
const FILES: &str = "files";
const ID_LENGTH: usize = 10;

/// What another session needs to know to name this one's work.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SessionRecord {
    /// By the file system's clock, so that it compares with the times of files.
    pub(crate) started: Timestamp,
    /// The real path of the sandbox's home directory, inside.
    pub(crate) home: StoredPath,
    /// Whose private home that is, unless it is that of plain commands.
    #[serde(default)]
    pub(crate) agent: Option<String>,
    /// The paths inside at which the project, grants and toolchains were shown.
    pub(crate) mount_points: BTreeSet<StoredPath>,
    /// Whether anything that held a secret could write the temporary directories.
    pub(crate) may_hold_secrets: bool,
    pub(crate) umask: Umask,
}

impl Versioned for SessionRecord {
    const VERSION: u32 = 1;
}

/// The temporary directories of all of one project's sessions.
#[derive(Debug)]
pub(crate) struct Storage {
    /// `PROJECT/sessions`.
    sessions: PrivateDir,
    /// `DATA/run`.
    live: PathBuf,
}

/// The files of one session. While this exists, no other process touches them.
#[derive(Debug)]
pub(crate) struct SessionFiles {
    id: OsString,
    /// `PROJECT/sessions/ID`.
    directory: PrivateDir,
    /// The directory that holds `directory`.
    sessions: PathBuf,
    /// The directory that holds every running session's temporary directories.
    live: PathBuf,
    _lock: Lock,
}

impl Storage {
    pub(crate) fn open(app_dirs: &AppDirs, root: &Path) -> Result<Self, Refusal> {
        let project_data = ProjectState::locate(app_dirs, root)?.data_directory()?;
        let sessions = project_data.create_child(SESSIONS)?;
        Ok(Self { sessions, live: app_dirs.data.join("run") })
    }

    pub(crate) fn add_session(&self) -> Result<SessionFiles, Refusal> {
        let mut id = store::random_name()?;
        id.truncate(ID_LENGTH);
        // Held until the new directory has its own lock, so that nobody takes it for an ended one.
        let _listing_lock = self.sessions.lock()?;
        let directory = self.sessions.create_child(&id)?;
        let lock = directory.lock()?;
        Ok(self.session(id.into(), directory, lock))
    }

    /// The sessions that have ended and need attention: their work is yet to be named, or is old
    /// enough to expire.
    pub(crate) fn ended_sessions(&self) -> Result<Vec<SessionFiles>, Refusal> {
        let _listing_lock = self.sessions.lock()?;
        let mut ended = Vec::new();
        for id in self.sessions.names()? {
            if !self.needs_attention(id.as_ref()) {
                continue;
            }
            if let Some(directory) = self.sessions.child(&id)?
                && let Some(lock) = directory.try_lock()?
            {
                ended.push(self.session(id, directory, lock));
            }
        }
        Ok(ended)
    }

    fn needs_attention(&self, id: &Path) -> bool {
        let directory = self.sessions.path().join(id);
        // A file manager may have left a file here.
        let is_session = directory.is_dir();
        let is_reported = !directory.join(RECORD).exists() && !self.live.join(id).exists();
        is_session && (!is_reported || is_old(&directory))
    }

    fn session(&self, id: OsString, directory: PrivateDir, lock: Lock) -> SessionFiles {
        let sessions = self.sessions.path().to_owned();
        SessionFiles { id, directory, sessions, live: self.live.clone(), _lock: lock }
    }
}

impl SessionFiles {
    /// When the session's directory was made.
    pub(crate) fn created(&self) -> Result<Timestamp, Refusal> {
        let path = self.directory.path();
        let time = path
            .metadata()
            .and_then(|metadata| metadata.created().or_else(|_| metadata.modified()));
        time.map(Timestamp::from).map_err(Refusal::io(format!("look at {path:?}")))
    }

    pub(crate) fn save(&self, record: &SessionRecord) -> Result<(), Refusal> {
        self.directory.save_without_sync(RECORD, record)
    }

    /// The record, unless the session's work has been named.
    pub(crate) fn record(&self) -> Result<Option<SessionRecord>, Refusal> {
        self.directory.read_record(RECORD).map_err(|refusal| {
            let files =
                if self.has_live_directory() { self.live_directory() } else { self.kept_files() };
            refusal.with_detail([format!("That session's temporary files are in {files:?}.")])
        })
    }

    pub(crate) fn create_live_directory(&self) -> Result<PrivateDir, Refusal> {
        PrivateDir::create(&self.live)?.create_child(&self.id)
    }

    pub(crate) fn directory(&self) -> &PrivateDir {
        &self.directory
    }

    pub(crate) fn has_live_directory(&self) -> bool {
        self.live_directory().exists()
    }

    /// Moves the temporary directories into the project's state, unless they are there already.
    pub(crate) fn move_into_project(&self) -> Result<Vec<Area>, Refusal> {
        let live = self.live_directory();
        if let Err(error) = std::fs::rename(&live, self.kept_files())
            && error.kind() != io::ErrorKind::NotFound
        {
            let action = format!("move the session's /tmp, which stays in {live:?}");
            return Err(Refusal::io(action)(error));
        }
        let Some(files) = self.directory.child(FILES)? else { return Ok(Vec::new()) };
        let mut areas = Vec::new();
        for (name, spelling) in [(TMP, Path::new("/tmp")), (VAR_TMP, Path::new("/var/tmp"))] {
            // This also reopens a directory that the sandbox has closed.
            let directory = files.hostile_child(name)?;
            areas.push(Area {
                kind: AreaKind::Temporary,
                inside: real_path(spelling),
                during_session: real_path(&self.live).join(&self.id).join(name),
                on_host: real_path(directory.path()),
                spelling,
            });
        }
        Ok(areas)
    }

    /// Notes that the work has been named. The days for which it is kept count from now, because
    /// this sets the directory's time.
    pub(crate) fn mark_as_reported(&self) -> Result<(), Refusal> {
        self.directory.remove(RECORD)
    }

    /// Removes the files if they were named long ago, unless the user has been editing them since.
    pub(crate) fn remove_if_expired(&self) -> Result<(), Refusal> {
        let recently = Timestamp::from(expiry_date())..=Timestamp::from(SystemTime::now());
        let is_in_use = || tree::has_file_modified(&real_path(&self.kept_files()), &recently);
        if !is_old(self.directory.path()) || is_in_use() {
            return Ok(());
        }
        tracing::debug!(path = ?self.directory.path(), "removing expired temporary files");
        self.remove()
    }

    /// Removes all that the session has.
    pub(crate) fn remove(&self) -> Result<(), Refusal> {
        for parent in [&self.live, &self.sessions] {
            if let Some(parent) = PrivateDir::open(parent)? {
                parent.remove(&self.id)?;
            }
        }
        Ok(())
    }

    pub(crate) fn live_directory(&self) -> PathBuf {
        self.live.join(&self.id)
    }

    fn kept_files(&self) -> PathBuf {
        self.directory.path().join(FILES)
    }
}

/// A refusal for each session's record that cannot be read, in every project.
pub fn unreadable_records(app_dirs: &AppDirs) -> Result<Vec<Refusal>, Refusal> {
    let mut refusals = Vec::new();
    for project in subdirectories(&app_dirs.data.join("projects"))? {
        for session in subdirectories(&project.join(SESSIONS))? {
            match PrivateDir::open(&session) {
                Ok(Some(session)) => {
                    refusals.extend(session.read_record::<SessionRecord>(RECORD).err())
                }
                // The session has just ended.
                Ok(None) => {}
                Err(refusal) => refusals.push(refusal),
            }
        }
    }
    Ok(refusals)
}

fn subdirectories(path: &Path) -> Result<Vec<PathBuf>, Refusal> {
    let Some(directory) = PrivateDir::open(path)? else { return Ok(Vec::new()) };
    let paths = directory.names()?.into_iter().map(|name| path.join(name));
    // A file manager may have left a file of its own here.
    Ok(paths.filter(|path| path.is_dir()).collect())
}

/// The time before which a session must have been reported, for its files to have expired.
fn expiry_date() -> SystemTime {
    let kept = Duration::from_secs(KEPT_DAYS * 24 * 60 * 60);
    SystemTime::now().checked_sub(kept).unwrap_or(SystemTime::UNIX_EPOCH)
}

fn is_old(directory: &Path) -> bool {
    let modified = directory.metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|modified| modified < expiry_date())
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<SessionRecord>("*/unreported.json");
}
