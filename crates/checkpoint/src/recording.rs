//! Records one session of `airlock run`, from its checkpoint to its change set.
//!
//! The process may be killed at any step. Whoever finds its directory unlocked then takes the
//! remaining steps, in `killed`.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use records::{ByteSize, Digest, Refusal};
use snapshot::ShowProgress;
use store::{Lock, PrivateDir, StoredPath, Time};

use crate::attribution::{self, Attributed, Isolation, OutOfReach};
use crate::change_set::ChangeSet;
use crate::damage;
use crate::entry::Changes;
use crate::history::{History, RUN_FILE, RUNNING, SESSION_FILE};
use crate::limits::MAX_CHECKPOINT_SIZE;
use crate::locked::LockedStore;
use crate::manifest::Manifest;
use crate::names::{DraftName, SessionId};
use crate::path::TreePath;
use crate::retention;
use crate::scan::{Previous, Purpose};
use crate::session::{Action, Checkpoint, Saved, Session};
use crate::voucher::Voucher;

/// An empty file whose length says how far the session has come, and whose time of modification
/// says when it got there. Changing those needs no room on the disk, which a session may have filled.
pub(crate) const PROGRESS_FILE: &str = "progress";
pub(crate) const STARTED: u64 = 1;
pub(crate) const ENDED: u64 = 2;
/// The most left-out paths that a session's record names.
const MAX_LEFT_OUT: usize = 100;

/// A session that is about to start.
#[derive(Debug)]
pub struct NewSession {
    /// Its id.
    pub id: SessionId,
    /// Its command and arguments, with secrets masked.
    pub command: Vec<String>,
    /// The draft that it will work on.
    pub draft: Option<DraftName>,
}

/// What taking a checkpoint has found out.
#[derive(Debug, Default)]
pub struct Taken {
    /// The real paths of the directories in which no file has a second name.
    pub without_hard_links: HashSet<PathBuf>,
    /// What the user should know before the command starts, escaped.
    pub warning: Option<String>,
}

/// A session that is on record as running. Dropping it before its command has started forgets it.
#[derive(Debug)]
pub struct Recording {
    pub(crate) history: History,
    pub(crate) session: Session,
    pub(crate) directory: PrivateDir,
    /// The project's directory, by which it is found if the user renames it.
    pub(crate) root_handle: File,
    pub(crate) has_started: bool,
    pub(crate) at_end: Option<AtEnd>,
    pub(crate) _lock: Lock,
}

/// The tree as it was when the last sandbox had died.
#[derive(Debug)]
pub(crate) struct AtEnd {
    before: Manifest,
    after: Previous,
    changes: Changes,
    out_of_reach: OutOfReach,
}

impl History {
    /// Puts a session on record.
    pub fn begin(self, new: NewSession) -> Result<Recording, Refusal> {
        let running = self.directory.create_child(RUNNING)?;
        // Without this lock, the new directory could be taken for a killed session's.
        let running_lock = running.lock()?;
        let directory = running.create_child(new.id.as_str())?;
        let lock = directory.lock()?;
        drop(running_lock);

        let mut session = Session::new(new.id, &self.root, new.command, Action::Run);
        session.draft = new.draft;
        let recording = Recording::new(self, session, directory, lock)?;
        recording.directory.write_new(PROGRESS_FILE, b"")?;
        recording.directory.save_without_sync(RUN_FILE, &recording.session)?;
        Ok(recording)
    }
}

impl Recording {
    pub(crate) fn new(
        history: History,
        session: Session,
        directory: PrivateDir,
        lock: Lock,
    ) -> Result<Self, Refusal> {
        let root = &history.root;
        let root_handle = File::open(root).map_err(Refusal::io(format!("open {root:?}")))?;
        Ok(Self {
            history,
            session,
            directory,
            root_handle,
            has_started: false,
            at_end: None,
            _lock: lock,
        })
    }

