//! `airlock trust`.

use airlock::cli::TrustArgs;
use airlock::{Reporter, SUCCESS};
use host_context::HostContext;
use project::{Project, Selection};
use records::Refusal;

use crate::prompt;

const NOTHING_PENDING: &str = "Everything here is approved.";

pub(crate) fn trust(
    host: HostContext,
    selection: &Selection,
    args: &TrustArgs,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let project = Project::read(host, selection)?;
    if args.revoke {
        revoke(project, reporter)?;
    } else if args.status {
        project.approved()?;
        reporter.notice(NOTHING_PENDING);
    } else {
        approve(project, args, reporter)?;
    }
    Ok(SUCCESS)
}

fn revoke(project: Project, reporter: Reporter) -> Result<(), Refusal> {
    let revoked = project.revoke()?;
    for path in &revoked {
        reporter.notice(format!("{path:?} is no longer approved."));
    }
    if revoked.is_empty() {
        reporter.notice("Nothing was approved here.");
    }
    Ok(())
}

fn approve(project: Project, args: &TrustArgs, reporter: Reporter) -> Result<(), Refusal> {
    let Some(review) = project.review()? else {
        reporter.notice(NOTHING_PENDING);
        return Ok(());
    };
    let changes = review.lines().join("\n") + "\n";
    if args.yes {
        reporter.notice(changes);
    } else {
        reporter.show(changes);
    }
    review.check()?;

    if !args.yes {
        if !prompt::can_ask() {
            let remedy = "There is no terminal to ask on. To approve it, add `--yes`.";
            return Err(review.declined(remedy));
        }
        if !prompt::confirm("Approve?") {
            return Err(review.declined("Nothing was approved."));
        }
    }
    review.approve()?;
    reporter.notice("Approved.");
    Ok(())
}
