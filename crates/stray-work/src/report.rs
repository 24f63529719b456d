//! The end of a session: finds its stray work, tells the user, and removes its caches.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use config_layers::SecretId;
use platform::has_lost_its_reader;
use records::Refusal;
use secrets::Vault;
use store::HostileDir;

use crate::area::Area;
use crate::masking;
use crate::notice::{Notice, WorkItem};
use crate::search::Search;
use crate::session::StrayWork;
use crate::storage::{SessionFiles, SessionRecord};
use crate::tree::Timestamp;
use crate::worktrees::{self, Worktree};

/// A session whose work has not been reported yet.
struct UnreportedSession<'a> {
    files: &'a SessionFiles,
    record: SessionRecord,
}

/// What a session's temporary directories hold once their caches have been removed.
#[derive(Debug, Clone, Copy)]
enum Kept {
    Something,
    Nothing,
}

impl StrayWork {
    /// Names the work of this session, and of earlier ones that could not name theirs. Call it once
    /// no sandbox of the session can write. `warn` must write to standard error.
    ///
    /// A step that fails becomes a warning, and does not stop the others.
    pub fn report(self, vault: &Vault<SecretId>, warn: &dyn Fn(&str)) {
        let _span = tracing::debug_span!("find stray work").entered();
        let mut notice = Notice::default();
        let root_now = platform::path_of(&self.root_handle).unwrap_or_else(|error| {
            notice.add_problem(Refusal::io("find the project")(error));
            self.root.clone()
        });
        let worktrees = worktrees::registered(&root_now).unwrap_or_else(|error| {
            notice.add_problem(Refusal::io("list the repository's worktrees")(error));
            Vec::new()
        });
        let ended_sessions = self.storage.ended_sessions().unwrap_or_else(|refusal| {
            notice.add_problem(refusal);
            Vec::new()
        });

        let sessions = self.unreported_sessions(&ended_sessions, &mut notice);
        let mut cleaned = Vec::new();
        for session in &sessions {
            match self.clean_temporary_files(session, &worktrees, vault, &mut notice) {
                Ok(kept) => cleaned.push((session.files, kept)),
                Err(refusal) => notice.add_problem(refusal),
            }
        }
        for (agent, since) in first_start_in_each_home(&sessions) {
            let home = agent_home::home_location(&self.project_data, agent);
            self.search_home(&home, since, &worktrees, &mut notice);
        }

        let warnings = notice.warnings(&root_now);
        for warning in &warnings {
            warn(warning);
        }
        if !warnings.is_empty() && has_lost_its_reader(io::stderr()) {
            // The records stay, so the next session says it all again.
            return;
        }
        for (files, kept) in cleaned {
            let closed = match kept {
                Kept::Something => files.mark_as_reported(),
                Kept::Nothing => files.remove(),
            };
            if let Err(refusal) = closed {
                warn(&refusal.cause());
            }
        }
    }

    /// This session, and then each of the `ended` ones that could not report its own work.
    fn unreported_sessions<'a>(
        &'a self,
        ended: &'a [SessionFiles],
        notice: &mut Notice,
    ) -> Vec<UnreportedSession<'a>> {
        let mut sessions =
            vec![UnreportedSession { files: &self.files, record: self.record.clone() }];
        for files in ended {
            match self.record_if_unreported(files) {
                Ok(Some(record)) => {
                    let path = files.directory().path();
                    tracing::debug!(?path, "an earlier session could not report its work");
                    sessions.push(UnreportedSession { files, record });
                    notice.include_earlier_sessions();
                }
                Ok(None) => {}
                Err(refusal) => notice.add_problem(refusal),
            }
        }
        sessions
    }

    /// The record of an earlier session whose work has not been reported. For any other, this
    /// removes what it kept if that has expired.
    fn record_if_unreported(&self, files: &SessionFiles) -> Result<Option<SessionRecord>, Refusal> {
        let record = files.record()?;
        if record.is_some() {
            return Ok(record);
        }
        if files.has_live_directory() {
            // A power cut took the record, or the user has reset it. Ours is the nearest guess.
            return Ok(Some(SessionRecord { started: files.created()?, ..self.record.clone() }));
        }
        files.remove_if_expired()?;
        Ok(None)
    }

    /// Moves a session's temporary directories into the project's state, removes their caches, and
    /// adds the work in them to `notice`.
    fn clean_temporary_files(
        &self,
        session: &UnreportedSession<'_>,
        worktrees: &[Worktree],
        vault: &Vault<SecretId>,
        notice: &mut Notice,
    ) -> Result<Kept, Refusal> {
        let UnreportedSession { files, record } = session;
        let mut kept = Kept::Nothing;
        for area in files.move_into_project()? {
            let found = Search::new(&area, record, &self.root, worktrees)
                .run(Timestamp::EARLIEST)
                .map_err(Refusal::io(format!("look through {:?}", area.on_host)))?;
            let directory = HostileDir::open(&area.on_host)
                .map_err(Refusal::io(format!("open {:?}", area.on_host)))?;
            for path in &found.disposable {
                if let Err(error) = directory.remove(path) {
                    let action = format!("remove {:?}", area.on_host.join(path));
                    notice.add_problem(Refusal::io(action)(error));
                }
            }
            if found.work.is_empty() && !found.has_unnamed_files {
                continue;
            }

            kept = Kept::Something;
            if record.may_hold_secrets {
                let staging = files.directory();
                notice.add_masking(masking::mask_secrets(&area.on_host, &vault.masks(), staging));
            }
            for path in found.work {
                notice.add(WorkItem::new(&area, &path, worktrees));
            }
        }
        Ok(kept)
    }

    /// Adds to `notice` the work that has appeared in the private home at `home` since `since`.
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
                    notice.add(WorkItem::new(&area, &path, worktrees));
                }
            }
            Err(error) => {
                let action = format!("look through the private home, {:?}", area.on_host);
                notice.add_problem(Refusal::io(action)(error));
            }
        }
    }
}

/// For each private home, by its agent, the time when the first of `sessions` in it began.
fn first_start_in_each_home<'a>(
    sessions: &'a [UnreportedSession<'_>],
) -> BTreeMap<Option<&'a str>, Timestamp> {
    let mut starts = BTreeMap::new();
    for UnreportedSession { record, .. } in sessions {
        let first = starts.entry(record.agent.as_deref()).or_insert(record.started);
        *first = record.started.min(*first);
    }
    starts
}
