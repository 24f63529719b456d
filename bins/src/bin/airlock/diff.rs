//! `airlock diff`, and the output that `airlock draft diff` shares with it.

use std::path::Path;

use airlock::cli::{DiffArgs, DiffFormatArgs};
use airlock::{Reporter, SUCCESS, print_json, print_lines};
use broker::ProjectHistory;
use checkpoint::Diff;
use host_context::HostContext;
use project::Selection;
use records::Refusal;
use serde_json::{Value, json};

pub(crate) fn show(
    host: HostContext,
    selection: Selection,
    args: DiffArgs,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let mut history = ProjectHistory::open(host, selection, &|line| reporter.alert(line))?;
    history.find_session(args.session.as_deref())?;
    let (session, diff) = history.diff(&history.select(args.session, &args.paths))?;
    if diff.summary.is_empty() && !args.format.json {
        reporter.notice(format!("The session {} changed nothing here.", session.label()));
    }
    print(&diff, json!({ "session": session.id.as_str() }), &args.format, reporter)
}

/// `subject` is a JSON object that says what the diff is of.
pub(crate) fn print(
    diff: &Diff,
    mut subject: Value,
    format: &DiffFormatArgs,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    if format.json {
        if let Some(fields) = subject.as_object_mut() {
            fields.insert("changes".into(), changes_as_json(diff));
            fields.insert("refs".into(), refs_as_json(diff));
        }
        return print_json(&subject);
    }

    if format.stat {
        print_if_any(&diff.stat_lines()?)?;
    } else {
        for patch in diff.patches() {
            print_lines(&patch?)?;
        }
    }
    print_if_any(&diff.summary.git_lines())?;
    for note in &diff.notes {
        reporter.notice(note);
    }
    Ok(SUCCESS)
}

pub(crate) fn print_if_any(lines: &[String]) -> Result<u8, Refusal> {
    if lines.is_empty() { Ok(SUCCESS) } else { print_lines(lines) }
}

fn changes_as_json(diff: &Diff) -> Value {
    let change = |(path, kind): (&Path, checkpoint::ChangeKind)| match path.to_str() {
        Some("") => json!({ "path": ".", "kind": kind.to_string() }),
        Some(text) => json!({ "path": text, "kind": kind.to_string() }),
        None => json!({
            "path": path.to_string_lossy(),
            "path_bytes": path.as_os_str().as_encoded_bytes(),
            "kind": kind.to_string(),
        }),
    };
    diff.summary.files().map(change).collect()
}

fn refs_as_json(diff: &Diff) -> Value {
    let change = |change: &checkpoint::RefChange| {
        json!({
            "repository": change.repository.to_string_lossy(),
            "name": change.name,
            "before": change.before,
            "after": change.after,
        })
    };
    diff.summary.refs.iter().map(change).collect()
}
