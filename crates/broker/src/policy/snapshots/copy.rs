//! One run's copy of one source. A run that is nested in another may reuse the outer run's copy.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use confine::Backend;
use host_context::HostContext;
use records::{Digest, Environment, Refusal};
use session_shim::Interrupts;
use snapshot::{BorrowedSnapshot, Exclusions, Progress, ShowProgress, Snapshot};

use super::git_status::GitStatus;
use super::storage::{is_in_sandbox, reserve};

/// The start of each variable by which a run tells nested runs where its copy is.
const VARIABLE_PREFIX: &str = "AIRLOCK_SNAPSHOT_";

/// One run's copy of one source.
#[derive(Debug)]
pub(crate) struct RunCopy {
    source: PathBuf,
    path: PathBuf,
    /// The snapshot that this run makes. It is `None` if the run reuses an outer run's.
    own: Option<OwnSnapshot>,
    /// An outer run's copy, which this run either reuses or copies from.
    outer: Option<BorrowedSnapshot>,
}

#[derive(Debug)]
struct OwnSnapshot {
    snapshot: Snapshot,
    /// The source, or an outer run's copy that has more than this run may see.
    copy_from: PathBuf,
    exclusions: Exclusions,
    /// What git said of the source when it was copied.
    git_status: Option<GitStatus>,
}

impl RunCopy {
    /// Reuses the outer run's copy of `source` if that will do, and otherwise reserves a new one.
    /// An outer copy that `is_trusted` rejects is ignored.
    pub(crate) fn plan(
        host: &HostContext,
        source: PathBuf,
        exclusions: Exclusions,
        is_trusted: impl Fn(&Path) -> bool,
    ) -> Result<Self, Refusal> {
        let offered = offered_copy(&host.env, &source).filter(|copy| is_trusted(copy));
        let outer = offered.as_deref().and_then(BorrowedSnapshot::find);

        let (copy_from, is_reusable) = match (&outer, offered) {
            (Some(outer), _) => (outer.path().to_owned(), outer.honours(&exclusions)),
            // A sandbox sees its session's copies, but not their manifests. So it cannot tell what
            // was left out of one.
            (None, Some(copy)) if is_in_sandbox(host) && copy.is_dir() => {
                (copy, exclusions.is_empty())
            }
            (None, _) => (source.clone(), false),
        };
        if is_reusable {
            return Ok(Self { source, path: copy_from, own: None, outer });
        }

        let snapshot = reserve(host, &copy_from, &source)?;
        let path = snapshot.path().to_owned();
        let own = OwnSnapshot { snapshot, copy_from, exclusions, git_status: None };
        Ok(Self { source, path, own: Some(own), outer })
    }

    /// Where the copy is on the host.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the copy, unless an interrupt arrives. `backend` confines the git that looks at the source.
    pub(crate) fn fill(
        &mut self,
        host: &HostContext,
        backend: Backend,
        interrupts: &Interrupts,
        show: ShowProgress<'_>,
    ) -> Result<(), Refusal> {
        let Some(own) = &mut self.own else { return Ok(()) };
        // Git runs in a sandbox, and one sandbox cannot build another.
        if own.copy_from == self.source && !is_in_sandbox(host) {
            own.git_status = GitStatus::read(host, backend, &self.source);
        }
        own.snapshot.fill(&own.copy_from, &own.exclusions, &until_interrupted(interrupts, show))
    }

    /// Sets `variable` to the path at which the run sees the copy, and offers that to nested runs.
    pub(crate) fn export(&self, env: &mut Environment, variable: &str, seen_at: &Path) {
        env.set(variable, seen_at);
        env.set(variable_for(&self.source), seen_at);
    }

    /// Checks that the copy is unchanged, and removes it if it is this run's own. Call it once every
    /// process of the run has exited. An interrupt does not stop it.
    pub(crate) fn verify(
        self,
        host: &HostContext,
        show: ShowProgress<'_>,
        warn: &dyn Fn(&str),
    ) -> Result<(), Refusal> {
        let observer = |progress| {
            show(progress);
            true
        };
        let Some(own) = self.own else {
            return match self.outer {
                Some(outer) => outer.finish(&observer),
                None => Ok(()),
            };
        };

        let verdict = own.snapshot.finish(&observer);
        if let Some(status) = own.git_status
            && let Some(warning) = status.describe_changes(host, &own.exclusions)
        {
            warn(&warning);
        }
        verdict
    }
}

/// An observer of a copy's progress, which stops the copy once an interrupt has arrived.
pub(crate) fn until_interrupted(
    interrupts: &Interrupts,
    show: ShowProgress<'_>,
) -> impl Fn(Progress) -> bool + Sync {
    move |progress| {
        show(progress);
        !interrupts.is_pending()
    }
}

/// The copy that an outer run has of `source`, or `source` itself if it is such a copy.
fn offered_copy(env: &Environment, source: &Path) -> Option<PathBuf> {
    if let Some(copy) = env.non_empty(&variable_for(source)) {
        return Some(copy.into());
    }
    for (name, copy) in env.iter() {
        if name.as_bytes().starts_with(VARIABLE_PREFIX.as_bytes()) && copy == source {
            return Some(source.into());
        }
    }
    None
}

/// The variable that offers a copy of `source`. It has a digest of that path, because a sandbox is
/// never told where the original is.
fn variable_for(source: &Path) -> String {
    let digest = Digest::of(source.as_os_str().as_bytes()).to_string().to_uppercase();
    format!("{VARIABLE_PREFIX}{digest:.16}")
}
