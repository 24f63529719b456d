//! One session's private copies of git's configs, and its view of the host's.
//!
//! Inside, each config is a link to its copy. Git follows the link to write, so its lock file and
//! its rename happen beside the copy.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use git_repo::{Changes, Config, edit_config};
use records::Refusal;
use serde::{Deserialize, Serialize};
use store::{Contents, FileId, HostileDir, NoFollowPath, PrivateDir, StoredPath, Versioned};

use super::copy_back::{CopyBack, Versions};
use super::host_file::{self, ConfigLock, MAX_SIZE};
use super::rules::{is_ref_format, sanitize_config};
use super::visible::{visible_changes, without_credentials};
use super::{HostPathChecks, REASON, changes_for, settings_of, tools_copies};
use crate::evidence::upstreams::Upstream;
use crate::paths::rebase;
use crate::state::journal::Journal;
use crate::state::quarantine::{Author, ChangeKind, SetAside};
use crate::state::sessions::SandboxState;
use crate::state::tree::Tree;

const RECORD: &str = "copies.json";
/// The directory, in a session's own, that has the copies.
pub(crate) const COPIES: &str = "copies";

/// What one session knows of git's configs.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Record {
    /// Each host file, with what its copy would hold if the agent had changed nothing. The copy is
    /// named by its index.
    copies: Vec<(StoredPath, String)>,
    /// Where the tree was when these paths were written down.
    #[serde(default, rename = "top")]
    root: Option<StoredPath>,
    #[serde(default)]
    tracked: Vec<Tracked>,
}

impl Versioned for Record {
    const VERSION: u32 = 1;
}

/// One of the host's configs, which the agent can reach for a moment whenever the host replaces it.
#[derive(Debug, Serialize, Deserialize)]
struct Tracked {
    path: StoredPath,
    /// While the file is still this one, its mount has never been off.
    identity: Option<FileId>,
    /// The file as it would be with none but the user's own changes.
    vouched: Contents,
}

/// One session's copies of git's configs. Use it under the tree's lock.
pub(crate) struct PrivateConfigs<'a> {
    tree: &'a Tree,
    session: &'a PrivateDir,
    record: Record,
}

/// What the agent has done to one private config.
pub(crate) struct AgentSettings {
    pub(crate) path: PathBuf,
    /// The keys that it has changed in this session, whatever became of them.
    pub(crate) changed: Changes,
    /// Those that do not reach the host, as a change from the host's values.
    pub(crate) held: Option<SetAside>,
    pub(crate) changes_the_host: bool,
    /// The remotes and tracked branches that it has added.
    pub(crate) new_upstreams: BTreeSet<Upstream>,
}

impl<'a> PrivateConfigs<'a> {
    /// Loads the record in a `session`'s directory, with its paths as they are now.
    pub(crate) fn open(tree: &'a Tree, session: &'a PrivateDir) -> Result<Self, Refusal> {
        let mut record: Record = session.read_record(RECORD)?.unwrap_or_default();
        let root = tree.root()?;
        let old_root = record.root.replace(StoredPath(root.clone()));
        let old_root = old_root.map_or(tree.project.first_root().to_owned(), |old| old.0);
        let copied = record.copies.iter_mut().map(|(path, _)| path);
        for StoredPath(path) in copied.chain(record.tracked.iter_mut().map(|file| &mut file.path)) {
            *path = rebase(path, &old_root, &root);
        }
        Ok(Self { tree, session, record })
    }

    /// Makes a copy of the host's config at `path`, with the `private` settings of earlier
    /// sessions. Returns the copy's name.
    pub(crate) fn add_copy(
        &mut self,
        path: &Path,
        host: &Config,
        private: &[&SetAside],
    ) -> Result<String, Refusal> {
        let mut config = host.clone();
        let mut agents_own = Changes::new();
        for record in private {
            let applicable = changes_for(record, &config).applicable;
            config.apply(&applicable);
            // What the agent wrote itself is no secret from it.
            if record.author == Author::Agent {
                agents_own.extend(applicable);
            }
        }
        let mut visible = without_credentials(&config);
        visible.apply(&agents_own);
        let text = visible.render();
        let name = self.record.copies.len().to_string();
        self.session.create_child(COPIES)?.write_new(&name, text.as_bytes())?;
        self.record.copies.push((StoredPath(path.to_owned()), text));
        Ok(name)
    }

