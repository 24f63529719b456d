//! `airlock mcp`.

use std::sync::Arc;

use airlock::cli::{AcceptArgs, FormatArgs, McpCommand, McpRunArgs, RewrapArgs};
use airlock::{Reporter, SUCCESS};
use broker::ServerRequest;
use host_context::HostContext;
use mcp_manage::{Acceptance, ClientSelection, Overview, ServerTarget, WrapPlan};
use project::Selection;
use records::{Code, Refusal};

use crate::prompt;

pub(crate) fn dispatch(
    host: HostContext,
    selection: Selection,
    command: McpCommand,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    match command {
        McpCommand::Run(args) => run(host, selection, args, reporter),
        McpCommand::Enable(args) => {
            rewrap(WrapPlan::enable(host, &reach_of(&args))?, &args, reporter)
        }
        McpCommand::Disable(args) => {
            rewrap(WrapPlan::disable(host, &reach_of(&args))?, &args, reporter)
        }
        McpCommand::Status(args) => status(&host, &args),
        McpCommand::Accept(args) => {
            let pins = Acceptance::find(&host, &selection, &args.name)?;
            if args.forget { forget(pins, &args, reporter) } else { accept(pins, &args, reporter) }
        }
    }
}

fn run(
    host: HostContext,
    selection: Selection,
    args: McpRunArgs,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let subject = match args.url {
        Some(url) => ServerTarget::Url { url, headers: args.header },
        None if args.command.is_empty() => ServerTarget::Declared,
        None => ServerTarget::Command(args.command),
    };
    let request = ServerRequest { selection, name: args.name, hash: args.profile_hash, subject };
    // These lines include the server's own, and the relay's refusals, so `--quiet` keeps them.
    let show: mcp_guard::Reporter = Arc::new(move |text: &str| reporter.show(text));
    broker::run_server(host, &request, &show, &|warning| reporter.warn(warning))
}

fn status(host: &HostContext, args: &FormatArgs) -> Result<u8, Refusal> {
    let overview = Overview::gather(host)?;
    if args.json {
        airlock::print_json(&serde_json::json!(overview))
    } else {
        airlock::print_lines(&overview.lines())
    }
}

fn forget(pins: Acceptance, args: &AcceptArgs, reporter: Reporter) -> Result<u8, Refusal> {
    if !args.yes {
        let question =
            format!("Forget the pins of {}, and trust whatever it says next?", args.name);
        prompt::require_consent(&question, Code::PinsDrift)?;
    }
    pins.forget()?;
    reporter.notice("Forgotten.");
    Ok(SUCCESS)
}

fn accept(mut pins: Acceptance, args: &AcceptArgs, reporter: Reporter) -> Result<u8, Refusal> {
    let lines = pins.show()?;
    if lines.is_empty() {
        reporter.notice(format!("Nothing of {} is held.", args.name));
        return Ok(SUCCESS);
    }
    let changes = lines.join("\n") + "\n";
    if args.yes {
        reporter.notice(changes);
    } else {
        reporter.show(changes);
        prompt::require_consent("Accept?", Code::PinsDrift)?;
    }
    pins.accept()?;
    reporter.notice("Pinned. Have your client list the server again.");
    Ok(SUCCESS)
}

fn reach_of(args: &RewrapArgs) -> ClientSelection {
    ClientSelection { clients: args.client.clone(), includes_project_files: args.project }
}

/// Shows the changes that `enable` or `disable` would make to the clients' configs, and makes them.
fn rewrap(mut plan: WrapPlan, args: &RewrapArgs, reporter: Reporter) -> Result<u8, Refusal> {
    for line in &plan.skipped {
        reporter.notice(line);
    }
    let mut problems = std::mem::take(&mut plan.problems);
    let has_changes = !plan.is_empty();
    if !has_changes {
        reporter.notice("Nothing to change.");
    } else if args.yes && !args.dry_run {
        reporter.notice(plan.lines().join("\n") + "\n");
    } else {
        reporter.show(plan.lines().join("\n") + "\n");
    }

    if !args.dry_run {
        if has_changes && !args.yes {
            prompt::require_consent("Make these changes?", Code::TrustUnapproved)?;
        }
        let failures = plan.apply()?;
        if has_changes && failures.is_empty() {
            reporter.notice("Done. Restart your clients.");
        }
        problems.extend(failures);
    }
    reporter.finish_with(problems)?;
    Ok(SUCCESS)
}
