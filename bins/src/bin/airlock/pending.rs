//! `airlock pending` and `airlock refuse`.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::time::Duration;

use airlock::cli::{PendingArgs, RefuseArgs};
use airlock::{Reporter, SUCCESS};
use broker::{Attendance, FeedEvent, Pending, PendingRequest, Reach, RequestFeed, RequestId};
use host_context::HostContext;
use records::Refusal;
use serde_json::json;

use crate::hosts::report_saved;
use crate::prompt::{self, Keyboard};
use crate::request_text::describe;

/// The pause after a request is withdrawn. A key that was meant for it must not answer the next.
const PAUSE_AFTER_WITHDRAWAL: Duration = Duration::from_millis(1500);
/// Ctrl-C and Ctrl-D, which the terminal passes on as keys.
const QUIT_KEYS: &[u8] = b"q\x03\x04";

pub(crate) fn show(
    host: &HostContext,
    args: &PendingArgs,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    if args.follow && !args.json && prompt::can_ask() {
        return answer_by_key(host, reporter);
    }
    if args.follow {
        return print_as_they_come(host, args);
    }

    let pending = Pending::find(host)?;
    if let Some(id) = &args.body {
        return print_body(&pending.get(id)?.whole_body(host)?);
    }
    if args.json {
        return airlock::print_json(&json!(pending));
    }
    for id in &pending.unresponsive {
        reporter.warn(&format!("the session {id} does not answer; it may be suspended"));
    }
    let mut lines = Vec::new();
    for request in &pending.requests {
        lines.extend(describe_with_commands(request));
    }
    if lines.is_empty() {
        lines.push("Nothing is waiting.".into());
    }
    airlock::print_escaped(&lines)
}

pub(crate) fn refuse(
    host: &HostContext,
    args: &RefuseArgs,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let pending = Pending::find(host)?;
    let mut failures = Vec::new();
    for id in &args.ids {
        match pending.get(id).and_then(|request| request.refuse(host)) {
            Ok(()) => reporter.notice(format!("Refused {id}.")),
            Err(refusal) => failures.push(refusal),
        }
    }
    reporter.finish_with(failures)?;
    Ok(SUCCESS)
}

pub(crate) fn approve(
    host: &HostContext,
    request: &PendingRequest,
    reach: Reach,
    reporter: Reporter,
) -> Result<(), Refusal> {
    let approved = request.approve(host, reach)?;
    for saved in &approved.saved {
        report_saved(saved, host, reporter);
    }
    reporter.notice(format!("Allowed {}.", request.id));
    for note in &approved.notes {
        reporter.alert(note);
    }
    Ok(())
}

fn describe_with_commands(request: &PendingRequest) -> Vec<String> {
    let mut lines = describe(request);
    lines.push(format!("Answer with `airlock allow {0}` or `airlock refuse {0}`.", request.id));
    lines.push(String::new());
    lines
}

fn print_body(body: &[u8]) -> Result<u8, Refusal> {
    if !io::stdout().is_terminal() {
        return airlock::print_bytes(body);
    }
    let lines: Vec<_> = body.split(|byte| *byte == b'\n').map(records::escape_bytes).collect();
    airlock::print_escaped(&lines)
}

/// Prints each request once. As JSON, each line has the whole list, after each change.
fn print_as_they_come(host: &HostContext, args: &PendingArgs) -> Result<u8, Refusal> {
    let mut feed = RequestFeed::open(host, Attendance::Unattended)?;
    let mut printed = Vec::new();
    loop {
        feed.wait(None)?;
        let requests = feed.requests();
        if !args.json {
            for request in requests.iter().filter(|request| !printed.contains(*request)) {
                airlock::print_escaped(&describe_with_commands(request))?;
            }
        } else if requests != printed {
            airlock::print(
                records::ascii_json(&json!({ "requests": requests }).to_string()) + "\n",
            )?;
        }
        printed = requests;
    }
}

fn answer_by_key(host: &HostContext, reporter: Reporter) -> Result<u8, Refusal> {
    let mut feed = RequestFeed::open(host, Attendance::Attended)?;
    let keyboard = Keyboard::take()?;
    reporter.show("Waiting for requests. `q` quits.");
    // A session's list may still have a request just after it was answered.
    let mut answered: Vec<RequestId> = Vec::new();
    let mut shown: Option<PendingRequest> = None;
    loop {
        let event = feed.wait(Some(io::stdin().as_fd()))?;
        if event == FeedEvent::Input {
            let Some(key) = keyboard.read_key().filter(|key| !QUIT_KEYS.contains(key)) else {
                return Ok(SUCCESS);
            };
            if let Some(request) = shown.take_if(|request| answer(host, request, key, reporter)) {
                answered.push(request.id);
            }
        }

        let requests = feed.requests();
        answered.retain(|id| requests.iter().any(|request| request.id == *id));
        if let Some(gone) = shown.take_if(|request| !requests.contains(request)) {
            reporter.show(format!("{} is no longer waiting.", gone.id));
            std::thread::sleep(PAUSE_AFTER_WITHDRAWAL);
        }
        if shown.is_none() {
            shown = feed.requests().into_iter().find(|request| !answered.contains(&request.id));
            if let Some(request) = &shown {
                keyboard.discard_typed_keys()?;
                reporter.show(format!("\n{}\n{}", describe(request).join("\n"), question(request)));
            }
        }
    }
}

/// A long body pushes the start of a request off the screen, so the question says what it is about.
fn question(request: &PendingRequest) -> String {
    let save = if request.kind.is_single() { "" } else { ", [s]ave for later sessions too" };
    format!("Let it {}? [y]es{save}, [n]o", request.kind.action())
}

/// Returns whether `key` has answered the request.
fn answer(host: &HostContext, request: &PendingRequest, key: u8, reporter: Reporter) -> bool {
    let outcome = match key.to_ascii_lowercase() {
        b'y' => approve(host, request, Reach::Running, reporter),
        b's' if !request.kind.is_single() => approve(host, request, Reach::Project, reporter),
        b'n' => request.refuse(host).map(|()| reporter.notice(format!("Refused {}.", request.id))),
        _ => return false,
    };
    if let Err(refusal) = &outcome {
        reporter.error(refusal);
        reporter.show(question(request));
    }
    outcome.is_ok()
}
