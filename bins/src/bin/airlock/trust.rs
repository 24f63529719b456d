//! `airlock trust`.

use airlock::Reporter;
use project::Project;
use records::Refusal;

use crate::ask;
use crate::cli::Trust;

pub(crate) fn trust(
    project: Project,
    arguments: &Trust,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    if arguments.revoke {
        let revoked = project.revoke()?;
        revoked.iter().for_each(|path| reporter.say(format!("{path:?} is no longer approved.")));
        if revoked.is_empty() {
            reporter.say("Nothing was approved here.");
        }
        return Ok(0);
    }
    if arguments.status {
        project.approved()?;
        reporter.say(NOTHING_PENDING);
        return Ok(0);
    }
    let Some(review) = project.review()? else {
        reporter.say(NOTHING_PENDING);
        return Ok(0);
    };
    reporter.say(review.lines().join("\n") + "\n");
    review.check()?;
    if !arguments.yes {
        if !ask::is_possible() {
            return Err(
                review.declined("There is no terminal to ask on. To approve it, add `--yes`.")
            );
        } else if !ask::yes("Approve?") {
            return Err(review.declined("Nothing was approved."));
        }
    }
    review.approve()?;
    reporter.say("Approved.");
    Ok(0)
}

const NOTHING_PENDING: &str = "Everything here is approved.";
