//! Work that falls outside the project: into the private home, `/tmp` or `/var/tmp`.
//!
//! The host shows none of those places where the agent saw them. So when a session ends, the work in
//! them is named with its real path, and the caches among its temporary files are removed. A session
//! that could not do so, because it was killed or its terminal had closed, leaves that to the next.

#![forbid(unsafe_code)]

mod area;
mod clear_work;
mod generated;
mod masking;
mod notice;
mod rules;
mod search;
mod storage;
mod tree;
mod worktrees;

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use std::os::fd::AsFd;

use agent_home::PrivateHome;
use config_layers::SecretId;
use confine::Backend;
use project::ApprovedProject;
use records::Refusal;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::Mode;
use secrets::Vault;
use store::{AppDirs, HostileDir, PrivateDir, StoredPath, real_path};

use self::area::Area;
use self::notice::{Notice, Piece};
use self::rules::Umask;
use self::search::Search;
use self::storage::{Record, SessionFiles, Storage};
use self::tree::Timestamp;
use self::worktrees::Worktree;

/// What must be known of the agent's sandbox to find its stray work.
#[derive(Debug)]
pub struct AgentSandbox<'a> {
    /// Its private home.
    pub home: &'a PrivateHome,
    /// The path at which it sees that home.
    pub home_inside: &'a Path,
    /// Every path at which it is shown something.
    pub shown_paths: Vec<&'a Path>,
    /// What confines it.
    pub backend: Backend,
    /// Whether it, or a tool that can write its `/tmp`, is given a secret.
    pub may_hold_secrets: bool,
}

/// Where a session's temporary directories are on the host while it runs.
#[derive(Debug)]
pub struct TemporaryDirs(PrivateDir);

impl TemporaryDirs {
    /// Creates the directory to show at `/tmp`.
    pub fn create_tmp(&self) -> Result<PrivateDir, Refusal> {
        self.0.create_child(storage::TMP)
    }

    /// Creates the directory to show at `/var/tmp`.
    pub fn create_var_tmp(&self) -> Result<PrivateDir, Refusal> {
        self.0.create_child(storage::VAR_TMP)
    }
}

/// One session's `/tmp` and `/var/tmp`, and what it needs to find stray work when it ends.
#[derive(Debug)]
pub struct StrayWork {
    storage: Storage,
    own: SessionFiles,
    record: Record,
    /// Where the project was at launch, which is where the sandbox sees it.
    root: PathBuf,
    /// The project's directory, by which it is found if the user renames it.
    root_handle: File,
    /// The directory that holds the project's private homes.
    holder: PathBuf,
    has_command_started: bool,
}

impl StrayWork {
    /// Records that a session is about to start. It looks through no tree.
    pub fn prepare(project: &ApprovedProject, agent: &AgentSandbox<'_>) -> Result<Self, Refusal> {
        let root = project.bases().root.clone();
        let root_handle = File::open(&root).map_err(Refusal::io(format!("open {root:?}")))?;
        let storage = Storage::open(&project.host().app_dirs, &root)?;
        let own = storage.add_session()?;

        let home = real_path(agent.home_inside);
        let record = Record {
            started: own.created()?,
            mount_points: area::mount_points(agent, &home),
            home: StoredPath(home),
            agent: agent.home.agent().map(str::to_owned),
            may_hold_secrets: agent.may_hold_secrets,
            umask: current_umask(),
        };
        let holder = real_path(agent.home.holder());
        // From here on, an error removes the session's directories.
        let stray =
            Self { storage, own, record, root, root_handle, holder, has_command_started: false };
        stray.own.save(&stray.record)?;
        Ok(stray)
    }

    /// Creates the directory that holds the session's `/tmp` and `/var/tmp`. Call it once.
    pub fn create_temporary_dirs(&self) -> Result<TemporaryDirs, Refusal> {
        self.own.create_live_directory().map(TemporaryDirs)
    }

    /// Call it just before the command starts. Until then, dropping this removes its directories.
    pub fn keep_from_now_on(&mut self) {
        self.has_command_started = true;
    }

