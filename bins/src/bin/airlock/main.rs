//! The `airlock` command.

#![forbid(unsafe_code)]

mod ask;
mod cli;
mod config;
mod daemon;
mod hosts;
mod list;
mod log;
mod mcp;
mod progress;
mod review;
mod run;
mod snapshot;
mod status;
mod takeover;
mod trust;

use std::process::ExitCode;

use airlock::{Reporter, print};
use broker::{History, RemoteDaemon, ResetRecord, Sessions};
use clap::CommandFactory;
use host_context::HostContext;
use project::{Project, Starter};
use records::{Environment, Refusal};
use session_shim::Client;

use self::cli::{Cli, Command};

fn main() -> ExitCode {
    airlock::main(dispatch)
}

fn dispatch(env: Environment, reporter: Reporter) -> Result<u8, Refusal> {
    let Some(cli) = airlock::parse::<Cli>()? else { return Ok(0) };
    let selection = cli.selection.selection()?;
    let reports_on_the_host = matches!(
        cli.command,
        Command::Status(_) | Command::Log { .. } | Command::Mcp(cli::Mcp::Status(_))
    );
    if reports_on_the_host && env.non_empty("AIRLOCK_SANDBOX").is_some() {
        reporter
            .warn("a sandbox cannot see your sessions, logs or servers. `airlock why` works here.");
    }
    match cli.command {
        Command::Run(arguments) => {
            HostContext::refuse_inside_sandbox(&env, "airlock run")?;
            run::run(HostContext::current(env)?, selection, arguments, reporter)
        }
        Command::Init => {
            let starter = Starter::new(&HostContext::current(env)?, &selection)?;
            let chosen = hosts::choose(&starter.suggested_hosts, reporter);
            hosts::mention_unasked(&starter.suggested_hosts, reporter);
            let path = starter.write(&chosen)?;
            reporter.say(format!("Wrote {path:?}. Edit it, then approve it with `airlock trust`."));
            Ok(0)
        }
        Command::Trust(arguments) => {
            HostContext::refuse_inside_sandbox(&env, "airlock trust")?;
            trust::trust(
                Project::read(HostContext::current(env)?, &selection)?,
                &arguments,
                reporter,
            )
        }
        Command::Exec { command } => {
            let mut words = command.into_iter();
            Client::connect(&env)?.call(words.next().unwrap_or_default(), words.collect())
        }
        Command::List(format) => list::show(&Client::connect(&env)?.list(&env)?, format.json),
        Command::Daemon(action) => {
            HostContext::refuse_inside_sandbox(&env, "airlock daemon")?;
            daemon::act(
                &RemoteDaemon::of(HostContext::current(env)?, selection)?,
                &action,
                reporter,
            )
        }
        Command::Status(format) => {
            status::show(&Sessions::find(&HostContext::current(env)?)?, format.json)
        }
        Command::Allow { host, save } => {
            HostContext::refuse_inside_sandbox(&env, "airlock allow")?;
            hosts::allow(HostContext::current(env)?, &selection, &host, save, reporter)
        }
        Command::Why { subject } => {
            let caller = HostContext::current(env.clone())?;
            let question = broker::question(&caller, subject.as_deref());
            let lines = match env.non_empty("AIRLOCK_SANDBOX") {
                Some(_) => Client::connect(&env)?.why(question)?,
                None => broker::why(caller, selection, question)?,
            };
            print(lines.iter().map(|line| records::escape(line) + "\n").collect::<String>())
        }
        Command::Review(arguments) => {
            HostContext::refuse_inside_sandbox(&env, "airlock review")?;
            review::review(&HostContext::current(env)?, &selection, &arguments, reporter)
        }
        Command::SettleKilled { session, other_trees } => {
            HostContext::refuse_inside_sandbox(&env, "airlock settle-killed")?;
            broker::settle_killed_session(&HostContext::current(env)?, &session, other_trees)
                .map(|()| 0)
        }
        Command::Snapshot(action) => snapshot::act(&HostContext::current(env)?, action, reporter),
        Command::Mcp(action) => mcp::act(env, selection, action, reporter),
        Command::Log { json, follow, takeover } => {
            let caller = HostContext::current(env)?;
            let history = match takeover {
                true => History::of_takeover(&caller, follow),
                false => History::open(&caller, &selection, follow),
            };
            log::show(history?, json, follow)
        }
        Command::Takeover(action) => {
            HostContext::refuse_inside_sandbox(&env, "airlock takeover")?;
            takeover::act(HostContext::current(env)?, action, reporter)
        }
        Command::Doctor(arguments) => {
            if let Some(path) = &arguments.reset_record {
                HostContext::refuse_inside_sandbox(&env, "airlock doctor --reset-record")?;
                let reset = ResetRecord::reset(&HostContext::current(env)?, path)?;
                reporter.say(format!("The record is now {:?}.\n{}", reset.kept_at, reset.loss));
                return Ok(0);
            }
            if arguments.reset_network {
                HostContext::refuse_inside_sandbox(&env, "airlock doctor --reset-network")?;
            }
            takeover::doctor(&HostContext::current(env)?, &selection, &arguments, reporter)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "airlock", &mut script);
            airlock::print_bytes(&script)
        }
        Command::Config(arguments) if arguments.schema => {
            print(format!("{:#}\n", config_layers::json_schema()))
        }
        Command::Config(arguments) => {
            config::show(&Project::read(HostContext::current(env)?, &selection)?, arguments.json)
        }
    }
}
