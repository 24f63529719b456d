//! `airlock daemon`.

use airlock::cli::DaemonCommand;
use airlock::{Reporter, SUCCESS};
use broker::RemoteDaemon;
use host_context::HostContext;
use project::Selection;
use records::Refusal;

pub(crate) fn dispatch(
    host: HostContext,
    selection: Selection,
    command: &DaemonCommand,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let daemon = RemoteDaemon::of(host, selection)?;
    match command {
        DaemonCommand::Start => daemon.start(),
        DaemonCommand::Run => Err(daemon.run()),
        DaemonCommand::Restart => {
            let status = daemon.restart()?;
            if status != SUCCESS {
                reporter.alert("the project now has no daemon.");
            }
            Ok(status)
        }
        DaemonCommand::Stop => {
            let was_running = daemon.stop()?;
            if !was_running {
                reporter.notice("This project has no daemon running.");
            }
            Ok(SUCCESS)
        }
        DaemonCommand::Env => {
            let env = daemon.env()?;
            reporter.notice(
                "Secrets are safe only if the agent's harness denies it their sources, and these:",
            );
            for path in &env.deny {
                reporter.notice(format!("  {path:?}"));
            }
            airlock::print_bytes(&env.exports)
        }
    }
}
