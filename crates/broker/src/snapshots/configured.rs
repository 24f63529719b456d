//! The snapshots that a session's config declares.

use std::path::{Path, PathBuf};

use config_layers::{Config, Origin, Sourced, VarName};
use confine::{Found, Policy};
use host_context::HostContext;
use records::{Code, Environment, Refusal};
use session_shim::{Interrupts, Launch};
use snapshot::Exclusions;
use store::real_path;

use super::{Frozen, ShowProgress, exclusions, store};
use project::ApprovedProject;
use project::is_session_tmp;

/// Where copies go when a grant shows the directory that holds their store, which is hidden.
const MOVED: &str = "/.airlock/snapshots";

#[derive(Debug)]
pub(crate) struct Configured {
    caller: HostContext,
    copies: Vec<Frozen>,
}

impl Configured {
    /// Reserves each copy, and shows it to the agent. `hidden` is what no sandbox may read.
    pub(crate) fn decide(
        project: &ApprovedProject,
        hidden: &[PathBuf],
        Launch { policy, env, .. }: &mut Launch,
    ) -> Result<Self, Refusal> {
        let (caller, mut copies) = (project.host(), Vec::new());
        for (name, declared) in &project.config().snapshots {
            let Sourced { value: snapshot, origin } = declared;
            check_variable(env, &snapshot.env, origin)?;
            let source = admit(project, hidden, declared)?;
            let exclusions = exclusions(caller, &source, &snapshot.exclude).map_err(|refusal| {
                origin.refuse(refusal.code(), refusal.cause(), "Correct `exclude`.")
            })?;
            let exclusions = and_hidden(exclusions, project, &source)
                .and_paths(&source, hidden.iter().map(|path| real_path(path)));
            // The variable that offers a copy may have been set by the project, through direnv.
            let is_beyond_reach = |copy: &Path| {
                confine::resolve(copy).is_ok_and(|place| {
                    place.real == copy && project.writable().influence(&place).is_none()
                })
            };
            let frozen = Frozen::decide(caller, source, exclusions, is_beyond_reach)?;
            let at = show(project, policy, (&frozen.path, snapshot.writable), name.as_str());
            frozen.lend(env, snapshot.env.as_str(), &at);
            copies.push(frozen);
        }
        Ok(Self { caller: caller.clone(), copies })
    }

    pub(crate) fn fill(
        &mut self,
        interrupts: &Interrupts,
        show: ShowProgress<'_>,
    ) -> Result<(), Refusal> {
        self.copies.iter_mut().try_for_each(|frozen| frozen.fill(&self.caller, interrupts, show))
    }

    /// Call it once the sandbox is dead. Returns a refusal for each copy that has changed.
    pub(crate) fn conclude(self, show: ShowProgress<'_>, warn: &dyn Fn(&str)) -> Vec<Refusal> {
        let verdicts =
            self.copies.into_iter().map(|frozen| frozen.conclude(&self.caller, show, warn));
        verdicts.filter_map(Result::err).collect()
    }
}

/// If the granted real path `path` is in a copy, shows it read-only, though the store is hidden.
pub(crate) fn show_granted(
    project: &ApprovedProject,
    policy: &mut Policy,
    path: &Path,
) -> Result<bool, Refusal> {
    let store = store(project.host());
    let Some(copy) = store.copy_holding(path).filter(|_| !store_is_in_sight(project, path)) else {
        return Ok(false);
    };
    let snapshot = store.open(copy)?;
    if let Some(hidden) =
        snapshot.first_excluded(&and_hidden(Exclusions::default(), project, snapshot.source()))
    {
        let cause = format!("{copy:?} is granted, and has a copy of {hidden:?}, which is hidden");
        return Err(Refusal::new(
            Code::ConfigInvalid,
            cause,
            "Make the snapshot with `--exclude`.",
        ));
    }
    show(project, policy, (path, false), "");
    Ok(true)
}

