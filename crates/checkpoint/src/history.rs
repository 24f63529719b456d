//! One project's directory in the store, and the sessions that it has on record.
//!
//! | Name | Holds |
//! |---|---|
//! | `running/ID/` | A session that has not been finished. Its process holds this directory's lock. |
//! | `sessions/ID.json` | A finished session that has a checkpoint. |
//! | `runs/ID.json` | One that has none. These are only a log, so a damaged one is passed over. |
//! | `objects/`, `latest.json` | The store, and the last scan, which is a cache. |
//! | `drafts/NAME/` | A draft. |

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use records::{Code, Refusal};
use store::{AppDirs, Loaded, PrivateDir, ProjectState};

use crate::names::DraftName;
use crate::session::{Action, Session};

/// The directory, in the data directory, that has each project's history.
pub const ALL_HISTORIES: &str = "checkpoints";
pub(crate) const RUNNING: &str = "running";
pub(crate) const WITH_CHECKPOINT: &str = "sessions";
pub(crate) const WITHOUT_CHECKPOINT: &str = "runs";
pub(crate) const OBJECTS: &str = "objects";
pub(crate) const DRAFTS: &str = "drafts";

/// In `running/ID/`, the record of a session that has a checkpoint.
pub(crate) const SESSION_FILE: &str = "session.json";
/// There, the record of one that has none.
pub(crate) const RUN_FILE: &str = "run.json";

/// A project's sessions, checkpoints and drafts.
#[derive(Debug)]
pub struct History {
    pub(crate) directory: PrivateDir,
    /// The real path of the project. It is empty for one of [`History::all`].
    pub(crate) root: PathBuf,
}

/// The sessions that a project has on record, each kind with the oldest first.
#[derive(Debug, Default)]
pub struct Sessions {
    /// Those whose process is alive.
    pub running: Vec<Session>,
    /// The others.
    pub past: Vec<Session>,
}

impl Sessions {
    /// Each `draft apply` that wrote the project while the command of `session` could.
    pub(crate) fn applies_during(&self, session: &Session) -> impl Iterator<Item = &Session> {
        self.past.iter().filter(move |other| {
            let is_during = other.started > session.started
                && session.ended.is_none_or(|ended| other.started < ended);
            let is_plain_run = session.action == Action::Run && session.draft.is_none();
            is_plain_run && is_during && matches!(other.action, Action::Apply(_))
        })
    }

    pub(crate) fn branches_applied_during(&self, session: &Session) -> BTreeSet<&str> {
        self.applies_during(session).flat_map(|apply| &apply.branches).map(String::as_str).collect()
    }
}

impl History {
    /// The history of the project whose real path is `root`. It is created if need be.
    pub fn open(app_dirs: &AppDirs, root: &Path) -> Result<Self, Refusal> {
        let project = ProjectState::locate(app_dirs, root)?;
        let all = PrivateDir::create(&app_dirs.data)?.create_child(ALL_HISTORIES)?;
        Ok(Self::at(all.create_child(project.name())?, root))
    }

    /// Like [`open`](Self::open), for any directory. It creates nothing.
    pub fn find(app_dirs: &AppDirs, root: &Path) -> Result<Option<Self>, Refusal> {
        let Some(all) = PrivateDir::open(&app_dirs.data.join(ALL_HISTORIES))? else {
            return Ok(None);
        };
        let project = ProjectState::peek(app_dirs, root)?;
        Ok(all.child(project.name())?.map(|directory| Self::at(directory, root)))
    }

    /// The history that is kept in `directory`, of the project at `root`.
    pub fn at(directory: PrivateDir, root: &Path) -> Self {
        Self { directory, root: root.to_owned() }
    }

    /// Every project's history, to be listed or trimmed.
    pub fn all(app_dirs: &AppDirs) -> Result<Vec<Self>, Refusal> {
        let Some(all) = PrivateDir::open(&app_dirs.data.join(ALL_HISTORIES))? else {
            return Ok(Vec::new());
        };
        let mut histories = Vec::new();
        for name in all.names()? {
            if all.path().join(&name).is_dir() {
                histories
                    .extend(all.child(name)?.map(|directory| Self::at(directory, Path::new(""))));
            }
        }
        Ok(histories)
    }

    /// The sessions with a checkpoint that other projects have had at this one's path, the oldest
    /// first, each with its history. A new clone there, or a new `.git`, is another project.
    pub fn earlier_at_same_path(
        &self,
        app_dirs: &AppDirs,
    ) -> Result<Vec<(Session, Self)>, Refusal> {
        let mut found = Vec::new();
        for other in Self::all(app_dirs)?.into_iter().filter(|other| other.path() != self.path()) {
            // Another project's damaged record is reported by `status --all` and by `doctor`.
            for session in other.finished_with_checkpoint().unwrap_or_default() {
                if session.root.0 == self.root && session.draft.is_none() {
                    found.push((session, Self::at(PrivateDir::create(other.path())?, &self.root)));
                }
            }
        }
        found.sort_by_key(|(session, _)| session.started);
        Ok(found)
    }