    /// The session, as it is on record so far.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// The project's history.
    pub fn history(&self) -> &History {
        &self.history
    }

    /// Saves the tree. `repository` is the project's, if that lies outside it. When this returns,
    /// the checkpoint is whole, and would survive a power cut.
    ///
    /// `find_vouchers` gives one for each other guard that is at work in the project.
    pub fn take_checkpoint(
        &mut self,
        repository: Option<&Path>,
        find_vouchers: &dyn Fn() -> Result<Vec<Voucher>, Refusal>,
        show_progress: ShowProgress<'_>,
    ) -> Result<Taken, Refusal> {
        let _span = tracing::debug_span!("take a checkpoint").entered();
        let subject = self.history.subject(self.session.draft.as_ref(), repository)?;
        let mut store = self.history.lock()?;
        // Another session may end, or begin, during the scan.
        let mut vouchers = find_vouchers()?;
        let scan = store.scan(&subject, Purpose::Checkpoint, show_progress)?;
        vouchers.extend(find_vouchers()?);
        vouchers.dedup();

        let left_out = scan.facts.unsaved.iter().take(MAX_LEFT_OUT);
        let mut session = self.session.clone();
        session.checkpoint = Some(Checkpoint {
            saved: Saved::Manifest(scan.digest),
            repository: repository.map(|path| StoredPath(path.to_owned())),
            files: scan.facts.files,
            left_out: left_out.cloned().map(StoredPath::from).collect(),
            read_only: Vec::new(),
            vouchers,
        });
        // This is saved under the lock, so that no other process frees what it names.
        self.directory.save(SESSION_FILE, &session)?;
        self.session = session;

        let mut warning = None;
        if scan.facts.over_budget > 0 {
            warning = Some(format!(
                "a checkpoint holds up to {}, so the largest {} of this project cannot be restored",
                ByteSize(MAX_CHECKPOINT_SIZE),
                damage::count_files(scan.facts.over_budget),
            ));
        }
        Ok(Taken { without_hard_links: scan.facts.without_hard_links, warning })
    }

    /// Call it just before the command starts. `read_only` has the real paths that the config keeps
    /// every sandbox from writing.
    pub fn mark_started(&mut self, read_only: &[PathBuf]) -> Result<(), Refusal> {
        let root = &self.history.root;
        if let Some(checkpoint) = &mut self.session.checkpoint {
            let in_project = read_only.iter().filter(|path| path.starts_with(root));
            checkpoint.read_only =
                in_project.map(|path| TreePath::in_project(root, path).into()).collect();
            if !checkpoint.read_only.is_empty() {
                self.directory.save(SESSION_FILE, &self.session)?;
            }
        }
        self.set_progress(STARTED, SystemTime::now())?;
        self.has_started = true;
        Ok(())
    }

    /// Call it as soon as every sandbox is dead. Whatever changes from then on is the user's.
    pub fn mark_ended(&mut self) -> Result<(), Refusal> {
        let now = SystemTime::now();
        self.session.ended = Some(Time::of(now));
        self.set_progress(ENDED, now)
    }

    pub(crate) fn set_progress(&self, length: u64, time: SystemTime) -> Result<(), Refusal> {
        let file = self.directory.append(PROGRESS_FILE)?;
        let set = file.set_len(length).and_then(|()| file.set_modified(time));
        set.map_err(Refusal::io(format!("write in {:?}", self.directory.path())))
    }

    /// Where the project is now. The user may have renamed it.
    pub fn current_root(&mut self) -> &Path {
        if let Ok(root) = platform::path_of(&self.root_handle) {
            self.history.root = root;
        }
        &self.history.root
    }

