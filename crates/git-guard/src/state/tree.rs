//! One guarded tree, and its directories in Airlock's state.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use records::Refusal;
use serde::{Deserialize, Serialize};
use store::{AppDirs, Lock, PrivateDir, ProjectState, Time, Versioned};

use super::blobs::Blobs;
use super::quarantine::Quarantine;
use crate::GuardHost;

const NOTICES: &str = "notices.json";
/// Where a server's directory for one tree has its journal.
pub(crate) const OPEN_JOURNALS: &str = "open";
/// Where it has the records that go with that journal.
pub(crate) const SERVERS_RECORDS: &str = "records";
const MAX_NOTICES: usize = 50;

/// A project, or another repository that a session may write.
#[derive(Debug)]
pub(crate) struct Tree {
    pub(crate) host: GuardHost,
    pub(crate) project: ProjectState,
    /// Its lock is held for every change to the tree's records.
    pub(crate) shared: PrivateDir,
    /// Holds what goes with one journal. For sessions, it is the same directory as `shared`.
    pub(crate) records: PrivateDir,
    pub(crate) open_journals: PrivateDir,
    /// Holds the private copies.
    pub(crate) data: PrivateDir,
    /// The directory of the MCP server whose journal this is, if it is not the sessions'.
    pub(crate) server: Option<Arc<PrivateDir>>,
    /// The tree's root directory. It is followed when the user renames it.
    pub(crate) handle: File,
}

/// Messages for the user that may not have been shown yet.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Notices {
    lines: Vec<String>,
}

impl Versioned for Notices {
    const VERSION: u32 = 1;
}

/// The directory that has every tree's records.
pub(crate) fn all_records(app_dirs: &AppDirs) -> Result<PrivateDir, Refusal> {
    PrivateDir::create(&app_dirs.state.join("guard"))
}

pub(super) fn notices_in(records: &PrivateDir) -> Result<Vec<String>, Refusal> {
    Ok(records.read_record::<Notices>(NOTICES)?.unwrap_or_default().lines)
}

impl Tree {
    /// Opens the tree at `root`, and creates its directories in Airlock's state.
    pub(crate) fn open(host: &GuardHost, root: &Path) -> Result<Self, Refusal> {
        let handle = File::open(root).map_err(Refusal::io(format!("open {root:?}")))?;
        let project = ProjectState::locate(&host.app_dirs, root)?;
        let all_records = all_records(&host.app_dirs)?;
        Ok(Self {
            host: host.clone(),
            shared: all_records.create_child(project.name())?,
            records: all_records.create_child(project.name())?,
            open_journals: PrivateDir::create(&host.app_dirs.open_journals_dir())?,
            data: project.data_directory()?,
            server: None,
            project,
            handle,
        })
    }

    /// The tree with a journal of one MCP server's own, which is kept in that server's `directory`.
    pub(crate) fn open_for_server(
        host: &GuardHost,
        root: &Path,
        directory: &Arc<PrivateDir>,
    ) -> Result<Self, Refusal> {
        let mut tree = Self::open(host, root)?;
        let own = directory.create_child(tree.project.name())?;
        tree.records = own.create_child(SERVERS_RECORDS)?;
        tree.open_journals = own.create_child(OPEN_JOURNALS)?;
        tree.data = own;
        tree.server = Some(directory.clone());
        Ok(tree)
    }

    /// Where the tree is now. It is an error if it has been deleted.
    pub(crate) fn root(&self) -> Result<PathBuf, Refusal> {
        let found = if self.is_deleted() {
            Err(std::io::ErrorKind::NotFound.into())
        } else {
            platform::path_of(&self.handle)
        };
        found.map_err(Refusal::io("find the project"))
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.handle.metadata().is_ok_and(|meta| meta.nlink() == 0)
    }

    /// Takes the lock that all of the tree's sessions share. It waits until that is free.
    pub(crate) fn lock(&self) -> Result<Lock, Refusal> {
        self.shared.lock()
    }

    pub(crate) fn quarantine(&self) -> Result<Quarantine, Refusal> {
        Quarantine::open(&self.shared, self.project.first_root(), &self.root()?)
    }

    pub(crate) fn blobs(&self) -> Result<Blobs, Refusal> {
        self.records.create_child("earlier").map(Blobs::new)
    }

    /// Where new files are made, before they are renamed into the project. Use it under the lock.
    pub(crate) fn staging(&self) -> Result<PrivateDir, Refusal> {
        self.data.create_child("staging")
    }

    /// Removes what a killed process left half made. Call it under the lock.
    pub(crate) fn remove_temp_files(&self) -> Result<(), Refusal> {
        let staging = self.staging()?;
        for name in staging.names()? {
            staging.remove(name)?;
        }
        self.shared.remove_temp_files()
    }

    /// The current time by the file system's clock. No later change to a file has an earlier ctime.
    ///
    /// Recent kernels give an exact ctime to a change of a file whose status has just been read, so
    /// on those every earlier change has an earlier ctime too.
    pub(crate) fn file_clock(&self) -> Result<Time, Refusal> {
        let path = self.records.path();
        let touch = || {
            std::fs::set_permissions(path, path.metadata()?.permissions())?;
            path.metadata()
        };
        let touched = touch().map_err(Refusal::io(format!("write {path:?}")))?;
        Ok(Time(touched.ctime(), touched.ctime_nsec()))
    }

    /// The lines that have not been shown yet.
    pub(crate) fn notices(&self) -> Result<Vec<String>, Refusal> {
        notices_in(&self.shared)
    }

    /// Keeps `lines` until they have been shown. Call it under the lock.
    pub(crate) fn add_notices(&self, lines: &[String]) -> Result<(), Refusal> {
        if lines.is_empty() {
            return Ok(());
        }
        let mut all = self.notices()?;
        all.retain(|line| !lines.contains(line));
        all.extend_from_slice(lines);
        all.drain(..all.len().saturating_sub(MAX_NOTICES));
        self.shared.save(NOTICES, &Notices { lines: all })
    }

    /// Removes the messages that have been `shown`. It takes the lock itself.
    pub(crate) fn forget_notices(&self, shown: &[String]) -> Result<(), Refusal> {
        let _lock = self.lock()?;
        let mut lines = self.notices()?;
        lines.retain(|line| !shown.contains(line));
        if lines.is_empty() {
            self.shared.remove(NOTICES)
        } else {
            self.shared.save(NOTICES, &Notices { lines })
        }
    }
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<Notices>("*/notices.json");
}
