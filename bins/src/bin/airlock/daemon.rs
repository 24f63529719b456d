//! `airlock daemon`.

use airlock::Reporter;
use broker::RemoteDaemon;
use records::Refusal;

use crate::cli::Daemon;

pub(crate) fn act(
    daemon: &RemoteDaemon,
    action: &Daemon,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    match action {
        Daemon::Start => daemon.start(),
        Daemon::Run => Err(daemon.run()),
        Daemon::Restart => daemon.restart().inspect(|status| {
            if *status != 0 {
                reporter.warn("the project now has no daemon.");
            }
        }),
        Daemon::Stop => {
            if !daemon.stop()? {
                reporter.say("This project has no daemon running.");
            }
            Ok(0)
        }
        Daemon::Env => {
            let env = daemon.env()?;
            reporter.say(
                "Secrets are safe only if the agent's harness denies it their sources, and these:",
            );
            env.deny.iter().for_each(|path| reporter.say(format!("  {path:?}")));
            airlock::print_bytes(&env.exports)
        }
    }
}
