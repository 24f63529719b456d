//! Shows the user what the guard has found.

use std::path::Path;

use git_guard::{Report, ReviewGroup};
use platform::has_lost_its_reader;
use project::ApprovedProject;
use records::Refusal;
use session_shim::Interrupts;

use super::spec::guard_host;

/// Asks the user about changes before they are set aside. It must stop when an interrupt arrives.
pub type AskAbout<'a> = &'a dyn Fn(Vec<ReviewGroup>, Option<&Interrupts>);

/// Shows a report through `warn`, which must write to standard error. If nobody can read that any
/// more, the next session shows it again.
pub fn show_report(report: &Report, warn: &dyn Fn(&str)) {
    let lines = report.lines();
    for line in &lines {
        warn(line);
    }
    if !lines.is_empty()
        && !has_lost_its_reader(std::io::stderr())
        && let Err(refusal) = report.mark_as_shown()
    {
        warn(&refusal.cause());
    }
}

/// Checks what killed sessions have left wherever a session of `project` may write.
pub(crate) fn check_abandoned_sessions(
    project: &ApprovedProject,
    ask: Option<AskAbout<'_>>,
    warn: &dyn Fn(&str),
) -> Result<(), Refusal> {
    let _phase = tracing::debug_span!("check abandoned sessions").entered();
    let mut host = guard_host(project.host());
    host.backend = Some(project.config().chosen_backend());
    let writable: Vec<&Path> = project.writable().session_paths().collect();
    let report = match ask {
        Some(ask) => {
            git_guard::check_abandoned_trees(&host, &writable, Some(&|groups| ask(groups, None)))?
        }
        None => git_guard::check_abandoned_trees(&host, &writable, None)?,
    };
    show_report(&report, warn);
    Ok(())
}
