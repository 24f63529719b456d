//! Records what a session's sandboxes can write.

use std::path::Path;

use records::Refusal;
use store::{OnceWritable, ProjectState, real_path};

use project::ApprovedProject;

/// Call it before any of the session's sandboxes starts.
pub(crate) fn record_reach(project: &ApprovedProject) -> Result<(), Refusal> {
    let places = &project.host().app_dirs;
    let writable: Vec<&Path> = project.writable().places().collect();
    OnceWritable::add(places, &writable)?;
    // A grant may be a project's directory. Replacing `.git` there must not make it another project.
    for grant in project.config().write_grants() {
        ProjectState::peek(places, &real_path(&grant))?.expect_any_repository()?;
    }
    Ok(())
}