    /// Compares the tree with the checkpoint. Call it after the session has ended, and before the
    /// guard has changed anything.
    pub fn compare(
        &mut self,
        isolation: &Isolation,
        show_progress: ShowProgress<'_>,
    ) -> Result<(), Refusal> {
        self.current_root();
        let Some(checkpoint) = &self.session.checkpoint else { return Ok(()) };
        let Saved::Manifest(digest) = checkpoint.saved else { return Ok(()) };
        let _span = tracing::debug_span!("compare with the checkpoint").entered();
        let subject = self.history.subject_of(&self.session)?;
        let mut store = self.history.lock()?;
        let before = Previous::from(store.objects.read_value::<Manifest>(digest)?);
        let scan = store.scan_from(&subject, &before, Purpose::Compare, show_progress)?;

        let mut changes = before.manifest.changes_to(&scan.manifest, &store.objects)?;
        if let Some(ended) = self.session.ended
            && platform::has_local_clock(&subject.location.root)
        {
            attribution::forget_later_writes(&mut changes, ended);
        }
        self.keep_until_finished(scan.digest)?;
        let root = &self.history.root;
        let mut theirs = attribution::claimed_by_user(&changes, root, isolation, &store.objects)?;
        theirs.extend_from_slice(&checkpoint.read_only);
        self.at_end = Some(AtEnd {
            before: before.manifest,
            after: scan.manifest.into(),
            changes,
            out_of_reach: OutOfReach::new(root, isolation, &theirs),
        });
        Ok(())
    }

    /// Keeps other processes from freeing the objects of a scan, while the store is unlocked.
    fn keep_until_finished(&self, manifest: Digest) -> Result<(), Refusal> {
        self.directory.append(&format!("{manifest}{}", retention::IN_USE_SUFFIX)).map(drop)
    }

    /// Stores what the session has changed. Call it once the guard is done. Returns a line for the
    /// user, if the session has deleted or rewritten much.
    ///
    /// After an error, the session stays on record as a killed one does, and can still be undone.
    pub fn finish(mut self, status: Option<u8>) -> Result<Option<String>, Refusal> {
        self.session.status = status;
        let mut notice = None;
        let mut store = None;
        if let Some(at_end) = self.at_end.take() {
            let locked = store.insert(self.history.lock()?);
            notice = self.save_changes(at_end, locked)?;
        } else if self.session.has_checkpoint() {
            // The tree could not be compared. The exit status is kept for whoever does that later.
            return self.directory.save(SESSION_FILE, &self.session).map(|()| None);
        }
        self.history.save_finished(&self.session)?;
        self.remove_directory()?;
        if let Some(store) = store {
            retention::trim_if_large(&self.history, store);
        }
        Ok(notice)
    }

    fn save_changes(
        &mut self,
        AtEnd { before, after, changes, out_of_reach }: AtEnd,
        store: &mut LockedStore,
    ) -> Result<Option<String>, Refusal> {
        let _span = tracing::debug_span!("store the session's changes").entered();
        self.current_root();
        let subject = self.history.subject_of(&self.session)?;
        let last = store.scan_from(&subject, &after, Purpose::Renames, &|_| {})?.manifest;
        let by_guard = after.manifest.changes_to(&last, &store.objects)?;
        let Attributed { changes, by_user } =
            attribution::attribute(&changes, &by_guard, &out_of_reach);

        let set =
            ChangeSet { by_user, ..ChangeSet::between(&before, &last, changes, &store.objects)? };
        let digest = store.objects.write(|writer| writer.put_value(&set))?;
        let Some(checkpoint) = &mut self.session.checkpoint else { return Ok(None) };
        checkpoint.saved = Saved::Changes(digest);
        self.session.checked = Some(Time::now());
        Ok(damage::describe(&self.session.id, &set.changes, checkpoint.files))
    }

    pub(crate) fn remove_directory(&self) -> Result<(), Refusal> {
        self.history.directory.create_child(RUNNING)?.remove(self.session.id.as_str())
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        // If this fails, the next session finds the directory unlocked, and removes it.
        if !self.has_started
            && let Err(refusal) = self.remove_directory()
        {
            tracing::debug!(
                cause = refusal.cause(),
                "could not forget a session that never started"
            );
        }
    }
}
