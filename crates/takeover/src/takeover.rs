//! A takeover's state directory, and the two locks in it.
//!
//! The lock of `takeover/` is held for each change to the journal or the settings. The lock of
//! `takeover/running/` is held by the supervisor for as long as it lives.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use records::{Environment, Refusal};
use serde::{Deserialize, Serialize};
use store::{AppDirs, Loaded, Lock, PrivateDir, Versioned};

use crate::desktop::{self, DesktopTools};
use crate::journal::{EndReason, Journal};
use crate::login;
use crate::reconcile::{self, Health};
use crate::role::Role;

pub(crate) const DEFAULT_PORT: u16 = 18431;

const JOURNAL_FILE: &str = "journal.json";
const PIDS_FILE: &str = "pids.json";

/// The process id of each role.
pub(crate) type Pids = BTreeMap<Role, u32>;

/// One user's takeover, running or not.
#[derive(Debug)]
pub struct Takeover {
    pub(crate) tools: DesktopTools,
    programs: Programs,
    /// The directory that holds Airlock's state directory.
    state_home: PathBuf,
    directory: PrivateDir,
    running_directory: PrivateDir,
}

/// Where Airlock's own binaries are.
#[derive(Debug)]
pub struct Programs {
    /// `airlock`, which the login entry runs.
    pub airlock: PathBuf,
    /// `airlockd`, which runs as each of the background processes.
    pub daemon: PathBuf,
}

/// A cache of what the supervisor knows. Each new supervisor replaces it.
#[derive(Serialize, Deserialize)]
struct PidsRecord {
    pids: Pids,
    /// The takeover's port, so that dead settings can be recognised without the journal.
    port: Option<u16>,
}

impl Versioned for PidsRecord {
    const VERSION: u32 = 1;
}

/// A [`Takeover`] whose lock is held. Only this type can change the journal and the settings.
pub(crate) struct LockedTakeover<'a> {
    takeover: &'a Takeover,
    _lock: Lock,
}

/// How a process's copy of the journal relates to the one on the disk.
#[derive(PartialEq, Eq)]
enum Freshness {
    Current,
    /// The journal on the disk belongs to a later takeover.
    Superseded,
}

impl Takeover {
    /// Opens the state directory. The desktop's tools are looked for in `search_path`.
    ///
    /// From here on this process ignores Ctrl-Z, which could otherwise stop it with a lock held.
    pub fn new(
        app_dirs: &AppDirs,
        env: Environment,
        search_path: OsString,
        programs: Programs,
    ) -> Result<Self, Refusal> {
        ignore_signal(signal_hook::consts::SIGTSTP);
        let directory = PrivateDir::create(&app_dirs.state)?.create_child("takeover")?;
        Ok(Self {
            tools: DesktopTools { env, search_path, home: app_dirs.home.clone() },
            programs,
            state_home: app_dirs.state.parent().unwrap_or(&app_dirs.state).into(),
            running_directory: directory.create_child("running")?,
            directory,
        })
    }

    /// Refuses if there is a journal that cannot be read.
    pub fn check_journal(&self) -> Result<(), Refusal> {
        self.read_journal()?;
        Ok(())
    }

    /// A refusal for each of the takeover's records that is in use and cannot be read.
    pub fn unreadable_records(&self) -> Vec<Refusal> {
        let mut refusals = Vec::new();
        if let Err(refusal) = self.check_journal() {
            refusals.push(refusal);
        }
        if self.has_supervisor()
            && let Err(refusal) = self.running_directory.read_record::<PidsRecord>(PIDS_FILE)
        {
            refusals.push(refusal);
        }
        refusals
    }

