//! Records what a session's sandboxes can write.

use std::path::Path;

use records::Refusal;
use store::{OnceWritable, ProjectState};

use crate::ApprovedProject;
use crate::caller::real;

/// Call it before any of the session's sandboxes starts.
pub(crate) fn record_reach(project: &ApprovedProject) -> Result<(), Refusal> {
    let places = &project.caller.places;
    let writable: Vec<&Path> = project.writable.places().collect();
    OnceWritable::add(places, &writable)?;
    // A grant may be a project's directory. Replacing `.git` there must not make it another project.
    for grant in project.config.write_grants() {
        ProjectState::peek(places, &real(&grant))?.expect_any_repository()?;
    }
    Ok(())
}
