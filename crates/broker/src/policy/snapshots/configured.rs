//! The snapshots that a session's config declares.

use std::path::{Path, PathBuf};

use config_layers::{Config, Origin, Snapshot, Sourced, VarName};
use confine::{Backend, Found};
use host_context::HostContext;
use project::ApprovedProject;
use records::{Code, Environment, Refusal};
use session_shim::{Interrupts, Launch};
use snapshot::ShowProgress;
use store::real_path;

use super::copy::RunCopy;
use super::mounts::{CopyMount, exclude_hidden, real_grants};
use super::storage::exclusions;

/// The copies of a session's `[snapshots]`.
#[derive(Debug)]
pub(crate) struct ConfiguredSnapshots {
    host: HostContext,
    backend: Backend,
    copies: Vec<RunCopy>,
}

impl ConfiguredSnapshots {
    /// Reserves each copy, and shows it in the agent's `launch`. `hidden` is what no sandbox may read.
    pub(crate) fn plan(
        project: &ApprovedProject,
        hidden: &[PathBuf],
        launch: &mut Launch,
    ) -> Result<Self, Refusal> {
        let host = project.host();
        let mut copies = Vec::new();
        for (name, declared) in &project.config().snapshots {
            let Sourced { value: snapshot, origin } = declared;
            check_variable_is_free(&launch.env, &snapshot.env, origin)?;
            let source = check_source(project, hidden, declared)?;

            let listed = exclusions(host, &source, &snapshot.exclude).map_err(|refusal| {
                origin.refuse(refusal.code(), refusal.cause(), "Correct `exclude`.")
            })?;
            let excluded = exclude_hidden(listed, project, &source)
                .and_paths(&source, hidden.iter().map(|path| real_path(path)));

            // The variable that offers an outer copy may have been set by the project, with direnv.
            let is_trusted = |copy: &Path| {
                confine::resolve(copy).is_ok_and(|resolved| {
                    resolved.real == copy
                        && project.writable().controlling_path(&resolved).is_none()
                })
            };
            let copy = RunCopy::plan(host, source, excluded, is_trusted)?;

            let mount = CopyMount {
                path: copy.path(),
                name: name.as_str(),
                is_writable: snapshot.writable,
            };
            let seen_at = mount.add_to(project, &mut launch.policy);
            copy.export(&mut launch.env, snapshot.env.as_str(), &seen_at);
            copies.push(copy);
        }
        Ok(Self { host: host.clone(), backend: project.config().chosen_backend(), copies })
    }

    /// Makes each copy, unless an interrupt arrives.
    pub(crate) fn fill(
        &mut self,
        interrupts: &Interrupts,
        show: ShowProgress<'_>,
    ) -> Result<(), Refusal> {
        for copy in &mut self.copies {
            copy.fill(&self.host, self.backend, interrupts, show)?;
        }
        Ok(())
    }

    /// Returns a refusal for each copy that has changed. Call it once the sandbox is dead.
    pub(crate) fn verify(self, show: ShowProgress<'_>, warn: &dyn Fn(&str)) -> Vec<Refusal> {
        let mut changed = Vec::new();
        for copy in self.copies {
            if let Err(refusal) = copy.verify(&self.host, show, warn) {
                changed.push(refusal);
            }
        }
        changed
    }
}

/// What `airlock why` says of a real path, if it is in a snapshot's source.
pub(crate) fn explain_source_path(config: &Config, path: &Path) -> Option<String> {
    for (name, snapshot) in &config.snapshots {
        if path.starts_with(real_path(&snapshot.value.path)) {
            let variable = &snapshot.value.env;
            return Some(format!(
                "{path:?} is denied: it is in the original of `[snapshots.{name}]`. The copy is at ${variable}."
            ));
        }
    }
    None
}

/// Returns the source's real path. It refuses one that a sandbox sees, or could have chosen.
fn check_source(
    project: &ApprovedProject,
    hidden: &[PathBuf],
    declared: &Sourced<Snapshot>,
) -> Result<PathBuf, Refusal> {
    let path = &declared.value.path;
    let refuse = |cause: String, remedy| declared.origin.refuse(Code::ConfigInvalid, cause, remedy);

    let resolved = project.writable().resolve_safely(path)?;
    if resolved.found != Found::Directory {
        let cause = format!("{path:?} is not a directory that exists");
        return Err(refuse(cause, "Create it, or correct `path`."));
    }
    let source = resolved.real;

    for grant in real_grants(project) {
        if source.starts_with(&grant) || grant.starts_with(&source) {
            return Err(refuse(
                format!("{path:?} overlaps {grant:?}, so a sandbox would see the original"),
                "Keep the source outside the project and every grant, or use `airlock snapshot run`.",
            ));
        }
    }

    let own_directories = project.host().app_dirs.private_paths();
    for hidden in hidden.iter().map(PathBuf::as_path).chain(own_directories).map(real_path) {
        if source.starts_with(&hidden) {
            let cause = format!("{path:?} lies in {hidden:?}, which is hidden");
            return Err(refuse(cause, "Snapshot something else."));
        }
    }
    Ok(source)
}

fn check_variable_is_free(
    env: &Environment,
    variable: &VarName,
    origin: &Origin,
) -> Result<(), Refusal> {
    if env.get(variable.as_str()).is_some() || variable.as_str().starts_with("AIRLOCK_") {
        let cause = format!("{variable} is already set for the agent");
        return Err(origin.refuse(Code::ConfigInvalid, cause, "Give the snapshot another `env`."));
    }
    Ok(())
}
