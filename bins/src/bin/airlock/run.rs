//! `airlock run`.

use std::sync::Arc;

use airlock::Reporter;
use airlock::cli::RunArgs;
use broker::{AskAbout, Ending, Request, StdioProtocol, UserInterface};
use config_layers::{Checkpoint, Flags};
use host_context::HostContext;
use project::Selection;
use records::Refusal;
use session_shim::Interrupts;

use crate::progress::ProgressDisplay;
use crate::{offer, prompt, review};

pub(crate) fn run(
    host: HostContext,
    selection: Selection,
    args: RunArgs,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let is_dry_run = args.dry_run;
    let request = request_from(args, selection.clone());
    if is_dry_run {
        return airlock::print(broker::dry_run(host, request)?);
    }
    offer::at_first_run(&host, &selection, reporter);

    let display = ProgressDisplay::default();
    let show_progress = |progress| display.update(progress);
    let offer_review =
        |groups, interrupts: Option<&Interrupts>| review::offer(groups, interrupts, reporter);
    let ask: Option<AskAbout<'_>> = if prompt::has_terminal() { Some(&offer_review) } else { None };
    let user = UserInterface {
        warn: &|warning| reporter.warn(warning),
        alert: Arc::new(move |warning| reporter.alert(warning)),
        show_progress: &show_progress,
        ask,
    };
    let ending = broker::run_session(host.clone(), request, &user)?;

    report_ending(&ending, &host, &selection, reporter);
    ending.status()
}

fn request_from(args: RunArgs, selection: Selection) -> Request {
    let mut flags = Flags::default();
    flags.read = args.allow_read;
    flags.write = args.allow_write;
    flags.hosts = args.allow_host;
    flags.publish = args.publish;
    flags.host_ports = args.host_port;
    flags.passthrough_env = args.passthrough_env;
    flags.backend = args.backend;
    if args.checkpoint {
        flags.checkpoint = Some(Checkpoint::Always);
    } else if args.no_checkpoint {
        flags.checkpoint = Some(Checkpoint::Never);
    }

    let mut words = args.command.into_iter();
    // With `--profile` there may be no word. An empty program stands for that profile's agent.
    let program = words.next().unwrap_or_default();
    Request {
        selection,
        flags,
        profile: args.profile,
        draft: args.draft,
        program,
        args: words.collect(),
        protocol: if args.acp { StdioProtocol::Acp } else { StdioProtocol::None },
    }
}

/// Says what the session was denied and what it set aside, and offers to allow the denied hosts.
fn report_ending(ending: &Ending, host: &HostContext, selection: &Selection, reporter: Reporter) {
    if !ending.denials.is_empty() {
        reporter.notice(&ending.denials);
    }
    if let Some(jobs) = &ending.ended_jobs {
        reporter.warn(jobs);
    }
    broker::show_report(&ending.report, &|line| reporter.alert(line));
    if let Some(damage) = &ending.damage {
        reporter.alert(damage);
    }
    if ending.left_config_unapproved(host, selection) {
        reporter.warn(
            "the project's config changed during the session. Review it with `airlock trust`.",
        );
    }
    if !ending.was_interrupted() {
        let denied: Vec<_> = ending
            .denials
            .unlisted()
            .map(|denied| (denied, "refused just now".into()).into())
            .collect();
        offer::ask_and_save(host, selection, &denied, reporter);
    }
}
