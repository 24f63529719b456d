//! `airlock allow`, and offering hosts to the user.

use airlock::cli::AllowArgs;
use airlock::{Reporter, SUCCESS};
use host_context::HostContext;
use project::{LocalFileApproval, Project, SavedHosts, Selection};
use records::{Code, HostPattern, Refusal, escape};

use crate::prompt;

/// A host to offer to the user, and the reason for offering it.
pub(crate) type Suggestion = (HostPattern, String);

pub(crate) fn allow(
    host: &HostContext,
    selection: &Selection,
    args: &AllowArgs,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let pattern: HostPattern = args.host.parse().map_err(|error| {
        let remedy = "Give a host such as example.com, *.example.com or db.example.com:5432.";
        Refusal::new(Code::ConfigInvalid, format!("{:?}: {error}", args.host), remedy)
    })?;
    if args.save {
        let saved = Project::save_allowed_hosts(host, selection, std::slice::from_ref(&pattern))?;
        report_saved(saved, reporter);
    }

    let session_count = broker::allow_now(host, selection, &pattern)?;
    match session_count {
        0 if !args.save => {
            let cause = "this project has no session running";
            let remedy = "Add `--save` to allow it in the next one.";
            return Err(Refusal::new(Code::SessionInvalid, cause, remedy));
        }
        0 => {}
        1 => reporter.notice(format!("{pattern} is allowed in the running session.")),
        _ => reporter.notice(format!("{pattern} is allowed in {session_count} running sessions.")),
    }
    Ok(SUCCESS)
}

/// Asks about each host in turn, and returns those that the user wants.
pub(crate) fn choose(suggestions: &[Suggestion], reporter: Reporter) -> Vec<HostPattern> {
    let mut chosen = Vec::new();
    if suggestions.is_empty() || !prompt::can_ask() {
        return chosen;
    }
    reporter.show("An agent can send what it reads to any host that you allow.");
    for (pattern, reason) in suggestions {
        if prompt::confirm(&escape(&format!("Allow {pattern} ({reason})?"))) {
            chosen.push(pattern.clone());
        }
    }
    chosen
}

/// Asks about each host, and saves those that the user wants. A failure is printed, and stops nothing.
pub(crate) fn offer(
    host: &HostContext,
    selection: &Selection,
    suggestions: &[Suggestion],
    reporter: Reporter,
) {
    // Any other selection reads no `airlock.local.toml`, where they would be saved.
    if !matches!(selection, Selection::Discover) {
        return;
    }
    let chosen = choose(suggestions, reporter);
    if chosen.is_empty() {
        return;
    }
    match Project::save_allowed_hosts(host, selection, &chosen) {
        Ok(saved) => report_saved(saved, reporter),
        Err(refusal) => reporter.error(&refusal),
    }
}

/// Offers the hosts that the project seems to need, unless they have been offered before.
pub(crate) fn offer_at_first_run(host: &HostContext, selection: &Selection, reporter: Reporter) {
    if !matches!(selection, Selection::Discover) || !prompt::can_ask() {
        return;
    }
    match Project::read(host.clone(), selection).and_then(Project::hosts_to_offer_once) {
        Ok(suggestions) => offer(host, selection, &suggestions, reporter),
        // If the project cannot be used, the session itself will say why.
        Err(refusal) => tracing::debug!(code = ?refusal.code(), "offered no hosts"),
    }
}

fn report_saved(saved: SavedHosts, reporter: Reporter) {
    reporter.notice(match saved.approval {
        LocalFileApproval::Approved => "Saved in airlock.local.toml.",
        LocalFileApproval::Unapproved => {
            "Saved in airlock.local.toml. It has other changes too, so review it with `airlock trust`."
        }
    });
    if let Some(failure) = saved.gitignore_failure {
        reporter.alert(&format!(
            "{}. Add airlock.local.toml to .gitignore yourself, so that it is not committed.",
            failure.cause()
        ));
    }
}
