//! The broker by itself. `airlock daemon` starts it, and `airlock takeover` starts its other roles.

#![forbid(unsafe_code)]

use std::process::ExitCode;

use airlock::{BackgroundLog, Reporter, SUCCESS, SelectionFlags, VerbosityFlags};
use broker::Daemon;
use host_context::HostContext;
use records::{Code, Environment, Refusal};
use takeover::Role;

const PROGRAM: &str = "airlockd";

/// Serve this project's tools to an agent that runs under another harness.
#[derive(Debug, clap::Parser)]
#[command(name = PROGRAM, version = records::VERSION)]
struct Cli {
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    verbosity: VerbosityFlags,
    /// Leave the terminal once serving
    #[arg(long, hide = true)]
    detach: bool,
    /// Be one of a takeover's processes
    #[arg(long, hide = true)]
    takeover: Option<Role>,
}

fn main() -> ExitCode {
    airlock::main(dispatch)
}

fn dispatch(env: Environment, reporter: Reporter) -> Result<u8, Refusal> {
    let Some(cli) = airlock::parse::<Cli>()? else { return Ok(SUCCESS) };
    diagnostics::init(PROGRAM, cli.verbosity.verbosity(&env)?);
    HostContext::refuse_inside_sandbox(&env, PROGRAM)?;

    let host = HostContext::current(env)?;
    match cli.takeover {
        Some(role) => run_role(&host, role)?,
        None => serve(host, &cli, reporter)?,
    }
    Ok(SUCCESS)
}

fn run_role(host: &HostContext, role: Role) -> Result<(), Refusal> {
    // The user's network depends on these processes, so the lack of a log does not stop one.
    if let Err(refusal) = start_takeover_log(host) {
        tracing::debug!(cause = %refusal.cause(), "could not open the takeover's log");
    }
    tracing::debug!(%role, "started a takeover's process");
    broker::run_takeover_role(host, role)
}

fn start_takeover_log(host: &HostContext) -> Result<(), Refusal> {
    match BackgroundLog::open(&host.app_dirs, "takeover.log")? {
        Some(log) => log.become_stderr(),
        None => Ok(()),
    }
}

fn serve(host: HostContext, cli: &Cli, reporter: Reporter) -> Result<(), Refusal> {
    let app_dirs = host.app_dirs.clone();
    let daemon = match Daemon::start(host, &cli.selection.selection()?)? {
        Ok(daemon) => daemon,
        Err(running) => return report_running(&running, cli, reporter),
    };
    for alert in &daemon.alerts {
        reporter.alert(alert);
    }
    for warning in &daemon.warnings {
        reporter.warn(warning);
    }

    if cli.detach {
        // The log is opened first, while a failure can still be reported on the terminal.
        let log = BackgroundLog::open(&app_dirs, "daemon.log")?;
        daemon.detach()?;
        if let Some(log) = log {
            log.become_stderr()?;
        }
    } else {
        reporter.notice("Serving. `airlock daemon env` says how to reach this daemon.");
    }
    daemon.wait();
    Ok(())
}

/// For a project that has a daemon already. That is no error to `airlock daemon start`.
fn report_running(running: &broker::Status, cli: &Cli, reporter: Reporter) -> Result<(), Refusal> {
    if !cli.detach {
        let cause = format!("this project has a daemon already, process {}", running.pid);
        let remedy = "Use it, or `airlock daemon stop` it.";
        return Err(Refusal::new(Code::SessionInvalid, cause, remedy));
    }
    if running.config_changed {
        reporter.warn(
            "the daemon is running already, with an older config. Use `airlock daemon restart`.",
        );
    } else {
        reporter.notice("The daemon is running already.");
    }
    Ok(())
}