/// Adds the rules for what no sandbox may read. They hold for a copy, whatever its source has now.
fn and_hidden(mut exclusions: Exclusions, project: &ApprovedProject, source: &Path) -> Exclusions {
    let mut paths: Vec<PathBuf> = crate::sandbox::secret_files(project.config()).collect();
    for rule in &project.config().agent.hide {
        paths.push(rule.value.spelled());
        let pattern = rule.value.resolved(real_path);
        if pattern.may_concern(source) {
            let source = source.to_owned();
            let covers_all = pattern.covers(&source);
            exclusions = exclusions
                .and_matching(move |path| covers_all || pattern.names(&source.join(path)));
        }
    }
    exclusions.and_paths(source, paths.iter().map(|path| real_path(path)))
}

/// What `why` says of a real path in a snapshot's source.
pub(crate) fn explain(config: &Config, path: &Path) -> Option<String> {
    let (name, snapshot) =
        config.snapshots.iter().find(|(_, it)| path.starts_with(real_path(&it.value.path)))?;
    let variable = &snapshot.value.env;
    Some(format!(
        "{path:?} is denied: it is in the original of `[snapshots.{name}]`. The copy is at ${variable}."
    ))
}

/// Returns where the sandbox finds the copy: at its own path where that can be, so that a path
/// which a wrapping script has expanded still works.
fn show(
    project: &ApprovedProject,
    policy: &mut Policy,
    (copy, writable): (&Path, bool),
    name: &str,
) -> PathBuf {
    let store = store(project.host());
    let at = match store_is_in_sight(project, copy) {
        true => Path::new(MOVED).join(name).join(copy.file_name().unwrap_or_default()),
        false => copy.to_owned(),
    };
    if at.starts_with(store.path()) {
        // Or the way to each copy would be left in the private home.
        policy.temporary(store.path());
    }
    match copy.is_dir() {
        true => policy.share(&at, copy, writable, None::<&str>),
        false => policy.alias(&at, copy),
    };
    at
}

fn store_is_in_sight(project: &ApprovedProject, copy: &Path) -> bool {
    let store = store(project.host());
    grants(project).any(|grant| copy.starts_with(&grant) && store.copy_holding(&grant).is_none())
}

/// The real path of every place that a sandbox of the session is granted.
fn grants(project: &ApprovedProject) -> impl Iterator<Item = PathBuf> {
    let listed = project.config().all_grants().into_iter().filter(|grant| !is_session_tmp(grant));
    listed.map(|grant| real_path(&grant)).chain(project.writable().places().map(Path::to_owned))
}

/// The source's real path, if no sandbox sees it or has chosen it.
fn admit(
    project: &ApprovedProject,
    hidden: &[PathBuf],
    Sourced { value: snapshot, origin }: &Sourced<config_layers::Snapshot>,
) -> Result<PathBuf, Refusal> {
    let (path, place) = (&snapshot.path, project.writable().resolve_safely(&snapshot.path)?);
    let overlaps =
        |other: &PathBuf| place.real.starts_with(other) || other.starts_with(&place.real);
    let private = project.host().app_dirs.private().map(real_path);
    let mut hidden = hidden.iter().map(|path| real_path(path)).chain(private);
    let (cause, remedy) = if place.found != Found::Directory {
        (format!("{path:?} is not a directory that exists"), "Create it, or correct `path`.")
    } else if let Some(grant) = grants(project).find(overlaps) {
        (
            format!("{path:?} overlaps {grant:?}, so a sandbox would see the original"),
            "Keep the source outside the project and every grant, or use `airlock snapshot run`.",
        )
    } else if let Some(rule) = hidden.find(|rule| place.real.starts_with(rule)) {
        (format!("{path:?} lies in {rule:?}, which is hidden"), "Snapshot something else.")
    } else {
        return Ok(place.real);
    };
    Err(origin.refuse(Code::ConfigInvalid, cause, remedy))
}

fn check_variable(env: &Environment, variable: &VarName, origin: &Origin) -> Result<(), Refusal> {
    if env.get(variable.as_str()).is_some() || variable.as_str().starts_with("AIRLOCK_") {
        let cause = format!("{variable} is already set for the agent");
        return Err(origin.refuse(Code::ConfigInvalid, cause, "Give the snapshot another `env`."));
    }
    Ok(())
}