    /// Starts to follow the host's config at `path`.
    pub(crate) fn track(&mut self, path: &Path, identity: Option<FileId>, contents: Contents) {
        let path = StoredPath(path.to_owned());
        self.record.tracked.push(Tracked { path, identity, vouched: contents });
    }

    pub(crate) fn save(&self) -> Result<(), Refusal> {
        if self.record.copies.is_empty() && self.record.tracked.is_empty() {
            return Ok(());
        }
        self.session.save_without_sync(RECORD, &self.record)
    }

    /// Records that the host's config at `path` would hold `contents` with the user's changes
    /// alone.
    pub(crate) fn set_vouched(&mut self, path: &Path, contents: &Contents) {
        for file in self.record.tracked.iter_mut().filter(|file| file.path.0 == path) {
            file.vouched = contents.clone();
        }
    }

    /// Records that the user has accepted the settings in `record`.
    pub(crate) fn accept(&mut self, record: &SetAside) -> Result<(), Refusal> {
        let path = &record.path.0;
        match (&record.earlier, &record.contents) {
            // The record has the whole file, and the host now has exactly that.
            (_, Some(now))
                if record.left.is_some() && host_file::read(path)?.as_ref() == Some(now) =>
            {
                self.set_vouched(path, now);
            }
            (Some(earlier), Some(now)) => self.vouch(path, earlier, now),
            _ => {}
        }
        self.save()
    }

    /// Records that it was the user who changed the host's config from `before` to `now`.
    pub(crate) fn vouch(&mut self, path: &Path, before: &Contents, now: &Contents) {
        for file in self.record.tracked.iter_mut().filter(|file| file.path.0 == path) {
            if file.vouched == *before {
                file.vouched = now.clone();
                continue;
            }
            let changes = settings_of(Some(before)).changes_to(&settings_of(Some(now)));
            if let Some(bytes) = edit_config(&file.vouched.bytes, &changes) {
                file.vouched.bytes = bytes;
            }
        }
    }

    /// Makes `changes` in the agent's copy of `path`, as if it had started with them. Returns false
    /// if the agent's git has the copy locked.
    pub(crate) fn sync_from_host(
        &mut self,
        path: &Path,
        changes: &Changes,
    ) -> Result<bool, Refusal> {
        let Some(index) = self.index_of(path) else { return Ok(true) };
        let visible = visible_changes(changes);
        if !self.edit_copy(index, &visible)? {
            return Ok(false);
        }
        // This follows the edit. Otherwise a kill in between would make it seem that the agent had
        // undone the user's change.
        self.update_start(index, &visible);
        Ok(true)
    }

    /// Brings the tools' copy of the config at `path` up to date, if they have one.
    pub(crate) fn update_tools_copy(&self, path: &Path, host: &Config) -> Result<(), Refusal> {
        tools_copies::update(self.session, path, host)
    }

    /// Takes the changes in `record` out of the agent's copy.
    pub(crate) fn undo(&mut self, record: &SetAside) -> Result<(), Refusal> {
        let earlier = settings_of(record.earlier.as_ref());
        let reverse = settings_of(record.contents.as_ref()).changes_to(&earlier);
        if !self.sync_from_host(&record.path.0, &reverse)? {
            return Err(Refusal::io("change the agent's git config")("its git is using it"));
        }
        self.save()
    }

