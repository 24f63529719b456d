//! `airlock undo`, and the questions that `airlock draft apply` shares with it.

use airlock::cli::UndoArgs;
use airlock::{Reporter, SUCCESS};
use broker::ProjectHistory;
use checkpoint::{Outcome, Proposal};
use host_context::HostContext;
use project::Selection;
use records::{Code, Refusal};

use crate::diff::print_if_any;
use crate::progress::ProgressDisplay;
use crate::prompt;

/// More paths than this would push the first off the screen.
const MAX_LISTED: usize = 30;

pub(crate) fn undo(
    host: HostContext,
    selection: Selection,
    args: UndoArgs,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let mut history = ProjectHistory::open(host, selection, &|line| reporter.alert(line))?;
    history.find_session(args.session.as_deref())?;
    let display = ProgressDisplay::default();
    let agree = |proposal: &Proposal| {
        if args.dry_run {
            return show_dry_run(proposal, reporter).map(|()| false);
        }
        if proposal.is_empty() {
            reporter.notice(format!("There is nothing to undo of {}.", proposal.subject));
            show_notes(&proposal.notes, reporter);
        } else {
            let heading = format!("Undoing {}:", proposal.subject);
            let whole_list = "airlock undo --dry-run";
            let consent = if args.yes { Consent::Given } else { Consent::Ask("Undo this?") };
            confirm(proposal, &heading, whole_list, consent, reporter)?;
        }
        Ok(true)
    };
    let selection = history.select(args.session.clone(), &args.paths);
    match history.undo(&selection, &|progress| display.update(progress), agree)? {
        Some(outcome) => {
            report(outcome, "Undone. Another `airlock undo` takes this back.", reporter)
        }
        None => Ok(SUCCESS),
    }
}

fn show_dry_run(proposal: &Proposal, reporter: Reporter) -> Result<(), Refusal> {
    let verb = if proposal.is_empty() { "There is nothing to undo of" } else { "This would undo" };
    reporter.notice(format!("{verb} {}.", proposal.subject));
    print_if_any(&proposal.files)?;
    print_if_any(&proposal.git)?;
    show_notes(&proposal.notes, reporter);
    if let Some(conflict) = &proposal.conflict {
        reporter.alert(&format!("{}: {}", conflict.code(), conflict.cause()));
    }
    Ok(())
}

/// Whether the user has still to be asked.
#[derive(Clone, Copy)]
pub(crate) enum Consent {
    /// By `--yes`.
    Given,
    Ask(&'static str),
}

/// Shows what would be done, and refuses unless the user agrees. `whole_list` is the command that
/// shows every path.
pub(crate) fn confirm(
    proposal: &Proposal,
    heading: &str,
    whole_list: &str,
    consent: Consent,
    reporter: Reporter,
) -> Result<(), Refusal> {
    let mut lines = vec![heading.to_owned()];
    for list in [&proposal.files, &proposal.git] {
        lines.extend(list.iter().take(MAX_LISTED).map(|line| format!("  {line}")));
        if list.len() > MAX_LISTED {
            lines.push(format!(
                "  and {} more, which `{whole_list}` lists",
                list.len() - MAX_LISTED
            ));
        }
    }
    let Consent::Ask(question) = consent else {
        reporter.notice(lines.join("\n"));
        show_notes(&proposal.notes, reporter);
        return Ok(());
    };
    reporter.show(lines.join("\n"));
    show_notes(&proposal.notes, reporter);
    if let Some(conflict) = &proposal.conflict {
        reporter.alert(&conflict.cause());
    }
    prompt::require_consent(question, Code::NotConfirmed)
}

/// These say what is left undone, so `--quiet` keeps them.
pub(crate) fn show_notes(notes: &[String], reporter: Reporter) {
    for note in notes {
        reporter.show(note);
    }
}

/// Says `done` if any file was changed.
pub(crate) fn report(outcome: Outcome, done: &str, reporter: Reporter) -> Result<u8, Refusal> {
    show_notes(&outcome.notes, reporter);
    if let Some(refusal) = outcome.failure {
        return Err(refusal);
    }
    if outcome.session.is_some() {
        reporter.notice(done);
    }
    Ok(SUCCESS)
}