    /// Names the work of this session, and of earlier ones that could not name theirs. Call it once
    /// no sandbox of the session can write. `warn` must write to standard error.
    pub fn report(self, vault: &Vault<SecretId>, warn: &dyn Fn(&str)) {
        let mut notice = Notice::default();
        let root_now = platform::path_of(&self.root_handle).unwrap_or_else(|error| {
            notice.add_problem(Refusal::io("find the project")(error));
            self.root.clone()
        });
        let worktrees = worktrees::registered(&root_now).unwrap_or_else(|error| {
            notice.add_problem(Refusal::io("list the repository's worktrees")(error));
            Vec::new()
        });
        let ended = self.storage.ended_sessions().unwrap_or_else(|refusal| {
            notice.add_problem(refusal);
            Vec::new()
        });

        let mut sorted = Vec::new();
        // When the first of these sessions began, in each home.
        let mut homes_since: BTreeMap<Option<&str>, Timestamp> = BTreeMap::new();
        let mut sessions = vec![(&self.own, self.record.clone())];
        for session in &ended {
            match self.unfinished_record(session) {
                Ok(Some(record)) => sessions.push((session, record)),
                Ok(None) => {}
                Err(refusal) => notice.add_problem(refusal),
            }
        }
        if sessions.len() > 1 {
            notice.include_earlier_sessions();
        }
        for (session, record) in &sessions {
            let since = homes_since.entry(record.agent.as_deref()).or_insert(record.started);
            *since = record.started.min(*since);
            match self.sort_temporary_files(session, record, &worktrees, vault, &mut notice) {
                Ok(kept) => sorted.push((session, kept)),
                Err(refusal) => notice.add_problem(refusal),
            }
        }
        for (agent, since) in homes_since {
            self.search_home(
                &agent_home::home_location(&self.holder, agent),
                since,
                &worktrees,
                &mut notice,
            );
        }

        let warnings = notice.warnings(&root_now);
        for warning in &warnings {
            warn(warning);
        }
        if !warnings.is_empty() && has_lost_its_reader(io::stderr()) {
            // The records stay, so the next session says it all again.
            return;
        }
        for (session, kept) in sorted {
            let closed = match kept {
                Kept::Something => session.mark_as_reported(),
                Kept::Nothing => session.remove(),
            };
            if let Err(refusal) = closed {
                warn(&refusal.cause());
            }
        }
    }

    /// The record of an earlier session whose work has not been named. For any other, this removes
    /// what it kept if that has expired.
    fn unfinished_record(&self, session: &SessionFiles) -> Result<Option<Record>, Refusal> {
        let record = session.record()?;
        if record.is_some() {
            return Ok(record);
        }
        if session.has_live_directory() {
            // A power cut took the record, or the user has reset it. Ours is the nearest guess.
            return Ok(Some(Record { started: session.created()?, ..self.record.clone() }));
        }
        session.remove_if_expired()?;
        Ok(None)
    }

    /// Moves a session's temporary directories into the project's state, and removes their caches.
    fn sort_temporary_files(
        &self,
        session: &SessionFiles,
        record: &Record,
        worktrees: &[Worktree],
        vault: &Vault<SecretId>,
        notice: &mut Notice,
    ) -> Result<Kept, Refusal> {
        let mut kept = Kept::Nothing;
        for area in session.move_into_project()? {
            let found = Search::new(&area, record, &self.root, worktrees).run(Timestamp::EARLIEST);
            let found = found.map_err(Refusal::io(format!("look through {:?}", area.on_host)))?;
            let directory = HostileDir::open(&area.on_host)
                .map_err(Refusal::io(format!("open {:?}", area.on_host)))?;
            for path in &found.litter {
                if let Err(error) = directory.remove(path) {
                    let what = format!("remove {:?}", area.on_host.join(path));
                    notice.add_problem(Refusal::io(what)(error));
                }
            }
            if found.work.is_empty() && !found.has_unnamed_files {
                continue;
            }
            kept = Kept::Something;
            if record.may_hold_secrets {
                let staging = session.directory();
                notice.add_masking(masking::mask_secrets(&area.on_host, &vault.masks(), staging));
            }
            for path in found.work {
                notice.add(Piece::new(&area, &path, worktrees));
            }
        }
        Ok(kept)
    }

    fn search_home(
        &self,
        home: &Path,
        since: Timestamp,
        worktrees: &[Worktree],
        notice: &mut Notice,
    ) {
        let area = Area::home(&self.record.home.0, home);
        match Search::new(&area, &self.record, &self.root, worktrees).run(since) {
            Ok(found) => {
                for path in found.work {
                    notice.add(Piece::new(&area, &path, worktrees));
                }
            }
            Err(error) => {
                let what = format!("look through the private home, {:?}", area.on_host);
                notice.add_problem(Refusal::io(what)(error));
            }
        }
    }
}

/// A refusal for each record of a session's work outside its project that cannot be read.
pub fn unreadable_records(places: &AppDirs) -> Result<Vec<Refusal>, Refusal> {
    storage::unreadable_records(places)
}

impl Drop for StrayWork {
    fn drop(&mut self) {
        if !self.has_command_started {
            // If this fails, the next session removes the empty directories, or says why it cannot.
            let _left_for_the_next_session = self.own.remove();
        }
    }
}

/// What a session's temporary directories hold once they have been sorted.
#[derive(Debug, Clone, Copy)]
enum Kept {
    Something,
    Nothing,
}

/// This process's umask, which the command inherits.
fn current_umask() -> Umask {
    // It can be read only by setting it. For that moment it is strict, which exposes no file.
    let mask = rustix::process::umask(Mode::RWXG | Mode::RWXO);
    rustix::process::umask(mask);
    if mask.contains(Mode::RGRP | Mode::ROTH) { Umask::OwnerOnly } else { Umask::Open }
}

/// Whether `stream` is a terminal that has been closed, or a pipe that nobody reads.
pub fn has_lost_its_reader(stream: impl AsFd) -> bool {
    let mut polled = [PollFd::new(&stream, PollFlags::OUT)];
    let result = rustix::event::poll(&mut polled, Some(&Timespec::default()));
    let [polled] = polled;
    result.is_err() || polled.revents().intersects(PollFlags::HUP | PollFlags::ERR)
}