    /// The real path of the project.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where the history is kept. Its last name is the project's.
    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    pub(crate) fn try_clone(&self) -> Result<Self, Refusal> {
        Ok(Self::at(PrivateDir::create(self.path())?, &self.root))
    }

    /// Every session that is on record.
    pub fn sessions(&self) -> Result<Sessions, Refusal> {
        let mut sessions = Sessions::default();
        // A session that ends meanwhile is then found twice, and not missed.
        let unfinished = self.running_directories()?;
        for directory in &unfinished {
            let list =
                if directory.is_locked() { &mut sessions.running } else { &mut sessions.past };
            list.extend(read_running(directory)?);
        }
        let mut finished = self.finished_with_checkpoint()?;
        if let Some(runs) = self.directory.child(WITHOUT_CHECKPOINT)? {
            for name in runs.record_names()? {
                if let Loaded::Found(session) = runs.load(&name) {
                    finished.push(session);
                }
            }
        }
        for list in [&mut sessions.running, &mut sessions.past] {
            list.retain(|session| finished.iter().all(|other| other.id != session.id));
        }
        sessions.past.append(&mut finished);
        sessions.running.sort_by_key(|session| session.started);
        sessions.past.sort_by_key(|session| session.started);
        Ok(sessions)
    }

    /// The finished sessions that have a checkpoint, the oldest first.
    pub(crate) fn finished_with_checkpoint(&self) -> Result<Vec<Session>, Refusal> {
        let mut sessions: Vec<Session> = Vec::new();
        if let Some(directory) = self.directory.child(WITH_CHECKPOINT)? {
            for name in directory.record_names()? {
                sessions.extend(directory.read_record(&name)?);
            }
        }
        sessions.sort_by_key(|session| session.started);
        Ok(sessions)
    }

    /// The directory of each session that has not been finished, whether or not it is alive.
    pub(crate) fn running_directories(&self) -> Result<Vec<PrivateDir>, Refusal> {
        self.directories_in(RUNNING)
    }

    /// The directory of each draft, whether or not it is whole.
    pub(crate) fn draft_directories(&self) -> Result<Vec<PrivateDir>, Refusal> {
        self.directories_in(DRAFTS)
    }

    fn directories_in(&self, name: &str) -> Result<Vec<PrivateDir>, Refusal> {
        let mut directories = Vec::new();
        if let Some(parent) = self.directory.child(name)? {
            for name in parent.names()? {
                directories.extend(parent.child(name)?);
            }
        }
        Ok(directories)
    }

    /// Whether it has neither a checkpoint nor a draft.
    pub fn is_empty(&self) -> Result<bool, Refusal> {
        for name in [WITH_CHECKPOINT, RUNNING, DRAFTS] {
            if let Some(directory) = self.directory.child(name)?
                && !directory.names()?.is_empty()
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether any session is running, in the project or in a draft of it.
    pub fn is_in_use(&self) -> Result<bool, Refusal> {
        Ok(self.running_directories()?.iter().any(PrivateDir::is_locked))
    }

    /// Refuses with `code` while a session can write `draft`, or with `None`, the project itself.
    pub(crate) fn refuse_while_running(
        &self,
        draft: Option<&DraftName>,
        code: Code,
    ) -> Result<(), Refusal> {
        for directory in self.running_directories()? {
            if directory.is_locked()
                && let Some(session) = read_running(&directory)?
                && session.draft.as_ref() == draft
            {
                let cause = format!("the session {} is still running", session.label());
                return Err(Refusal::new(
                    code,
                    cause,
                    "Nothing was changed. End that session first.",
                ));
            }
        }
        Ok(())
    }

    /// Files a session under the finished ones.
    pub(crate) fn save_finished(&self, session: &Session) -> Result<(), Refusal> {
        let name = session.id.file_name();
        if session.has_checkpoint() {
            self.directory.create_child(WITH_CHECKPOINT)?.save(&name, session)
        } else {
            self.directory.create_child(WITHOUT_CHECKPOINT)?.save_without_sync(&name, session)
        }
    }
}

/// The record in one of the directories in `running/`. It has none just after it was made.
pub(crate) fn read_running(directory: &PrivateDir) -> Result<Option<Session>, Refusal> {
    if let Some(session) = directory.read_record(SESSION_FILE)? {
        return Ok(Some(session));
    }
    match directory.load(RUN_FILE) {
        Loaded::Found(session) => Ok(Some(session)),
        Loaded::Missing | Loaded::Unreadable => Ok(None),
    }
}
