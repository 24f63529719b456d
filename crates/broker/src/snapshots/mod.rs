//! Gives a run frozen copies of trees, and checks them when it has ended.

mod command;
mod configured;
mod status;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use host_context::HostContext;
use records::{Digest, Environment, Refusal};
use session_shim::Interrupts;
use snapshot::{Borrowed, Exclusions, Progress, Snapshot, Store};
use store::real_path;

pub use self::command::{SnapshotRun, Snapshots};
pub(crate) use self::configured::{Configured, explain, show_granted};
use self::status::Status;

/// With a digest of the source's path after it, this names the variable that nested runs look for.
const LENT: &str = "AIRLOCK_SNAPSHOT_";

/// Is told how far a copy or a check has come, from any thread.
pub type ShowProgress<'a> = &'a (dyn Fn(Progress) + Sync);

/// One run's copy of one source.
#[derive(Debug)]
struct Frozen {
    source: PathBuf,
    path: PathBuf,
    /// Nothing, if the copy is an enclosing run's.
    own: Option<Own>,
    /// An enclosing run's copy: this one, or the one that this is made from.
    borrowed: Option<Borrowed>,
}

#[derive(Debug)]
struct Own {
    snapshot: Snapshot,
    /// The source, or an enclosing run's copy that has more than this run may see.
    from: PathBuf,
    exclusions: Exclusions,
    status: Option<Status>,
}

impl Frozen {
    /// Adopts the enclosing run's copy of `source` if that will do, and otherwise reserves a new one.
    fn decide(
        caller: &HostContext,
        source: PathBuf,
        exclusions: Exclusions,
        may_borrow: impl Fn(&Path) -> bool,
    ) -> Result<Self, Refusal> {
        let lent = lent(&caller.env, &source).filter(|copy| may_borrow(copy));
        // A sandbox sees its session's copies, and nothing else of their store.
        let is_sessions = |copy: &PathBuf| is_in_sandbox(caller) && copy.is_dir();
        let borrowed = lent.as_deref().and_then(Borrowed::find);
        let from = match &borrowed {
            Some(copy) if copy.honours(&exclusions) => Ok(copy.path().into()),
            Some(copy) => Err(copy.path().into()),
            None => match lent.filter(is_sessions) {
                Some(copy) if exclusions.is_empty() => Ok(copy),
                copy => Err(copy.unwrap_or(source.clone())),
            },
        };
        match from {
            Ok(path) => Ok(Self { source, path, own: None, borrowed }),
            Err(from) => {
                let snapshot = reserve(caller, &from, &source)?;
                let path = snapshot.path().into();
                Ok(Self {
                    source,
                    path,
                    own: Some(Own { snapshot, from, exclusions, status: None }),
                    borrowed,
                })
            }
        }
    }

    /// Makes the copy, unless an interrupt arrives.
    fn fill(
        &mut self,
        caller: &HostContext,
        interrupts: &Interrupts,
        show: ShowProgress<'_>,
    ) -> Result<(), Refusal> {
        let Some(Own { snapshot, from, exclusions, status }) = &mut self.own else { return Ok(()) };
        // A sandbox cannot build another to run git in.
        if *from == self.source && !is_in_sandbox(caller) {
            *status = Status::read(caller, from);
        }
        snapshot.fill(from, exclusions, &observer(interrupts, show))
    }

    /// Puts the copy, as the run sees it `at`, in `name`, and offers it to nested runs.
    fn lend(&self, env: &mut Environment, name: &str, at: &Path) {
        env.set(name, at);
        env.set(variable_for(&self.source), at);
    }

    /// Call it once every process of the run has exited. Nothing stops it.
    fn conclude(
        self,
        caller: &HostContext,
        show: ShowProgress<'_>,
        warn: &dyn Fn(&str),
    ) -> Result<(), Refusal> {
        let observer = |progress| {
            show(progress);
            true
        };
        let Some(Own { snapshot, status, exclusions, .. }) = self.own else {
            return self.borrowed.map_or(Ok(()), |copy| copy.conclude(&observer));
        };
        let verdict = snapshot.conclude(&observer);
        status
            .and_then(|status| status.warning(caller, &exclusions))
            .iter()
            .for_each(|text| warn(text));
        verdict
    }
}

fn observer(interrupts: &Interrupts, show: ShowProgress<'_>) -> impl Fn(Progress) -> bool + Sync {
    move |progress| {
        show(progress);
        !interrupts.have_arrived()
    }
}

/// The store of a sandbox has another name, so that the session's copies can keep their paths there.
/// A refusal for each kept snapshot whose manifest cannot be read.
pub(crate) fn unreadable_manifests(caller: &HostContext) -> Result<Vec<Refusal>, Refusal> {
    store(caller).unreadable_manifests()
}

fn store(caller: &HostContext) -> Store {
    let name = if is_in_sandbox(caller) { "sandbox-snapshots" } else { "snapshots" };
    Store::at(real_path(&caller.app_dirs.data).join(name))
}

fn is_in_sandbox(caller: &HostContext) -> bool {
    caller.env.non_empty("AIRLOCK_SANDBOX").is_some()
}

fn reserve(caller: &HostContext, from: &Path, source: &Path) -> Result<Snapshot, Refusal> {
    if !from.is_dir() {
        let problem = if from.exists() { "is not a directory" } else { "does not exist" };
        let cause = format!("{from:?} {problem}");
        return Err(Refusal::new(
            records::Code::SnapshotInvalid,
            cause,
            "Name a directory to copy.",
        ));
    }
    store::PrivateDir::create(&caller.app_dirs.data)?;
    store(caller).reserve(&store::random_name()?, source)
}

/// `patterns`, and Airlock's own directories, which hold the copy itself.
fn exclusions(
    caller: &HostContext,
    source: &Path,
    patterns: &[String],
) -> Result<Exclusions, Refusal> {
    Ok(Exclusions::new(patterns)?.and_paths(source, caller.app_dirs.private().map(real_path)))
}

/// The copy that an enclosing run has of `source`, or `source` itself if it is such a copy.
fn lent(env: &Environment, source: &Path) -> Option<PathBuf> {
    let is_lent = env
        .iter()
        .any(|(name, copy)| name.as_bytes().starts_with(LENT.as_bytes()) && copy == source);
    env.non_empty(&variable_for(source)).map(PathBuf::from).or(is_lent.then(|| source.into()))
}

/// A digest, because a sandbox is never told where the original is.
fn variable_for(source: &Path) -> String {
    format!("{LENT}{:.16}", Digest::of(source.as_os_str().as_bytes()).to_string().to_uppercase())
}
