//! `airlock mcp`.

use std::sync::Arc;

use airlock::{Reporter, print};
use broker::ServerRequest;
use host_context::HostContext;
use mcp_manage::{Acceptance, Overview, Reach, Rewrapping, Subject};
use project::Selection;
use records::{Code, Environment, Refusal};

use crate::ask;
use crate::cli::{Mcp, McpRun, Rewrap};

pub(crate) fn act(
    env: Environment,
    selection: Selection,
    action: Mcp,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    if matches!(action, Mcp::Enable(_) | Mcp::Disable(_) | Mcp::Accept { .. }) {
        HostContext::refuse_inside_sandbox(&env, "airlock mcp enable, disable or accept")?;
    }
    let caller = HostContext::current(env)?;
    let reach = |arguments: &Rewrap| Reach {
        clients: arguments.client.clone(),
        project: arguments.project,
    };
    match action {
        Mcp::Run(arguments) => run(caller, selection, arguments, reporter),
        Mcp::Enable(arguments) => {
            rewrap(Rewrapping::enable(caller, &reach(&arguments))?, &arguments, reporter)
        }
        Mcp::Disable(arguments) => {
            rewrap(Rewrapping::disable(caller, &reach(&arguments))?, &arguments, reporter)
        }
        Mcp::Status(format) if format.json => {
            airlock::print_json(&serde_json::json!(Overview::gather(&caller)?))
        }
        Mcp::Status(_) => print(Overview::gather(&caller)?.lines().join("\n") + "\n"),
        Mcp::Accept { name, yes, forget: true } => {
            let pins = Acceptance::find(&caller, &selection, &name)?;
            confirm(
                yes,
                &format!("Forget the pins of {name}, and trust whatever it says next?"),
                Code::PinsDrift,
            )?;
            pins.forget().map(|()| reporter.say("Forgotten.")).map(|()| 0)
        }
        Mcp::Accept { name, yes, .. } => {
            let mut pins = Acceptance::find(&caller, &selection, &name)?;
            let lines = pins.show()?;
            if lines.is_empty() {
                reporter.say(format!("Nothing of {name} is held."));
                return Ok(0);
            }
            reporter.say(lines.join("\n") + "\n");
            confirm(yes, "Accept?", Code::PinsDrift)?;
            pins.accept()
                .map(|()| reporter.say("Pinned. Have your client list the server again."))
                .map(|()| 0)
        }
    }
}

fn run(
    caller: HostContext,
    selection: Selection,
    arguments: McpRun,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let subject = match arguments.url {
        Some(url) => Subject::Url { url, headers: arguments.header },
        None if arguments.command.is_empty() => Subject::Declared,
        None => Subject::Command(arguments.command),
    };
    let request =
        ServerRequest { selection, name: arguments.name, hash: arguments.profile_hash, subject };
    broker::run_server(caller, &request, &(Arc::new(move |text: &str| reporter.say(text)) as _))
}

fn rewrap(mut plan: Rewrapping, arguments: &Rewrap, reporter: Reporter) -> Result<u8, Refusal> {
    plan.skipped.iter().for_each(|line| reporter.say(line));
    let (mut problems, is_empty) = (std::mem::take(&mut plan.problems), plan.is_empty());
    reporter.say(if is_empty {
        "Nothing to change.".into()
    } else {
        plan.lines().join("\n") + "\n"
    });
    if !arguments.dry_run {
        confirm(arguments.yes || is_empty, "Make these changes?", Code::TrustUnapproved)?;
        let failures = plan.apply()?;
        if !is_empty && failures.is_empty() {
            reporter.say("Done. Restart your clients.");
        }
        problems.extend(failures);
    }
    let last = problems.pop();
    problems.iter().for_each(|refusal| reporter.say(refusal));
    last.map_or(Ok(0), Err)
}

fn confirm(yes: bool, question: &str, code: Code) -> Result<(), Refusal> {
    match (yes, ask::is_possible()) {
        (true, _) => Ok(()),
        (false, true) if ask::yes(question) => Ok(()),
        (false, true) => {
            Err(Refusal::new(code, "nothing was changed", "Run it again when you are ready."))
        }
        (false, false) => Err(Refusal::new(
            code,
            "nothing was changed",
            "There is no terminal to ask on. To go ahead, add `--yes`.",
        )),
    }
}
