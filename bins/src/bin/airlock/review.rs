//! `airlock review`, and the same questions when a session ends.

use airlock::Reporter;
use git_guard::{Decided, ReviewGroup, overview};
use host_context::HostContext;
use project::Selection;
use records::Refusal;
use session_shim::Interrupts;

use crate::ask;
use crate::cli::Review;

/// More notes than this would bury what was done.
const MAX_NOTES: usize = 3;

pub(crate) fn review(
    caller: &HostContext,
    selection: &Selection,
    arguments: &Review,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let found = broker::find_review(caller, selection, &arguments.paths)?;
    broker::tell(&found.report, &|line| reporter.warn(line));
    let groups = found.groups;
    if groups.is_empty() {
        reporter.say("Nothing is set aside.");
        return Ok(0);
    }
    let mut failures = Vec::new();
    if arguments.discard {
        for group in &groups {
            failures.extend(announce(group, group.discard(), "Discarded", reporter));
        }
    } else if arguments.keep {
        for group in &groups {
            print_lines(&group.diffs())?;
            failures.extend(announce(group, group.keep(), "Kept", reporter));
        }
    } else if ask::is_possible() {
        failures = ask_about(&groups, None, reporter);
    } else if arguments.paths.is_empty() {
        print_lines(&overview(&groups))?;
        reporter
            .say("`airlock review PATH` shows whole diffs. Add `--keep` or `--discard` to decide.");
    } else {
        for group in &groups {
            print_lines(&group.diffs())?;
        }
        reporter.say("Add `--keep` to put these back, or `--discard` to drop them.");
    }
    // One that fails does not stop the rest, and the last failure gives the status.
    let last = failures.pop();
    for failure in failures {
        reporter.say(failure);
    }
    last.map_or(Ok(0), Err)
}

/// Asks about the changes that a session is about to set aside.
pub(crate) fn offer(groups: Vec<ReviewGroup>, interrupts: Option<&Interrupts>, reporter: Reporter) {
    if ask::is_possible() {
        for failure in ask_about(&groups, interrupts, reporter) {
            reporter.say(failure);
        }
    }
}

fn ask_about(
    groups: &[ReviewGroup],
    interrupts: Option<&Interrupts>,
    reporter: Reporter,
) -> Vec<Refusal> {
    let mut failures = Vec::new();
    for group in groups {
        match wants_to_keep(group, interrupts, reporter) {
            Some(true) => failures.extend(group.keep().failures),
            Some(false) => {}
            None => break,
        }
    }
    failures
}

/// Returns `None` if the user has left.
fn wants_to_keep(
    group: &ReviewGroup,
    interrupts: Option<&Interrupts>,
    reporter: Reporter,
) -> Option<bool> {
    let name = group.name();
    if !group.is_short() {
        reporter.say(overview(std::slice::from_ref(group)).join("\n"));
        let answer = ask::answer(&format!("Keep {name}? [y/N, or d for the diffs]"), interrupts)?;
        if answer != "d" {
            return Some(ask::is_yes(&answer));
        }
    }
    reporter.say(group.diffs().join("\n"));
    Some(ask::is_yes(&ask::answer(&format!("Keep {name}? [y/N]"), interrupts)?))
}

/// Says what was done, and returns what failed.
fn announce(group: &ReviewGroup, decided: Decided, verb: &str, reporter: Reporter) -> Vec<Refusal> {
    if decided.is_any_done {
        let extent = if decided.failures.is_empty() { "" } else { "part of " };
        reporter.say(format!("{verb} {extent}{}.", group.name()));
    }
    for note in decided.notes.iter().take(MAX_NOTES) {
        reporter.say(note);
    }
    decided.failures
}

fn print_lines(lines: &[String]) -> Result<u8, Refusal> {
    airlock::print(lines.join("\n") + "\n")
}
