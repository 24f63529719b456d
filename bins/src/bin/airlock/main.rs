//! The `airlock` command. Each module turns one command's arguments into calls of the libraries,
//! and prints what they return.

#![forbid(unsafe_code)]

mod agent;
mod allow;
mod ask;
mod clean;
mod config;
mod daemon;
mod diff;
mod doctor;
mod draft;
mod hosts;
mod init;
mod log;
mod mcp;
mod offer;
mod pending;
mod progress;
mod prompt;
mod request_text;
mod review;
mod run;
mod run_hint;
mod snapshot;
mod status;
mod steer;
mod takeover;
mod tools;
mod trust;
mod undo;
mod why;

use std::process::ExitCode;

use airlock::cli::{AgentCommand, Cli, Command, McpCommand};
use airlock::{Reporter, SUCCESS};
use clap::CommandFactory;
use host_context::HostContext;
use project::Selection;
use records::{Environment, Refusal};

const PROGRAM: &str = "airlock";

fn main() -> ExitCode {
    airlock::main(start)
}

fn start(env: Environment, reporter: Reporter) -> Result<u8, Refusal> {
    let parsed = airlock::parse::<Cli>().map_err(|refusal| run_hint::add_to(refusal, &env));
    let Some(cli) = parsed? else { return Ok(SUCCESS) };
    let is_hook = matches!(cli.command, Command::Agent(AgentCommand::Hook { .. }));
    match execute(cli, &env, reporter) {
        // A hook that failed would keep the user's agent from starting.
        Err(refusal) if is_hook => {
            reporter.error(&refusal);
            Ok(SUCCESS)
        }
        result => result,
    }
}

fn execute(cli: Cli, env: &Environment, reporter: Reporter) -> Result<u8, Refusal> {
    diagnostics::init(PROGRAM, cli.verbosity.verbosity(env)?);
    tracing::debug!(version = records::VERSION, "started");
    let selection = cli.selection.selection()?;

    if let Some(name) = name_if_host_only(&cli.command) {
        HostContext::refuse_inside_sandbox(env, name)?;
    }
    if reports_on_the_host(&cli.command) && env.non_empty("AIRLOCK_SANDBOX").is_some() {
        reporter
            .warn("a sandbox cannot see your sessions, logs or servers. `airlock why` works here.");
    }
    dispatch(cli.command, env, selection, reporter)
}

/// What to call `command` in a refusal, if it must not run inside a sandbox.
fn name_if_host_only(command: &Command) -> Option<&'static str> {
    let name = match command {
        Command::Run(_) => "airlock run",
        Command::Trust(_) => "airlock trust",
        Command::Daemon(_) => "airlock daemon",
        Command::Allow(_) => "airlock allow",
        Command::Deny(_) => "airlock deny",
        Command::Pending(_) => "airlock pending",
        Command::Refuse(_) => "airlock refuse",
        Command::Reload(_) => "airlock reload",
        Command::Shell(_) => "airlock shell",
        Command::Stop(_) => "airlock stop",
        Command::Review(_) => "airlock review",
        Command::Diff(_) => "airlock diff",
        Command::Undo(_) => "airlock undo",
        Command::Draft(_) => "airlock draft",
        Command::Clean(_) => "airlock clean",
        Command::Status(args) if args.all => "airlock status --all",
        Command::SettleKilled { .. } => "airlock settle-killed",
        Command::Takeover(_) => "airlock takeover",
        Command::Mcp(McpCommand::Enable(_) | McpCommand::Disable(_) | McpCommand::Accept(_)) => {
            "airlock mcp enable, disable or accept"
        }
        Command::Doctor(args) if args.reset_record.is_some() => "airlock doctor --reset-record",
        Command::Doctor(args) if args.install_apparmor => "airlock doctor --install-apparmor",
        Command::Doctor(args) if args.reset_network => "airlock doctor --reset-network",
        _ => return None,
    };
    Some(name)
}

/// Whether `command` shows things that a sandbox cannot see.
fn reports_on_the_host(command: &Command) -> bool {
    matches!(command, Command::Status(_) | Command::Log(_) | Command::Mcp(McpCommand::Status(_)))
}

fn dispatch(
    command: Command,
    env: &Environment,
    selection: Selection,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    // Some commands must work where the host's directories cannot be found, so this is not done first.
    let host = || HostContext::current(env.clone());
    match command {
        Command::Run(args) => run::run(host()?, selection, args, reporter),
        Command::Init(args) => init::init(&host()?, &selection, &args, reporter),
        Command::Trust(args) => trust::trust(host()?, &selection, &args, reporter),
        Command::Config(args) if args.schema => config::show_schema(),
        Command::Config(args) => config::show(host()?, &selection, &args),
        Command::Exec { command } => tools::exec(env, command),
        Command::List(args) => tools::list(env, &args),
        Command::Daemon(command) => daemon::dispatch(host()?, selection, &command, reporter),
        Command::Status(args) => status::show(&host()?, &args, reporter),
        Command::Allow(args) => allow::allow(&host()?, &selection, &args, reporter),
        Command::Deny(args) => hosts::deny(&host()?, &selection, &args, reporter),
        Command::Ask(args) => ask::ask(env, args, reporter),
        Command::Pending(args) => pending::show(&host()?, &args, reporter),
        Command::Refuse(args) => pending::refuse(&host()?, &args, reporter),
        Command::Reload(args) => steer::reload(&host()?, &selection, &args, reporter),
        Command::Shell(args) => steer::shell(&host()?, &selection, args),
        Command::Stop(args) => steer::stop(&host()?, &selection, &args),
        Command::Agent(command) => agent::dispatch(env, &selection, &command, reporter),
        Command::Why { subject } => why::explain(host()?, selection, subject.as_deref(), reporter),
        Command::Review(args) => review::review(&host()?, &selection, &args, reporter),
        Command::Diff(args) => diff::show(host()?, selection, args, reporter),
        Command::Undo(args) => undo::undo(host()?, selection, args, reporter),
        Command::Draft(command) => draft::dispatch(host()?, selection, command, reporter),
        Command::Clean(args) => clean::clean(&host()?, &args, reporter),
        Command::SettleKilled { session, other_trees } => {
            broker::settle_killed_session(&host()?, &session, other_trees)?;
            Ok(SUCCESS)
        }
        Command::Snapshot(command) => snapshot::dispatch(&host()?, command, reporter),
        Command::Mcp(command) => mcp::dispatch(host()?, selection, command, reporter),
        Command::Log(args) => log::show(&host()?, &selection, &args),
        Command::Takeover(command) => takeover::dispatch(host()?, command, reporter),
        Command::Doctor(args) => doctor::doctor(&host()?, &selection, &args, reporter),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), PROGRAM, &mut script);
            airlock::print_bytes(&script)
        }
    }
}
