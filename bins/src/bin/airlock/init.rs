//! `airlock init`.

use airlock::cli::InitArgs;
use airlock::{Reporter, SUCCESS};
use host_context::HostContext;
use project::{Project, Selection, StarterConfig, Suggestion};
use records::{Refusal, escape};

use crate::offer::{self, Answers};
use crate::prompt;

pub(crate) fn init(
    host: &HostContext,
    selection: &Selection,
    args: &InitArgs,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    if args.mirrors {
        let suggestions = Project::read(host.clone(), selection)?.hosts_to_offer()?;
        if suggestions.is_empty() {
            reporter.notice("The config has every registry that was found.");
        }
        offer::save(host, selection, &ask(&suggestions, reporter), reporter)?;
        return Ok(SUCCESS);
    }

    let starter = StarterConfig::new(host, selection)?;
    let mut answers = ask(&starter.suggested_hosts, reporter);
    let path = starter.write(&std::mem::take(&mut answers.allowed))?;
    reporter.notice(format!("Wrote {path:?}. Edit it, then approve it with `airlock trust`."));
    // A `never` and a route for a token are the user's own, so they stay out of the team's file.
    offer::save(host, selection, &answers, reporter)?;
    Ok(SUCCESS)
}

/// Asks about the hosts. With no terminal it shows what could be allowed, and allows nothing.
fn ask(suggestions: &[Suggestion], reporter: Reporter) -> Answers {
    if prompt::can_ask() {
        return offer::ask(suggestions, reporter);
    }
    for Suggestion { host, reason, tokens_asked_by_project, .. } in suggestions {
        reporter.notice(escape(&format!("You may want to allow {host} ({reason}).")));
        if !tokens_asked_by_project.is_empty() {
            reporter
                .notice("Only the project's files send that token there. Check the host first.");
        }
    }
    let mirrors: Vec<_> = suggestions.iter().filter_map(|it| it.mirror.clone()).collect();
    if let Some(text) = config_layers::with_mirrors("", &mirrors).filter(|text| !text.is_empty()) {
        reporter.notice(
            "To have your registries, run `airlock init --mirrors` on a terminal, or put this in airlock.local.toml:",
        );
        for line in text.lines() {
            reporter.notice(escape(line));
        }
    }
    Answers::default()
}