    /// The settings that could run code, and that the agent may have written into the host's
    /// configs while their mounts were off.
    pub(crate) fn suspect_changes(
        &self,
        journal: &Journal,
        sandboxes: SandboxState,
    ) -> Result<Vec<SetAside>, Refusal> {
        let mut changes = Vec::new();
        for file in &self.record.tracked {
            let path = &file.path.0;
            let identity = FileId::at(path);
            if identity == file.identity
                && identity.is_some_and(|identity| identity.birth_time().is_some())
            {
                continue;
            }

            let now = host_file::read(path)?;
            // Git removes a `config.worktree` along with its worktree, and needs none.
            let is_needless = now.is_none() && !path.ends_with("config");
            let is_orphan = !path.with_file_name("HEAD").exists();
            let is_later = sandboxes == SandboxState::AllDead
                && rustix::fs::lstat(path).is_ok_and(|stat| journal.changed_after_death(&stat));
            if now.as_ref() == Some(&file.vouched)
                || is_later
                || is_needless
                || (now.is_none() && is_orphan)
            {
                continue;
            }

            let path_checks = HostPathChecks { config: path, journal };
            let safe = match &now {
                Some(now) if !now.is_link() => {
                    sanitize_config(Some(&file.vouched.bytes), &now.bytes, &path_checks)
                }
                _ => Some(file.vouched.bytes.clone()),
            };
            if let Some(bytes) = safe {
                let left = Contents { mode: file.vouched.mode, bytes };
                let record = SetAside::new(path, now, Some(left), REASON);
                changes.push(SetAside { kind: ChangeKind::GitSettings, ..record });
            }
        }
        Ok(changes)
    }

    /// What the agent has done to each of its copies that it has changed.
    pub(crate) fn agent_settings(&self, journal: &Journal) -> Result<Vec<AgentSettings>, Refusal> {
        let mut all = Vec::new();
        for (index, (StoredPath(path), _)) in self.record.copies.iter().enumerate() {
            let host = host_file::read(path)?;
            let Some(versions) = self.versions(index, host.as_ref())? else { continue };
            let plan = CopyBack::plan(&versions, &HostPathChecks { config: path, journal });
            all.push(AgentSettings {
                path: path.clone(),
                changed: versions.started.changes_to(&versions.now),
                held: held_record(path, &plan.held, &without_credentials(&versions.host)),
                changes_the_host: plan.changes_the_host(),
                new_upstreams: &Upstream::all_in(&versions.now)
                    - &Upstream::all_in(&versions.started),
            });
        }
        Ok(all)
    }

    /// Each of the host's configs whose copy the agent has left unreadable.
    pub(crate) fn unreadable_copies(&self) -> Result<Vec<&Path>, Refusal> {
        let mut paths = Vec::new();
        for (index, (StoredPath(path), _)) in self.record.copies.iter().enumerate() {
            match self.copies()?.read(index.to_string().as_ref(), MAX_SIZE) {
                Ok(Some(copy)) if Config::parse(copy.bytes()).is_some() => {}
                Ok(None) => {}
                Ok(Some(_)) | Err(_) => paths.push(&**path),
            }
        }
        Ok(paths)
    }

    /// Makes the agent's everyday changes in the host's config at `path`.
    pub(crate) fn copy_back(&self, path: &Path, journal: &Journal) -> Result<(), Refusal> {
        let Some(index) = self.index_of(path) else { return Ok(()) };
        let lock = ConfigLock::take(self.tree, path)?;
        let Some(host) = lock.read()? else { return Ok(()) };
        let Some(versions) = self.versions(index, Some(&host))? else { return Ok(()) };
        let plan = CopyBack::plan(&versions, &HostPathChecks { config: path, journal });
        let bytes = plan.apply_to(&host.bytes).ok_or_else(|| does_not_parse(path))?;
        tracing::debug!(?path, keys = plan.accepted.len(), "copying git settings to the host");
        lock.commit(&Contents { mode: host.mode, bytes })
    }

    /// Tells the host's git at once if the agent has moved the refs to another format.
    pub(crate) fn copy_back_ref_format(&mut self) -> Result<(), Refusal> {
        for index in 0..self.record.copies.len() {
            let Some(versions) = self.versions(index, None)? else { continue };
            let mut changes = versions.started.changes_to(&versions.now);
            let is_known = |value: &String| ["0", "1", "files", "reftable"].contains(&&**value);
            changes.retain(|key, values| is_ref_format(key) && values.iter().all(is_known));
            let Some((StoredPath(path), _)) = self.record.copies.get(index) else { continue };
            if !changes.keys().any(|key| key.section == "extensions") {
                continue;
            }
            let lock = ConfigLock::take(self.tree, path)?;
            let Some(host) = lock.read()? else { continue };
            lock.overwrite(
                &edit_config(&host.bytes, &changes).ok_or_else(|| does_not_parse(path))?,
            )?;
            self.update_start(index, &changes);
            self.save()?;
        }
        Ok(())
    }

