//! The journal's place on the disk, and the two locks: one for each change, and one that a
//! supervisor holds for as long as it lives.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use records::{Environment, Refusal};
use serde::{Deserialize, Serialize};
use store::{AppDirs, Loaded, Lock, PrivateDir, Versioned};

use crate::commands::DEFAULT_PORT;
use crate::desktop::Tools;
use crate::journal::{Ending, Journal};
use crate::login;
use crate::reconcile::{Health, carry_out};
use crate::roles::Role;

const JOURNAL: &str = "journal.json";
const PIDS: &str = "pids.json";

/// One user's takeover, running or not.
#[derive(Debug)]
pub struct Takeover {
    pub(crate) tools: Tools,
    /// `airlock`, then `airlockd`.
    pub(crate) programs: [PathBuf; 2],
    state_home: PathBuf,
    directory: PrivateDir,
    running: PrivateDir,
}

/// A cache of what the supervisor knows. Each new supervisor replaces it.
#[derive(Serialize, Deserialize)]
struct Pids {
    pids: BTreeMap<Role, u32>,
    /// The takeover's port, so that a dead setting can be recognised without the journal.
    port: Option<u16>,
}

impl Versioned for Pids {
    const VERSION: u32 = 1;
}

/// The right to change the journal and the settings.
pub(crate) struct Locked<'a> {
    site: &'a Takeover,
    _lock: Lock,
}

impl Takeover {
    /// `search_path` is where the desktop's tools are looked for. `programs` are `airlock` and `airlockd`.
    /// From here on, this process ignores Ctrl-Z.
    pub fn open(
        places: &AppDirs,
        env: Environment,
        search_path: OsString,
        programs: [PathBuf; 2],
    ) -> Result<Self, Refusal> {
        // Ctrl-Z must not leave a lock held.
        _ = signal_hook::flag::register(signal_hook::consts::SIGTSTP, std::sync::Arc::default());
        let directory = PrivateDir::create(&places.state)?.create_child("takeover")?;
        Ok(Self {
            tools: Tools { env, search_path, home: places.home.clone() },
            programs,
            state_home: places.state.parent().unwrap_or(&places.state).into(),
            running: directory.create_child("running")?,
            directory,
        })
    }

    pub(crate) fn lock(&self) -> Result<Locked<'_>, Refusal> {
        Ok(Locked { site: self, _lock: self.directory.lock()? })
    }

    /// It is replaced whole, so reading needs no lock.
    pub(crate) fn read_journal(&self) -> Result<Option<Journal>, Refusal> {
        self.directory.read_record(JOURNAL)
    }

    /// The journal, if there is one that can be read. This is for the code that restores the
    /// settings, which must go on without it. The user's commands then report the error.
    pub(crate) fn readable_journal(&self) -> Option<Journal> {
        self.read_journal().unwrap_or(None)
    }

    /// Refuses if there is a journal that cannot be read.
    pub fn check_journal(&self) -> Result<(), Refusal> {
        self.read_journal().map(drop)
    }

    /// A refusal for each of the takeover's records that is in use and cannot be read.
    pub fn unreadable_records(&self) -> Vec<Refusal> {
        let mut refusals = Vec::from_iter(self.check_journal().err());
        if self.has_supervisor() {
            refusals.extend(self.running.read_record::<Pids>(PIDS).err());
        }
        refusals
    }

    /// The port of the last takeover.
    pub(crate) fn last_port(&self, journal: Option<&Journal>) -> u16 {
        if let Some(journal) = journal {
            return journal.port;
        }
        match self.running.load(PIDS) {
            Loaded::Found(Pids { port: Some(port), .. }) => port,
            _ => DEFAULT_PORT,
        }
    }

    pub(crate) fn has_supervisor(&self) -> bool {
        self.running.is_locked()
    }

    pub(crate) fn pids(&self) -> BTreeMap<Role, u32> {
        if self.has_supervisor()
            && let Loaded::Found(Pids { pids, .. }) = self.running.load(PIDS)
        {
            return pids;
        }
        // A supervisor that cannot be signalled still ends when it sees that the journal has.
        BTreeMap::new()
    }

    pub(crate) fn record_pids(&self, pids: &BTreeMap<Role, u32>, port: u16) -> Result<(), Refusal> {
        self.running.save_quickly(PIDS, &Pids { pids: pids.clone(), port: Some(port) })
    }

    /// For a takeover's own processes, which keep a copy of the journal in case it is deleted.
    /// With `end`, the takeover ends, for that reason.
    pub(crate) fn reconcile(
        &self,
        copy: &mut Journal,
        health: Health,
        end: Option<Option<Ending>>,
    ) -> Result<(), Refusal> {
        let locked = self.lock()?;
        match self.readable_journal() {
            Some(journal) if journal.instance == copy.instance => {
                // A full disk may have kept our own ending from it.
                let ended = (!copy.wanted).then_some(copy.ending);
                *copy = journal;
                ended.into_iter().for_each(|ending| copy.end(ending));
            }
            Some(_) => {
                // A later one has repaired whatever this one left.
                copy.end(None);
                copy.slots.clear();
                return Ok(());
            }
            None => copy.end(None),
        }
        if let Some(ending) = end.filter(|_| copy.wanted) {
            copy.end(ending);
            let _ = locked.save(copy);
        }
        locked.settle(copy, health)
    }
}

impl Locked<'_> {
    /// Waits a moment for any process that is only asking whether there is one.
    pub(crate) fn become_supervisor(&self) -> Result<Lock, Refusal> {
        self.site.running.lock()
    }

    /// A journal that cannot be read is left as it is, and the settings are restored without one.
    pub(crate) fn save(&self, journal: &Journal) -> Result<(), Refusal> {
        match self.site.check_journal() {
            Ok(()) => self.site.directory.save(JOURNAL, journal),
            Err(refusal) if journal.wanted => Err(refusal),
            Err(_) => Ok(()),
        }
    }

    /// Before the first change of the settings.
    pub(crate) fn begin(&self, journal: &Journal) -> Result<(), Refusal> {
        let Takeover { tools, programs: [program, _], state_home, .. } = self.site;
        self.site.directory.clear_drafts()?;
        if self.site.check_journal().is_err() {
            self.site.directory.reset_record(JOURNAL)?;
        }
        self.save(journal)?;
        login::add(journal.desktop, tools, program, state_home)
    }

    pub(crate) fn settle(&self, journal: &mut Journal, health: Health) -> Result<(), Refusal> {
        let tools = self.site.tools.for_journal(journal);
        let (desktop, mut result) = (journal.desktop.open(&tools), Ok(()));
        if journal.wanted || !journal.slots.is_empty() {
            result = carry_out(journal, &*desktop, health, &mut |journal| self.save(journal));
        }
        if journal.is_over() {
            login::remove(journal.desktop, &tools, &self.site.state_home);
        }
        result
    }
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<Pids>("*/pids.json");
}
