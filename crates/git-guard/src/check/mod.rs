//! Checks a tree: finds what has changed since its sessions began, and judges each change.
//!
//! The `inspect_*` methods here fill in [`Findings`]. The `resolve` module then acts on those.

pub(crate) mod alternates;
pub(crate) mod checkouts;
mod classifier;
pub(crate) mod concealment;
mod copied_files;
pub(crate) mod findings;
mod host_files;
mod ignore_files;
pub(crate) mod live;
pub(crate) mod new_commits;
mod new_refs;
mod resolve;
pub(crate) mod set_aside;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use git_repo::{GitDirs, NamedFiles, UserConfigs};
use records::Refusal;
use store::{Lock, PrivateDir, StoredPath, Time};

use self::classifier::Classifier;
pub(crate) use self::copied_files::{open_copies, open_copy};
use self::findings::{Change, ChangeLocation, Findings};
use self::host_files::{HostFiles, unprotected_control_files};
use crate::config::private::{AgentSettings, PrivateConfigs};
use crate::copies::PrivateCopy;
use crate::evidence::{Evidence, fetches};
use crate::server::ServerEvidence;
use crate::state::journal::Journal;
use crate::state::quarantine::Quarantine;
use crate::state::sessions::{self, OtherSessions, SandboxState, SessionDir};
use crate::state::tree::Tree;
use crate::survey::file_kind::FileKind;
use crate::survey::{SkipRule, Survey, SurveyFindings};
use crate::watch_list::Matcher;

/// A session of this process whose sandboxes are all dead.
#[derive(Debug, Clone, Copy)]
pub(crate) struct EndedSession<'a> {
    pub(crate) session: &'a SessionDir,
    pub(crate) at: Time,
}

/// One check of a tree. It holds the tree's lock.
pub(crate) struct Check<'a> {
    pub(crate) tree: &'a Tree,
    pub(crate) journal: Journal,
    pub(crate) quarantine: Quarantine,
    pub(crate) findings: Findings,
    /// The journal as it is on the disk, if it is.
    stored_journal: Option<Journal>,
    /// The session of this process that has ended, if the check is for one.
    own: Option<&'a SessionDir>,
    pub(crate) others: OtherSessions,
    copies: Vec<PrivateCopy>,
    /// For each session that has ended, what its agent did to git's configs.
    agent_settings: Vec<SessionSettings>,
    found: SurveyFindings,
    _lock: Lock,
}

/// What the agent of one session did to one git config.
struct SessionSettings {
    /// The session's directory.
    session: PathBuf,
    settings: AgentSettings,
}

impl<'a> Check<'a> {
    /// Takes the lock, and finds out which sessions are alive.
    pub(crate) fn begin(tree: &'a Tree, ended: Option<EndedSession<'a>>) -> Result<Self, Refusal> {
        let lock = tree.lock()?;
        let stored_journal = Journal::load(tree)?;
        let own = ended.map(|ended| ended.session);
        let others = sessions::others(tree, own)?;

        let mut journal = stored_journal.clone().unwrap_or_default();
        journal.root = StoredPath(tree.root()?);
        for killed in &others.killed {
            journal.record_death(killed.died);
        }
        if let Some(ended) = ended {
            journal.record_death(Some(ended.at));
        }
        if journal.died.is_none() && others.running.is_empty() {
            journal.record_death(None);
        }
        Ok(Self {
            tree,
            journal,
            quarantine: tree.quarantine()?,
            findings: Findings::default(),
            stored_journal,
            own,
            others,
            copies: Vec::new(),
            agent_settings: Vec::new(),
            found: SurveyFindings::default(),
            _lock: lock,
        })
    }

    /// Undoes the time of death that [`begin`](Self::begin) recorded, for a check during a session.
    pub(crate) fn clear_death_time(&mut self) {
        self.journal.died = self.stored_journal.as_ref().and_then(|stored| stored.died);
    }

    /// Whether the tree has an open journal. With none, there is nothing to compare its files with.
    pub(crate) fn has_journal(&self) -> bool {
        self.stored_journal.is_some()
    }

    /// Whether another session's sandbox can still write the tree.
    pub(crate) fn sandboxes(&self) -> SandboxState {
        if self.others.running.is_empty() {
            SandboxState::AllDead
        } else {
            SandboxState::SomeRunning
        }
    }

    /// Looks at the host's files and at the private copies.
    pub(crate) fn inspect_files(&mut self, evidence: &mut Evidence<'_>) -> Result<(), Refusal> {
        if !self.has_journal() {
            return Ok(());
        }
        fetches::record(&mut self.journal, evidence.network());
        self.copies = open_copies(self.tree, &mut self.journal)?;
        let sandboxes = self.sandboxes();
        if sandboxes == SandboxState::AllDead {
            // Before the walk, so that the watched files in them are checked.
            for copy in &self.copies {
                self.findings.notes.extend(copy.move_out_checkouts());
            }
        }

        // Find the watched files as they are now.
        let journal = &self.journal;
        let root = &journal.root.0;
        let mut matcher = Matcher::new(root, &journal.list);
        for path in named_by_the_hosts_configs(journal, &self.tree.host.user_configs) {
            matcher.add_reference(&path);
        }
        let mut survey = Survey::new(root, matcher, unwritable_directories(journal), None);
        let git_directory = journal.repositories.first().map(|repository| &*repository.common.0);
        survey.run(git_directory.filter(|git| !git.starts_with(root)), self.tree);
        let Survey { matcher, mut found, .. } = survey;
        found.files.extend(unprotected_control_files(journal));
        found
            .files
            .extend(journal.configs.iter().map(|path| (path.0.clone(), FileKind::GitConfig)));
        for directory in &found.closed {
            self.findings.notes.push(format!("{directory:?} could not be checked"));
        }

        // Judge what has changed on the host.
        let blobs = self.tree.blobs()?;
        let git_directories = &found.git_directories;
        let mut classifier =
            Classifier { journal, quarantine: &self.quarantine, evidence, git_directories };
        let mut host_files = HostFiles::new(journal, &matcher, &blobs, sandboxes);
        host_files.server_evidence = ServerEvidence::load(self.tree);
        host_files.inspect(&found.files, &mut classifier, &mut self.findings);
        host_files.find_deleted(&classifier, &mut self.findings);
        host_files.find_deleted_links(&mut classifier, &mut self.findings)?;

        // Judge what the agent has changed in each private copy.
        for copy in &mut self.copies {
            let on_host = match moved_to(copy, journal, &found) {
                Some(path) => {
                    copy.open_host(path)?;
                    path.to_owned()
                }
                None => copy.path.clone(),
            };
            copied_files::inspect(
                copy,
                &on_host,
                &matcher,
                sandboxes,
                &mut classifier,
                &mut self.findings,
            )?;
        }

        self.findings.notes.extend(evidence.take_problems());
        self.found = found;
        Ok(())
    }

