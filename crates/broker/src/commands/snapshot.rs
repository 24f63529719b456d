//! `airlock snapshot`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use config_layers::VarName;
use confine::Backend;
use host_context::HostContext;
use project::{Project, Selection};
use records::Refusal;
use session_shim::{CommandOutcome, Interrupts, SHIM_NAME};
use snapshot::{Drift, ShowProgress, Snapshot};
use store::real_path;

use crate::policy::snapshots::{RunCopy, exclusions, reserve, snapshot_store, until_interrupted};
use crate::secrets::shield_process;

/// The user's snapshots.
pub struct Snapshots<'a> {
    /// The user's environment and directories.
    pub host: &'a HostContext,
    /// Where progress goes.
    pub show: ShowProgress<'a>,
}

/// A command to run, unconfined, with a copy of a tree.
#[derive(Debug)]
pub struct SnapshotRun {
    /// The tree.
    pub source: PathBuf,
    /// Patterns to leave out.
    pub exclude: Vec<String>,
    /// The variable for the copy's path.
    pub variable: VarName,
    /// The program and its arguments.
    pub command: Vec<OsString>,
}

impl Snapshots<'_> {
    /// Makes a copy that stays until it is removed, unless `announce` fails to say where it is.
    pub fn create(
        &self,
        source: &Path,
        exclude: &[String],
        announce: impl FnOnce(&Path) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        // This is dropped last, so that an interrupt takes effect once the partial copy is gone.
        let interrupts = Interrupts::hold()?;
        let source = real_path(&self.host.directory.join(source));
        let exclusions = exclusions(self.host, &source, exclude)?;
        let mut snapshot = reserve(self.host, &source, &source)?;
        snapshot.fill(&source, &exclusions, &until_interrupted(&interrupts, self.show))?;
        let copy = snapshot.keep()?;

        let Err(refusal) = announce(&copy) else { return Ok(()) };
        match self.remove(&copy) {
            Ok(()) => Err(refusal),
            Err(removal) => Err(refusal.with_detail([removal.cause()])),
        }
    }

    /// The snapshot whose copy is at `copy`, and how that differs from its manifest.
    pub fn verify(&self, copy: &Path) -> Result<(Snapshot, Vec<Drift>), Refusal> {
        let snapshot = snapshot_store(self.host).open(&self.locate(copy))?;
        let drift = snapshot.verify(&|progress| {
            (self.show)(progress);
            true
        })?;
        Ok((snapshot, drift))
    }

    /// Deletes a snapshot.
    pub fn remove(&self, copy: &Path) -> Result<(), Refusal> {
        snapshot_store(self.host).remove(&self.locate(copy))
    }

    /// Runs the command and all that it starts to their end, then verifies the copy.
    pub fn run(&self, run: &SnapshotRun, warn: &dyn Fn(&str)) -> Result<CommandOutcome, Refusal> {
        // The copy is checked against a manifest in this process's memory, which the command must
        // not be able to change.
        shield_process()?;
        let host = self.host;
        let interrupts = Interrupts::hold()?;
        let source = real_path(&host.directory.join(&run.source));
        let exclusions = exclusions(host, &source, &run.exclude)?;
        let mut copy = RunCopy::plan(host, source, exclusions, |_| true)?;
        copy.fill(host, global_backend(host), &interrupts, self.show)?;

        let mut env = host.env.clone();
        copy.export(&mut env, run.variable.as_str(), copy.path());
        let shim = host.binary(SHIM_NAME);
        let outcome = session_shim::run_and_reap(&shim, &run.command, &env, warn);

        if let Err(refusal) = copy.verify(host, self.show, warn) {
            // A changed copy must be reported, so an interrupt may not end the process first.
            interrupts.discard_pending();
            return Err(refusal);
        }
        outcome
    }

    /// The real path that the user means by `copy`. A last link is not followed if it lies in the
    /// store, since a copy that has been replaced by a link is still that snapshot's.
    fn locate(&self, copy: &Path) -> PathBuf {
        let path = self.host.directory.join(copy);
        if let Some(parent) = path.parent()
            && let Some(name) = path.file_name()
        {
            let not_followed = real_path(parent).join(name);
            if snapshot_store(self.host).copy_containing(&not_followed).is_some() {
                return not_followed;
            }
        }
        real_path(&path)
    }
}

/// The backend that the user's global config names. This command has no project, and it works with
/// no usable config too. Git then gets the default backend, which is the strongest.
fn global_backend(host: &HostContext) -> Backend {
    match Project::read(host.clone(), &Selection::GlobalOnly).and_then(Project::global_only) {
        Ok(global) => global.config().chosen_backend(),
        Err(refusal) => {
            tracing::debug!(code = %refusal.code(), "could not read the global config's backend");
            Backend::Auto
        }
    }
}
