//! What is particular to the guard of an MCP server that runs with no session around it.
//!
//! Such a server lives as long as its client, often for days, in folders where the user works. So
//! nearly every change there is the user's, and the guard needs more evidence than a session has:
//!
//! - The watched files that are there at launch are read-only for the server.
//! - A file that changed while none of the server's processes ran is not the server's.
//!
//! It has a journal of its own, too. Otherwise no session in those folders would ever be the last
//! one, which is the one that sets files aside.

mod evidence;
mod idle;

use std::path::PathBuf;
use std::sync::Arc;

use records::Refusal;
use store::{AppDirs, Lock, PrivateDir};

pub(crate) use self::evidence::{ServerEvidence, choose_read_only};
pub(crate) use self::idle::IdleWatch;
use crate::finish::finish_if_abandoned;
use crate::report::with_remedy;
use crate::state::journal::{Journal, places_in};
use crate::state::tree::{OPEN_JOURNALS, SERVERS_RECORDS, Tree};
use crate::{GuardHost, Report};

/// Holds one server's journals. Its lock is held for as long as the server's guard lives.
#[derive(Debug)]
pub(crate) struct ServerDir {
    /// The directory that has every server's.
    all: PrivateDir,
    pub(crate) directory: Arc<PrivateDir>,
    _lock: Lock,
}

impl ServerDir {
    pub(crate) fn create(app_dirs: &AppDirs, id: &str) -> Result<Self, Refusal> {
        let all = PrivateDir::create(&all_servers(app_dirs))?;
        // This lock keeps another process from finding the new directory unlocked, and taking it
        // for abandoned.
        let _all_lock = all.lock()?;
        let directory = all.create_child(id)?;
        Ok(Self { _lock: directory.lock()?, directory: directory.into(), all })
    }

    /// Removes the directory, unless a tree still has to be checked.
    pub(crate) fn remove_if_checked(self) -> Result<(), Refusal> {
        if self.open_roots()?.is_empty() {
            self.all.remove(self.directory.path().file_name().unwrap_or_default())?;
        }
        Ok(())
    }

    /// The trees that have an open journal here, and are still where they were.
    fn open_roots(&self) -> Result<Vec<PathBuf>, Refusal> {
        let mut roots = Vec::new();
        for name in self.directory.names()? {
            let open = self.directory.path().join(&name).join(OPEN_JOURNALS);
            if open.is_dir()
                && let Some(open) = PrivateDir::open(&open)?
                && let Some(root) = places_in(&open, &format!("{}.json", name.display()))?.first()
                && root.is_dir()
            {
                roots.push(root.clone());
            }
        }
        Ok(roots)
    }

    fn resolve(self, host: &GuardHost, report: &mut Report) -> Result<(), Refusal> {
        for root in self.open_roots()? {
            let tree = Arc::new(Tree::open_for_server(host, &root, &self.directory)?);
            if Journal::is_open(&tree) {
                finish_if_abandoned(&tree, None, report)?;
            } else {
                // Another directory has taken the tree's place.
                self.directory.remove(tree.project.name())?;
            }
        }
        self.remove_if_checked()
    }
}

pub(crate) fn all_servers(app_dirs: &AppDirs) -> PathBuf {
    app_dirs.state.join("guard-servers")
}

/// A refusal for each record of a server's guard that cannot be read, and that a check needs.
pub(crate) fn unreadable_records(app_dirs: &AppDirs) -> Result<Vec<Refusal>, Refusal> {
    let mut refusals = Vec::new();
    let Some(all) = PrivateDir::open(&all_servers(app_dirs))? else { return Ok(refusals) };
    for server in git_repo::children(all.path()) {
        for tree in git_repo::children(&server).iter().filter(|path| path.is_dir()) {
            if let Some(open) = PrivateDir::open(&tree.join(OPEN_JOURNALS))? {
                refusals.extend(open.unreadable_records::<Journal>()?);
            }
            if let Some(records) = PrivateDir::open(&tree.join(SERVERS_RECORDS))? {
                refusals.extend(crate::state::unreadable_beside_journal(&records));
            }
        }
    }
    Ok(refusals)
}

/// Checks the trees of each server that was killed. One that cannot be checked stops no launch: it
/// is named in `report`, and tried again.
pub(crate) fn check_killed_servers(host: &GuardHost, report: &mut Report) -> Result<(), Refusal> {
    let Some(all) = PrivateDir::open(&all_servers(&host.app_dirs))? else { return Ok(()) };
    let _all_lock = all.lock()?;
    for name in all.names()? {
        let Some(directory) = all.child(&name)? else { continue };
        let Some(lock) = directory.try_lock()? else { continue };
        let all = PrivateDir::create(all.path())?;
        let server = ServerDir { all, directory: directory.into(), _lock: lock };
        if let Err(refusal) = server.resolve(host, report) {
            report.add([format!(
                "what an MCP server wrote was not checked: {}",
                with_remedy(refusal)
            )]);
        }
    }
    Ok(())
}

/// If `id` names a server, waits until the process that guarded it has gone, and returns true.
pub(crate) fn wait_for_end(app_dirs: &AppDirs, id: &str) -> Result<bool, Refusal> {
    let Some(directory) = PrivateDir::open(&all_servers(app_dirs).join(id))? else {
        return Ok(false);
    };
    drop(directory.lock()?);
    Ok(true)
}