    /// The three versions of the config with this index, or `None` if the agent has not changed it.
    fn versions(&self, index: usize, host: Option<&Contents>) -> Result<Option<Versions>, Refusal> {
        let Some((_, started)) = self.record.copies.get(index) else { return Ok(None) };
        // A copy that is gone, or is no config any more, holds no setting to keep.
        let copy = self.copies()?.read(index.to_string().as_ref(), MAX_SIZE);
        let Ok(Some(copy)) = copy else { return Ok(None) };
        let Some(now) = Config::parse(copy.bytes()) else { return Ok(None) };
        // After a power cut the copy may be empty, which git itself never leaves it.
        if copy.bytes() == started.as_bytes() || now.is_empty() {
            return Ok(None);
        }
        let started = Config::parse(started.as_bytes()).unwrap_or_default();
        Ok(Some(Versions { started, now, host: settings_of(host) }))
    }

    /// Makes `changes` in the agent's copy. Returns false if the agent's git is using it.
    ///
    /// This needs git's lock, since git reads a config twice and would mix up two versions. But git
    /// fails if it finds the lock taken. So the new text is prepared first, and the rename that
    /// shows it also frees the lock.
    fn edit_copy(&self, index: usize, changes: &Changes) -> Result<bool, Refusal> {
        let path = self.copies()?.path().join(index.to_string());
        // A copy that the agent has removed or damaged is left as it is, and reported at the end.
        let Ok(Some(before)) = NoFollowPath::read_at(&path, MAX_SIZE) else {
            tracing::debug!(?path, "could not read the agent's copy of a git config");
            return Ok(true);
        };
        let Some(bytes) = edit_config(&before.bytes, changes) else { return Ok(true) };

        let lock_path = host_file::lock_path(&path);
        let replace = || {
            let copy = NoFollowPath::open(&path)?;
            let lock = NoFollowPath::open(&lock_path)?;
            let mut file = match File::create_new(&lock_path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(false),
                created => created?,
            };
            if !copy.read(MAX_SIZE).is_ok_and(|now| now.as_ref() == Some(&before)) {
                lock.remove()?;
                return Ok(false);
            }
            if let Err(error) = file.write_all(&bytes).and_then(|()| lock.rename_to(&copy)) {
                lock.remove()?;
                return Err(error);
            }
            Ok(true)
        };
        replace().map_err(Refusal::io::<io::Error>(format!("write {path:?}")))
    }

    /// Makes `changes` in the text that the copy is compared with, so that they are not taken for
    /// the agent's.
    fn update_start(&mut self, index: usize, changes: &Changes) {
        if let Some((_, started)) = self.record.copies.get_mut(index) {
            let mut config = Config::parse(started.as_bytes()).unwrap_or_default();
            config.apply(changes);
            *started = config.render();
        }
    }

    fn index_of(&self, path: &Path) -> Option<usize> {
        self.record.copies.iter().position(|(known, _)| known.0 == path)
    }

    fn copies(&self) -> Result<HostileDir, Refusal> {
        self.session.hostile_child(COPIES)
    }
}

/// A record of private settings, as a change from the `host`'s values. With none, there is no
/// record.
pub(crate) fn held_record(path: &Path, held: &Changes, host: &Config) -> Option<SetAside> {
    let mut earlier = Config::default();
    let mut changed = Config::default();
    for (key, values) in held {
        if host.values(key) != values {
            earlier.set(key, host.values(key));
            changed.set(key, values);
        }
    }
    if earlier.is_empty() && changed.is_empty() {
        return None;
    }
    let contents = Some(Contents::plain(changed.render()));
    let record = SetAside::new(path, contents, Some(Contents::plain(earlier.render())), REASON);
    Some(SetAside { left: None, kind: ChangeKind::GitSettings, author: Author::Agent, ..record })
}

pub(crate) fn does_not_parse(path: &Path) -> Refusal {
    Refusal::new(records::Code::IoFailed, format!("{path:?} does not parse"), "Mend it by hand.")
}

/// A refusal if the record of the session with this directory cannot be read.
pub(crate) fn unreadable_record(session: &PrivateDir) -> Option<Refusal> {
    session.read_record::<Record>(RECORD).err()
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<Record>("*/copies.json");
}
