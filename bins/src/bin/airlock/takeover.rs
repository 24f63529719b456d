//! `airlock takeover` and `airlock doctor`.

use airlock::{Reporter, print};
use broker::Checkup;
use host_context::HostContext;
use project::Selection;
use records::Refusal;
use takeover::{State, Status};

use crate::cli::{Doctor, Takeover};

pub(crate) fn act(
    caller: HostContext,
    action: Takeover,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let takeover = broker::open_takeover(&caller)?;
    match action {
        Takeover::On { port, desktop } => {
            // A config that is refused must not keep a crash from being repaired.
            let request = broker::takeover_request(caller, port, desktop)
                .inspect_err(|_| _ = takeover.status())?;
            let unreadable_journal = takeover.check_journal().err();
            let (status, is_new) = takeover.on(&request)?;
            if let Some(refusal) = unreadable_journal {
                reporter.warn(&format!(
                    "{}. It was renamed and kept. The proxy settings on record in it were not put back.",
                    refusal.cause()
                ));
            }
            let again = if is_new { "" } else { " It was running already." };
            reporter.say(format!(
                "{}{again} `airlock log --takeover` shows what it carries.",
                summary(&status)
            ));
        }
        Takeover::Off => takeover.off()?,
        Takeover::Repair => takeover.repair()?,
        Takeover::Status(format) if format.json => {
            return airlock::print_json(&serde_json::json!(takeover.status()?));
        }
        Takeover::Status(_) => {
            let status = takeover.status()?;
            let pids = status.pids.iter().map(|(role, pid)| format!("  {role}: process {pid}\n"));
            return print(format!("{}\n{}", summary(&status), pids.collect::<String>()));
        }
    }
    Ok(0)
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

pub(crate) fn doctor(
    caller: &HostContext,
    selection: &Selection,
    arguments: &Doctor,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    if arguments.reset_network && broker::open_takeover(caller)?.reset()? {
        reporter.warn("there was no record of your earlier proxy, so now none is set.");
    }
    let found = Checkup::run(caller, selection);
    match arguments.json {
        true => airlock::print_json(&serde_json::json!(found)),
        false => print(found.lines().join("\n") + "\n"),
    }?;
    Ok(found.has_errors().into())
}
