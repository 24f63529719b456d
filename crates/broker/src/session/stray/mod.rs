//! Work that falls outside the project: into the private home, `/tmp` or `/var/tmp`.
//!
//! The host shows none of those places where the agent saw them. So when a session ends, the work in
//! them is named with its real path, and the caches among its temporary files are removed. A session
//! that could not do so, because it was killed or its terminal had closed, leaves that to the next.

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

use config_layers::EnvValue;
use records::Refusal;
use rustix::fs::Mode;
use store::{AppDirs, HostileDir, StoredPath, real_path};

use self::area::Area;
use self::notice::{Notice, Piece};
use self::rules::Umask;
use self::search::Search;
use self::storage::{Record, SessionFiles, Storage};
use self::tree::Timestamp;
use self::worktrees::Worktree;
use super::agent::Agent;
use super::home::directories;
use crate::guard::has_lost_its_reader;
use crate::tools::Tools;
use crate::tools::sources::Vault;
use crate::{ApprovedProject, Session};

/// One session's `/tmp` and `/var/tmp`, and what it needs to find stray work when it ends.
#[derive(Debug)]
pub(super) struct StrayWork {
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
    /// Gives the agent and the tools their temporary directories. It looks through no tree.
    pub(super) fn prepare(
        project: &ApprovedProject,
        agent: &mut Agent,
        tools: &mut Tools,
    ) -> Result<Self, Refusal> {
        let root = project.bases.root.clone();
        let root_handle = File::open(&root).map_err(Refusal::io(format!("open {root:?}")))?;
        let storage = Storage::open(&project.caller.app_dirs, &root)?;
        let own = storage.add_session()?;

        let home = real_path(Path::new(agent.launch.env.get("HOME").unwrap_or_default()));
        let mut agent_env = project.config.agent.env.values();
        let agent_has_secret = agent_env.any(|it| matches!(it.value, EnvValue::Secret(_)));
        let record = Record {
            started: own.created()?,
            mount_points: area::mount_points(agent, &home),
            home: StoredPath(home),
            agent: agent.home.agent().map(str::to_owned),
            may_hold_secrets: agent_has_secret || tools.can_write_a_secret_to_tmp(),
            umask: current_umask(),
        };
        let holder = real_path(agent.home.holder());
        // From here on, an error removes the session's directories.
        let stray =
            Self { storage, own, record, root, root_handle, holder, has_command_started: false };
        stray.own.save(&stray.record)?;

        let live = stray.own.create_live_directory()?;
        let policy = &mut agent.launch.policy;
        tools.share_tmp(&live.create_child(storage::TMP)?, policy)?;
        if agent.needs_var_tmp {
            policy.substitute("/var/tmp", live.create_child(storage::VAR_TMP)?.path());
        }
        Ok(stray)
    }

    /// Call it just before the command starts. Until then, dropping this removes its directories.
    pub(super) fn keep_from_now_on(&mut self) {
        self.has_command_started = true;
    }

    /// Names the work of this session, and of earlier ones that could not name theirs. Call it once
    /// no sandbox of the session can write. `warn` must write to standard error.
    pub(super) fn report(self, vault: &Vault, warn: &dyn Fn(&str)) {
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
                &directories::location(&self.holder, agent),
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
        vault: &Vault,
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

impl Session {
    /// A refusal for each record of a session's work outside its project that cannot be read.
    pub(crate) fn unreadable_stray_work_records(places: &AppDirs) -> Result<Vec<Refusal>, Refusal> {
        storage::unreadable_records(places)
    }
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