    /// Looks at the git configs of the sessions that have ended.
    pub(crate) fn inspect_ended_configs(&mut self) -> Result<(), Refusal> {
        let killed = self.others.killed.iter().map(|killed| &killed.session);
        let mut found = ConfigFindings::default();
        for session in self.own.into_iter().chain(killed) {
            found.add(self, &session.directory)?;
        }
        self.findings.to_review.append(&mut found.changes);
        self.findings.notes.append(&mut found.notes);
        self.agent_settings = found.agent_settings;
        Ok(())
    }

    /// Looks at the git configs of the sessions that are running, for the user to review.
    pub(crate) fn inspect_running_configs(&mut self) -> Result<(), Refusal> {
        let mut found = ConfigFindings::default();
        for session in &self.others.running {
            found.add(self, session)?;
        }
        self.findings.to_review.append(&mut found.changes);
        Ok(())
    }

    /// Writes the journal if it has changed.
    pub(crate) fn save_journal(&mut self) -> Result<(), Refusal> {
        if self.stored_journal.as_ref().is_some_and(|stored| *stored != self.journal) {
            self.journal.save(self.tree)?;
            self.stored_journal = Some(self.journal.clone());
        }
        Ok(())
    }

    /// The directory of every session, alive or not.
    pub(crate) fn session_directories(&self) -> impl Iterator<Item = &PrivateDir> {
        let killed = self.others.killed.iter().map(|killed| &killed.session);
        let ended = self.own.into_iter().chain(killed).map(|session| &session.directory);
        ended.chain(&self.others.running)
    }
}

/// What has been found in the git configs of some sessions.
#[derive(Default)]
struct ConfigFindings {
    changes: Vec<Change>,
    notes: Vec<String>,
    agent_settings: Vec<SessionSettings>,
}

impl ConfigFindings {
    fn add(&mut self, check: &Check<'_>, session: &PrivateDir) -> Result<(), Refusal> {
        let configs = PrivateConfigs::open(check.tree, session)?;
        for record in configs.suspect_changes(&check.journal, check.sandboxes())? {
            // Each session that was running then has seen the same change.
            let is_known = self.changes.iter().any(|known| {
                known.place == ChangeLocation::TrackedConfig && known.record.path == record.path
            });
            if !is_known {
                tracing::debug!(path = ?record.path.0, "to review: settings of unknown authorship");
                self.changes.push(Change::new(record, ChangeLocation::TrackedConfig));
            }
        }
        for path in configs.unreadable_copies()? {
            self.notes.push(format!(
                "the agent left its copy of {path:?} unreadable, so none of its git settings was kept"
            ));
        }
        for settings in configs.agent_settings(&check.journal)? {
            if let Some(record) = settings.held.clone() {
                let place = ChangeLocation::PrivateConfig(session.path().to_owned());
                tracing::debug!(path = ?record.path.0, "to review: the agent's git settings");
                self.changes.push(Change::new(record, place));
            }
            self.agent_settings
                .push(SessionSettings { session: session.path().to_owned(), settings });
        }
        Ok(())
    }
}

/// The tools' directories that every sandbox has had a private copy of.
pub(crate) fn unwritable_directories(journal: &Journal) -> SkipRule {
    let mut known = BTreeSet::new();
    for (path, identity) in &journal.copied {
        if journal.protected.contains_key(path) {
            known.extend(path.0.file_name().map(|name| (name.into(), *identity)));
        }
    }
    SkipRule::Only(known)
}

/// The hooks, scripts and includes in the tree that git is told to use now. The user may have named
/// one since the launch. A config that the agent can write is judged itself, and is left out here.
fn named_by_the_hosts_configs(journal: &Journal, user_configs: &UserConfigs) -> Vec<PathBuf> {
    let root = &journal.root.0;
    let Some(dirs) = GitDirs::of(root) else { return Vec::new() };
    let mut configs = dirs.configs().to_vec();
    configs.retain(|path| journal.tracked_configs.contains(&**path));
    NamedFiles::find(user_configs, &configs, root).into_paths_beneath(root)
}

/// Where the host's side of a copy is, if a directory above it has been renamed.
fn moved_to<'a>(
    copy: &PrivateCopy,
    journal: &Journal,
    found: &'a SurveyFindings,
) -> Option<&'a Path> {
    let identity = journal.copied.get(copy.path.as_path())?;
    if copy.host_identity().is_some() {
        return None;
    }
    found.skipped.iter().find(|(_, known)| *known == identity).map(|(path, _)| &**path)
}
