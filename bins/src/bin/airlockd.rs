//! The broker by itself. `airlock daemon` starts it, and `airlock takeover` starts its other roles.

#![forbid(unsafe_code)]

use std::process::ExitCode;

use airlock::{Reporter, SelectionFlags};
use broker::Daemon;
use host_context::HostContext;
use records::{Code, Environment, Refusal};

/// Serve this project's tools to an agent that runs under another harness.
#[derive(Debug, clap::Parser)]
#[command(name = "airlockd", version = records::VERSION)]
struct Cli {
    #[command(flatten)]
    selection: SelectionFlags,
    /// Leave the terminal once serving
    #[arg(long, hide = true)]
    detach: bool,
    /// Be one of a takeover's processes
    #[arg(long, hide = true)]
    takeover: Option<takeover::Role>,
}

fn main() -> ExitCode {
    airlock::main(serve)
}

fn serve(env: Environment, reporter: Reporter) -> Result<u8, Refusal> {
    let Some(cli) = airlock::parse::<Cli>()? else { return Ok(0) };
    HostContext::refuse_inside_sandbox(&env, "airlockd")?;
    if let Some(role) = cli.takeover {
        return broker::play_takeover_role(&HostContext::current(env)?, role).map(|()| 0);
    }
    match Daemon::start(HostContext::current(env)?, &cli.selection.selection()?)? {
        Ok(daemon) => {
            daemon.warnings.iter().for_each(|warning| reporter.warn(warning));
            if cli.detach {
                daemon.detach()?;
            } else {
                reporter.say("Serving. `airlock daemon env` says how to reach this daemon.");
            }
            daemon.wait();
        }
        Err(running) if !cli.detach => {
            let cause = format!("this project has a daemon already, process {}", running.pid);
            return Err(Refusal::new(
                Code::SessionInvalid,
                cause,
                "Use it, or `airlock daemon stop` it.",
            ));
        }
        Err(running) if running.config_changed => {
            reporter.warn("the daemon is running already, with an older config. Use `airlock daemon restart`.");
        }
        Err(_) => reporter.say("The daemon is running already."),
    }
    Ok(0)
}