    pub(crate) fn lock(&self) -> Result<LockedTakeover<'_>, Refusal> {
        Ok(LockedTakeover { takeover: self, _lock: self.directory.lock()? })
    }

    /// The journal is replaced atomically, so reading it needs no lock.
    pub(crate) fn read_journal(&self) -> Result<Option<Journal>, Refusal> {
        self.directory.read_record(JOURNAL_FILE)
    }

    /// The journal, if there is one that can be read. This is for the code that restores the
    /// settings, which must go on without it. The user's commands then report the error.
    pub(crate) fn readable_journal(&self) -> Option<Journal> {
        self.read_journal().unwrap_or_else(|refusal| {
            tracing::debug!(cause = refusal.cause(), "going on without the journal");
            None
        })
    }

    /// The port of the last takeover.
    pub(crate) fn last_port(&self, journal: Option<&Journal>) -> u16 {
        if let Some(journal) = journal {
            return journal.port;
        }
        match self.running_directory.load(PIDS_FILE) {
            Loaded::Found(PidsRecord { port: Some(port), .. }) => port,
            _ => DEFAULT_PORT,
        }
    }

    pub(crate) fn has_supervisor(&self) -> bool {
        self.running_directory.is_locked()
    }

    /// The ids of the running processes. It is empty if no supervisor holds its lock.
    pub(crate) fn pids(&self) -> Pids {
        if self.has_supervisor()
            && let Loaded::Found(PidsRecord { pids, .. }) = self.running_directory.load(PIDS_FILE)
        {
            return pids;
        }
        // An unreadable record does no harm. A supervisor that cannot be signalled still exits
        // when it sees in the journal that the takeover has ended.
        Pids::new()
    }

    pub(crate) fn record_pids(&self, pids: &Pids, port: u16) -> Result<(), Refusal> {
        let record = PidsRecord { pids: pids.clone(), port: Some(port) };
        self.running_directory.save_without_sync(PIDS_FILE, &record)
    }

    /// The command that starts the background process with `role`.
    ///
    /// The process has no terminal. With diagnostics on, it opens a log file for them itself.
    pub(crate) fn command_for(&self, role: Role) -> Command {
        let mut command = Command::new(&self.programs.daemon);
        command.arg(format!("--takeover={role}")).current_dir("/").stderr(Stdio::null());
        diagnostics::pass_to(&mut command);
        command
    }

    /// Brings the settings in line with the journal and with `health`.
    ///
    /// This is for the background processes. Each keeps its own `copy` of the journal, so that it
    /// can restore the settings even if the file is deleted.
    pub(crate) fn reconcile(&self, copy: &mut Journal, health: Health) -> Result<(), Refusal> {
        let locked = self.lock()?;
        if self.refresh(copy) == Freshness::Superseded {
            return Ok(());
        }
        locked.reconcile(copy, health)
    }

    /// Like [`reconcile`](Self::reconcile), but it ends the takeover first.
    pub(crate) fn end_and_restore(
        &self,
        copy: &mut Journal,
        reason: Option<EndReason>,
    ) -> Result<(), Refusal> {
        let locked = self.lock()?;
        if self.refresh(copy) == Freshness::Superseded {
            return Ok(());
        }
        locked.end(copy, reason);
        locked.reconcile(copy, Health::Failing)
    }

    /// Updates a process's copy of the journal from the disk.
    fn refresh(&self, copy: &mut Journal) -> Freshness {
        let Some(mut stored) = self.readable_journal() else {
            tracing::debug!("the journal is missing or unreadable, so the takeover ends");
            copy.end(None);
            return Freshness::Current;
        };
        if stored.instance != copy.instance {
            // The later takeover has repaired whatever this one left.
            tracing::debug!("a later takeover has replaced this one");
            copy.end(None);
            copy.slots.clear();
            return Freshness::Superseded;
        }
        if !copy.wanted {
            // A full disk may have kept this process from saving that the takeover has ended.
            stored.end(copy.end_reason);
        }
        *copy = stored;
        Freshness::Current
    }
}

impl LockedTakeover<'_> {
    /// Takes the supervisor's lock. It may wait a moment for a process that is only testing that lock.
    pub(crate) fn become_supervisor(&self) -> Result<Lock, Refusal> {
        self.takeover.running_directory.lock()
    }

    /// Saves the journal, unless the file holds one that cannot be read. That file is left as it is.
    /// It is an error only for a takeover that is still wanted: restoring goes on without a journal.
    pub(crate) fn save(&self, journal: &Journal) -> Result<(), Refusal> {
        match self.takeover.check_journal() {
            Ok(()) => self.takeover.directory.save(JOURNAL_FILE, journal),
            Err(refusal) if journal.wanted => Err(refusal),
            Err(_) => Ok(()),
        }
    }

    /// Saves a new takeover's journal and adds the login entry. Call it before changing any setting.
    pub(crate) fn begin(&self, journal: &Journal) -> Result<(), Refusal> {
        let Takeover { tools, programs, state_home, directory, .. } = self.takeover;
        directory.remove_temp_files()?;
        if self.takeover.check_journal().is_err() {
            let path = directory.reset_record(JOURNAL_FILE)?;
            tracing::debug!(?path, "renamed the unreadable journal");
        }
        self.save(journal)?;
        login::add(journal.desktop, tools, &programs.airlock, state_home)
    }

    /// Ends the takeover if it is still wanted. Failing to save that is no error, because a full
    /// disk must not keep the settings from being restored.
    pub(crate) fn end(&self, journal: &mut Journal, reason: Option<EndReason>) {
        if !journal.wanted {
            return;
        }
        tracing::debug!(?reason, "ending the takeover");
        journal.end(reason);
        if let Err(refusal) = self.save(journal) {
            tracing::debug!(cause = refusal.cause(), "could not save that the takeover has ended");
        }
    }

    /// Brings the settings in line with `journal` and `health`, and removes the login entry once
    /// nothing is left to restore.
    pub(crate) fn reconcile(&self, journal: &mut Journal, health: Health) -> Result<(), Refusal> {
        let tools = self.takeover.tools.with_config_home(&journal.config_home.0);
        let desktop = desktop::open(journal.desktop, &tools);

        let mut result = Ok(());
        if journal.wanted || !journal.slots.is_empty() {
            result = reconcile::apply(journal, &*desktop, health, &mut |next| self.save(next));
        }
        if journal.is_finished() {
            login::remove(journal.desktop, &tools, &self.takeover.state_home);
        }
        result
    }
}

/// Installs a handler that does nothing. Unlike `SIG_IGN`, programs that we start do not inherit it.
pub(crate) fn ignore_signal(signal: i32) {
    if let Err(error) = signal_hook::flag::register(signal, Arc::default()) {
        tracing::debug!(signal, %error, "could not ignore a signal");
    }
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<PidsRecord>("*/pids.json");
}
