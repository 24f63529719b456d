//! A session's temporary directories, and the record that it makes of them before it starts.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use project::ApprovedProject;
use records::Refusal;
use rustix::fs::Mode;
use store::{PrivateDir, StoredPath, real_path};

use crate::rules::Umask;
use crate::sandbox::AgentSandbox;
use crate::storage::{self, SessionFiles, SessionRecord, Storage};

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
    pub(crate) storage: Storage,
    pub(crate) files: SessionFiles,
    pub(crate) record: SessionRecord,
    /// Where the project was at launch, which is where the sandbox sees it.
    pub(crate) root: PathBuf,
    /// The project's directory, by which it is found if the user renames it.
    pub(crate) root_handle: File,
    /// The real path of the directory that holds the project's private homes.
    pub(crate) project_data: PathBuf,
    has_command_started: bool,
}

impl StrayWork {
    /// Records that a session is about to start. It looks through no tree.
    pub fn prepare(project: &ApprovedProject, sandbox: &AgentSandbox<'_>) -> Result<Self, Refusal> {
        let _span = tracing::debug_span!("prepare temporary directories").entered();
        let root = project.bases().root.clone();
        let root_handle = File::open(&root).map_err(Refusal::io(format!("open {root:?}")))?;
        let storage = Storage::open(&project.host().app_dirs, &root)?;
        let files = storage.add_session()?;

        let home = real_path(sandbox.home_inside);
        let record = SessionRecord {
            started: files.created()?,
            mount_points: sandbox.mount_points(&home),
            home: StoredPath(home),
            agent: sandbox.home.agent().map(str::to_owned),
            may_hold_secrets: sandbox.may_hold_secrets,
            umask: current_umask(),
        };
        let project_data = real_path(sandbox.home.project_data_dir());

        // From here on, an error drops this, which removes the session's directories.
        let stray_work = Self {
            storage,
            files,
            record,
            root,
            root_handle,
            project_data,
            has_command_started: false,
        };
        stray_work.files.save(&stray_work.record)?;
        Ok(stray_work)
    }

    /// Creates the directory that holds the session's `/tmp` and `/var/tmp`. Call it once.
    pub fn create_temporary_dirs(&self) -> Result<TemporaryDirs, Refusal> {
        self.files.create_live_directory().map(TemporaryDirs)
    }

    /// Copies `contents` into the session's `/tmp`, so that it is kept and named as work is. Call it
    /// once the sandbox is dead. It returns the copy's path inside.
    pub fn keep_file(&self, name: &OsStr, mut contents: File) -> Result<PathBuf, Refusal> {
        let directory = format!("replaced-{}", store::random_name()?);
        let on_host = self.files.live_directory().join(storage::TMP).join(&directory);
        fs::create_dir(&on_host)
            .and_then(|()| io::copy(&mut contents, &mut File::create_new(on_host.join(name))?))
            .map_err(Refusal::io("keep a copy of it"))?;
        Ok(Path::new("/tmp").join(directory).join(name))
    }

    /// Call it just before the command starts. Until then, dropping this removes its directories.
    pub fn mark_command_started(&mut self) {
        self.has_command_started = true;
    }
}

impl Drop for StrayWork {
    fn drop(&mut self) {
        // If this fails, the next session removes the empty directories, or says why it cannot.
        if !self.has_command_started
            && let Err(refusal) = self.files.remove()
        {
            tracing::debug!(
                cause = refusal.cause(),
                "could not remove unused temporary directories"
            );
        }
    }
}

/// This process's umask, which the command inherits.
fn current_umask() -> Umask {
    // It can be read only by setting it. For that moment it is strict, which exposes no file.
    let mask = rustix::process::umask(Mode::RWXG | Mode::RWXO);
    rustix::process::umask(mask);
    if mask.contains(Mode::RGRP | Mode::ROTH) { Umask::OwnerOnly } else { Umask::Open }
}
