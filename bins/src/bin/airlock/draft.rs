//! `airlock draft`.

use airlock::cli::{ApplyArgs, DiscardArgs, DraftCommand, FormatArgs};
use airlock::{Reporter, SUCCESS, print_json};
use broker::{ListedDraft, ProjectHistory, rfc3339};
use checkpoint::{ApplyOptions, OnConflict, Parts, Proposal};
use host_context::HostContext;
use project::Selection;
use records::{Code, Refusal};
use serde_json::{Value, json};
use snapshot::ShowProgress;

use crate::progress::ProgressDisplay;
use crate::undo::{self, Consent};
use crate::{diff, prompt};

pub(crate) fn dispatch(
    host: HostContext,
    selection: Selection,
    command: DraftCommand,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let history = ProjectHistory::open(host, selection, &|line| reporter.alert(line))?;
    let display = ProgressDisplay::default();
    let show_progress: ShowProgress<'_> = &|progress| display.update(progress);
    match command {
        DraftCommand::List(args) => list(&history, &args, reporter),
        DraftCommand::Diff { name, format } => {
            let changes = history.draft_diff(&name, show_progress)?;
            if changes.summary.is_empty() && !format.json {
                reporter.notice(format!("The draft {name} has nothing to apply."));
            }
            diff::print(&changes, json!({ "draft": name.as_str() }), &format, reporter)
        }
        DraftCommand::Apply(args) => apply(&history, &args, show_progress, reporter),
        DraftCommand::Discard(args) => discard(&history, &args, show_progress, reporter),
    }
}

fn list(history: &ProjectHistory, args: &FormatArgs, reporter: Reporter) -> Result<u8, Refusal> {
    let drafts = history.drafts()?;
    if args.json {
        return print_json(&json!({ "drafts": drafts.iter().map(as_json).collect::<Value>() }));
    }
    if drafts.is_empty() {
        reporter.notice("This project has no draft. `airlock run --draft NAME` makes one.");
    }
    let width = drafts.iter().map(|draft| draft.info.name.as_str().len()).max().unwrap_or(0);
    let mut lines = Vec::new();
    for ListedDraft { info, is_running } in &drafts {
        let mut line = format!("{:<width$}  made {:.19}Z", info.name, rfc3339(info.created));
        if info.is_applied {
            line += ", applied";
        }
        if *is_running {
            line += ", running";
        }
        lines.push(line);
    }
    diff::print_if_any(&lines)
}

fn as_json(ListedDraft { info, is_running }: &ListedDraft) -> Value {
    json!({
        "name": info.name.as_str(),
        "created": rfc3339(info.created),
        "applied": info.is_applied,
        "running": is_running,
        "path": info.path.to_string_lossy(),
    })
}

fn apply(
    history: &ProjectHistory,
    args: &ApplyArgs,
    show_progress: ShowProgress<'_>,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let name = &args.name;
    let options = ApplyOptions {
        on_conflict: if args.markers { OnConflict::Mark } else { OnConflict::Refuse },
        parts: if args.files_only {
            Parts::FilesOnly
        } else if args.commits_only {
            Parts::CommitsOnly
        } else {
            Parts::All
        },
    };
    let agree = |proposal: &Proposal| {
        if proposal.is_empty() {
            reporter.notice(format!("The draft {name} has nothing to apply."));
            undo::show_notes(&proposal.notes, reporter);
            return Ok(());
        }
        let heading = format!("Applying {}:", proposal.subject);
        let whole_list = format!("airlock draft diff {name} --stat");
        let consent = if args.yes { Consent::Given } else { Consent::Ask("Apply this?") };
        undo::confirm(proposal, &heading, &whole_list, consent, reporter)
    };
    let outcome =
        history.apply_draft(name, options, show_progress, &|line| reporter.alert(line), agree)?;
    undo::report(
        outcome,
        "Applied. `airlock undo` takes the files back, and the draft is kept.",
        reporter,
    )
}

fn discard(
    history: &ProjectHistory,
    args: &DiscardArgs,
    show_progress: ShowProgress<'_>,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let name = &args.name;
    let agree = || {
        if args.yes {
            return Ok(());
        }
        match history.draft_diff(name, show_progress) {
            Ok(changes) if changes.summary.is_empty() => {
                reporter.show(format!("The draft {name} has nothing to apply."));
                undo::show_notes(&changes.notes, reporter);
            }
            Ok(_) => reporter.show(format!(
                "The draft {name} has work that is not in the project. `airlock draft diff {name}` shows it."
            )),
            Err(refusal) => reporter.alert(&format!("what the draft holds is unknown: {}", refusal.cause())),
        }
        prompt::require_consent("Delete it for good?", Code::NotConfirmed)
    };
    history.discard_draft(name, agree)?;
    reporter.notice(format!("Discarded the draft {name}."));
    Ok(SUCCESS)
}
