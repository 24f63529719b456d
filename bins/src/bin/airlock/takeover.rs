//! `airlock takeover`.

use airlock::cli::{FormatArgs, TakeoverCommand};
use airlock::{Reporter, SUCCESS};
use host_context::HostContext;
use records::Refusal;
use takeover::{DesktopKind, State, Status, Takeover, TurnedOn};

pub(crate) fn dispatch(
    host: HostContext,
    command: TakeoverCommand,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let takeover = broker::open_takeover(&host)?;
    match command {
        TakeoverCommand::On { port, desktop } => turn_on(&takeover, host, port, desktop, reporter)?,
        TakeoverCommand::Off => takeover.turn_off()?,
        TakeoverCommand::Repair => takeover.repair()?,
        TakeoverCommand::Status(args) => return show_status(&takeover.status()?, &args),
    }
    Ok(SUCCESS)
}

fn turn_on(
    takeover: &Takeover,
    host: HostContext,
    port: Option<u16>,
    desktop: Option<DesktopKind>,
    reporter: Reporter,
) -> Result<(), Refusal> {
    let request = match broker::takeover_request(host, port, desktop) {
        Ok(request) => request,
        Err(refusal) => {
            // A config that is refused must not keep a crash from being repaired, which `status` does.
            if let Err(failure) = takeover.status() {
                tracing::debug!(code = ?failure.code(), "could not check for an earlier crash");
            }
            return Err(refusal);
        }
    };

    let journal_check = takeover.check_journal();
    let TurnedOn { status, is_new } = takeover.turn_on(&request)?;
    if let Err(unreadable) = journal_check {
        reporter.alert(&format!(
            "{}. It was renamed and kept. The proxy settings on record in it were not put back.",
            unreadable.cause()
        ));
    }
    let summary = summary(&status);
    let again = if is_new { "" } else { " It was running already." };
    reporter.notice(format!("{summary}{again} `airlock log --takeover` shows what it carries."));
    Ok(())
}

fn show_status(status: &Status, args: &FormatArgs) -> Result<u8, Refusal> {
    if args.json {
        return airlock::print_json(&serde_json::json!(status));
    }
    let mut lines = vec![summary(status)];
    for (role, pid) in &status.pids {
        lines.push(format!("  {role}: process {pid}"));
    }
    airlock::print_lines(&lines)
}

fn summary(status: &Status) -> String {
    let port = status.port.unwrap_or_default();
    match (status.state, status.reason) {
        (State::On, _) => format!("The takeover is on: the system's proxy is 127.0.0.1:{port}."),
        (State::Paused, _) => {
            "The takeover is paused, with your own settings back, until its worker recovers.".into()
        }
        (State::Dangling, _) => format!(
            "The takeover has ended, and the settings may still name port {port}. Run `airlock takeover off`."
        ),
        (State::Off, Some(reason)) => format!("The takeover is off, because {reason}."),
        (State::Off, None) => "The takeover is off.".into(),
    }
}
