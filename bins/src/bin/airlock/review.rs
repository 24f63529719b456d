//! `airlock review`, and the same questions when a session ends.

use airlock::cli::ReviewArgs;
use airlock::{Reporter, SUCCESS, print_lines};
use git_guard::{ReviewGroup, ReviewOutcome, overview};
use host_context::HostContext;
use project::Selection;
use records::Refusal;
use session_shim::Interrupts;

use crate::prompt;

/// More notes than this would bury what was done.
const MAX_NOTES: usize = 3;

/// What the user has said about one group of changes.
enum Answer {
    Keep,
    LeaveAside,
    /// The user has interrupted, or the terminal has closed.
    Gone,
}

pub(crate) fn review(
    host: &HostContext,
    selection: &Selection,
    args: &ReviewArgs,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let found = broker::find_review(host, selection, &args.paths)?;
    broker::show_report(&found.report, &|line| reporter.alert(line));
    let groups = found.groups;
    if groups.is_empty() {
        reporter.notice("Nothing is set aside.");
        return Ok(SUCCESS);
    }

    // A group that fails does not stop the rest.
    let mut failures = Vec::new();
    if args.discard {
        for group in &groups {
            failures.extend(announce(group, group.discard(), "Discarded", reporter));
        }
    } else if args.keep {
        for group in &groups {
            print_lines(&group.diffs())?;
            failures.extend(announce(group, group.keep(), "Kept", reporter));
        }
    } else if prompt::can_ask() {
        failures = ask_about_each(&groups, None, reporter);
    } else if args.paths.is_empty() {
        print_lines(&overview(&groups))?;
        reporter.notice(
            "`airlock review PATH` shows whole diffs. Add `--keep` or `--discard` to decide.",
        );
    } else {
        for group in &groups {
            print_lines(&group.diffs())?;
        }
        reporter.notice("Add `--keep` to put these back, or `--discard` to drop them.");
    }
    reporter.finish_with(failures)?;
    Ok(SUCCESS)
}

/// Asks about the changes that a session is about to set aside.
pub(crate) fn offer(groups: Vec<ReviewGroup>, interrupts: Option<&Interrupts>, reporter: Reporter) {
    if prompt::can_ask() {
        for failure in ask_about_each(&groups, interrupts, reporter) {
            reporter.error(&failure);
        }
    }
}

/// Keeps each group that the user wants, and returns what failed.
fn ask_about_each(
    groups: &[ReviewGroup],
    interrupts: Option<&Interrupts>,
    reporter: Reporter,
) -> Vec<Refusal> {
    let mut failures = Vec::new();
    for group in groups {
        match ask_about(group, interrupts, reporter) {
            Answer::Keep => failures.extend(group.keep().failures),
            Answer::LeaveAside => {}
            Answer::Gone => break,
        }
    }
    failures
}

/// Shows a short group's diffs at once, and a long group's only if the user asks for them.
fn ask_about(group: &ReviewGroup, interrupts: Option<&Interrupts>, reporter: Reporter) -> Answer {
    let name = group.name();
    if !group.is_short() {
        reporter.show(overview(std::slice::from_ref(group)).join("\n"));
        let question = format!("Keep {name}? [y/N, or d for the diffs]");
        let typed = prompt::read_answer(&question, interrupts);
        if typed.as_deref() != Some("d") {
            return Answer::from_typed(typed);
        }
    }
    reporter.show(group.diffs().join("\n"));
    Answer::from_typed(prompt::read_answer(&format!("Keep {name}? [y/N]"), interrupts))
}

impl Answer {
    fn from_typed(typed: Option<String>) -> Self {
        match typed {
            Some(typed) if prompt::is_yes(&typed) => Self::Keep,
            Some(_) => Self::LeaveAside,
            None => Self::Gone,
        }
    }
}

/// Says what was done, and returns what failed.
fn announce(
    group: &ReviewGroup,
    outcome: ReviewOutcome,
    verb: &str,
    reporter: Reporter,
) -> Vec<Refusal> {
    if outcome.is_any_done {
        let extent = if outcome.failures.is_empty() { "" } else { "part of " };
        reporter.notice(format!("{verb} {extent}{}.", group.name()));
    }
    // A note may say where the user's own version of a file has gone.
    for note in outcome.notes.iter().take(MAX_NOTES) {
        reporter.show(note);
    }
    outcome.failures
}
